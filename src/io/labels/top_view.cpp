// A picture from above, with x to the right and y up, and a legend beside it. The highest point in
// each pixel gives its colour.

#include "core/draw.hpp"
#include "io/labels/writers.hpp"

#include <algorithm>
#include <set>

namespace lacuna::detail::labels {
namespace {

constexpr int longer_side = 1200;
constexpr int least_side = 200;
constexpr int dot = 2;
constexpr Colour background = {20, 22, 28};
constexpr Colour ink = {235, 235, 235};

bool is_finite(const Position& position) {
  return std::isfinite(position[0]) && std::isfinite(position[1]) && std::isfinite(position[2]);
}

std::vector<Position> sample_of(const LabelledFile& file) {
  constexpr std::size_t enough = 200000;
  const std::size_t period = file.table.rows / enough + 1;
  std::vector<Position> sample;
  const auto pick = [&](std::size_t first, std::size_t count) {
    const points::Table rows = rows_of(file.table, first, count);
    std::vector<Position> picked;
    for (std::size_t row = 0; row < count; ++row) {
      if ((picked.empty() || mix(first + row) % period == 0) && is_finite(rows.position(row)))
        picked.push_back(rows.position(row));
    }
    return picked;
  };
  for_each_block(file, pick, [&](const std::vector<Position>& picked) {
    sample.insert(sample.end(), picked.begin(), picked.end());
  });
  if (sample.empty()) fail<FileError>(operation, file.table.path, " has no finite point to draw");
  return sample;
}

struct Span {
  double centre;
  double length;
};

/// A few far points would shrink all the rest, so those may fall outside.
Span span_of(std::vector<Position>& sample, int axis) {
  std::sort(sample.begin(), sample.end(),
            [axis](const Position& a, const Position& b) { return a[axis] < b[axis]; });
  const std::size_t outliers = sample.size() / 400;
  const double low = sample[outliers][axis];
  const double high = sample[sample.size() - 1 - outliers][axis];
  return {low / 2 + high / 2, std::clamp(1.06 * (high - low), 1e-6, 1e300)};
}

struct Dot {
  int x = 0;
  int y = 0;
  double z = -HUGE_VAL;
  std::int32_t id = 0;
};

/// The classes that are seen, in as many columns as the picture's height asks for.
class Legend {
 public:
  Legend(const LabelledFile& file, const std::set<std::int32_t>& ids, int picture_height) {
    constexpr std::size_t most_letters = 32;
    for (const std::int32_t id : ids) {
      const auto named = file.classes.find(id);
      const std::string name = named == file.classes.end() ? "" : " " + named->second;
      entries_.emplace_back(id, (std::to_string(id) + name).substr(0, most_letters));
      const auto letters = static_cast<int>(entries_.back().second.size());
      column_width_ = std::max(column_width_, 2 * pitch + letters * Canvas::letter_width * scale);
    }
    const auto count = static_cast<int>(entries_.size());
    height_ = std::max(picture_height, std::min((count + 1) * pitch, longer_side));
    rows_ = height_ / pitch - 1;
    width_ = (count + rows_ - 1) / rows_ * column_width_;
  }

  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] int height() const { return height_; }

  void draw(Canvas& canvas, int left) const {
    constexpr int side = Canvas::letter_height * scale;
    int place = 0;
    for (const auto& [id, text] : entries_) {
      const int x = left + place / rows_ * column_width_ + pitch / 2;
      const int y = place++ % rows_ * pitch + pitch / 2;
      canvas.fill(x, y, side, side, colour_of(id));
      canvas.text(x + pitch, y, text, ink, scale);
    }
  }

 private:
  static constexpr int scale = 2;
  static constexpr int pitch = 22;

  std::vector<std::pair<std::int32_t, std::string>> entries_;
  int column_width_ = 0;
  int rows_ = 0;
  int width_ = 0;
  int height_ = 0;
};

}  // namespace

void write_top_view(PendingFile& out, const LabelledFile& file) {
  std::vector<Position> sample = sample_of(file);
  const Span across = span_of(sample, 0);
  const Span up = span_of(sample, 1);
  const double scale = longer_side / std::max(across.length, up.length);
  const int width = std::max(static_cast<int>(std::lround(scale * across.length)), least_side);
  const int height = std::max(static_cast<int>(std::lround(scale * up.length)), least_side);

  const auto project = [&](std::size_t first, std::size_t count) {
    const points::Table rows = rows_of(file.table, first, count);
    const ClassIds ids = file.labels(first, count);
    std::vector<Dot> dots;
    for (std::size_t i = 0; i < count; ++i) {
      const auto [x, y, z] = rows.position(i);
      const double column = width / 2.0 + scale * (x - across.centre);
      const double row = height / 2.0 - scale * (y - up.centre);
      if (column >= 0 && column <= width - dot && row >= 0 && row <= height - dot &&
          std::isfinite(z) && file.classes.count(ids[i]) > 0)
        dots.push_back({static_cast<int>(column), static_cast<int>(row), z, ids[i]});
    }
    return dots;
  };
  std::vector<Dot> highest(std::size_t{1} * width * height);
  for_each_block(file, project, [&](const std::vector<Dot>& dots) {
    for (const Dot& own : dots) {
      for (int part = 0; part < dot * dot; ++part) {
        const Dot pixel{own.x + part % dot, own.y + part / dot, own.z, own.id};
        Dot& top = highest[std::size_t{1} * pixel.y * width + pixel.x];
        if (pixel.z > top.z) top = pixel;
      }
    }
  });

  const auto is_empty = [](const Dot& pixel) { return std::isinf(pixel.z); };
  highest.erase(std::remove_if(highest.begin(), highest.end(), is_empty), highest.end());
  std::set<std::int32_t> seen;
  for (const Dot& pixel : highest) seen.insert(pixel.id);
  const Legend legend(file, seen, height);
  Canvas canvas(width + legend.width(), legend.height(), background);
  for (const Dot& pixel : highest) canvas.fill(pixel.x, pixel.y, 1, 1, colour_of(pixel.id));
  legend.draw(canvas, width);
  out.append(canvas.png());
}

}  // namespace lacuna::detail::labels
