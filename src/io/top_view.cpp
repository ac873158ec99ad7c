#include "io/top_view.hpp"

#include "core/fail.hpp"
#include "io/label_files.hpp"

#include <png.h>

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr int longer_side = 1200;
constexpr int least_side = 200;
constexpr int dot = 2;
constexpr Colour background = {20, 22, 28};

struct Span {
  double centre;
  double length;
};

/// A few far points would shrink all the rest, so those may fall outside.
Span span_of(const Points& points, int axis) {
  std::vector<double> values;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (points.is_finite(p)) values.push_back(points.positions[p][axis]);
  }
  std::sort(values.begin(), values.end());
  const std::size_t outliers = values.size() / 400;
  const double low = values[outliers];
  const double high = values[values.size() - 1 - outliers];
  return {(low + high) / 2, std::max(1.06 * (high - low), 1e-6)};
}

std::string encode(const std::vector<Colour>& pixels, int width, int height) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    fail<FileError>("write_labels", "cannot encode the picture: ", image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::string top_view_png(const Points& points, const ClassIds& labels) {
  const Span across = span_of(points, 0);
  const Span up = span_of(points, 1);
  const double scale = longer_side / std::max(across.length, up.length);
  const int width = std::max(static_cast<int>(std::lround(scale * across.length)), least_side);
  const int height = std::max(static_cast<int>(std::lround(scale * up.length)), least_side);

  std::vector<Colour> pixels(std::size_t{1} * width * height, background);
  std::vector<double> highest(pixels.size(), -HUGE_VAL);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto [x, y, z] = points.positions[i];
    const double column = width / 2.0 + scale * (x - across.centre);
    const double row = height / 2.0 - scale * (y - up.centre);
    if (!(column >= 0 && column <= width - dot && row >= 0 && row <= height - dot)) continue;
    for (int part = 0; part < dot * dot && points.is_finite(i); ++part) {
      const std::size_t pixel = (static_cast<std::size_t>(row) + part / dot) * width +
                                static_cast<std::size_t>(column) + part % dot;
      if (z <= highest[pixel]) continue;
      highest[pixel] = z;
      pixels[pixel] = colour_of(labels[i]);
    }
  }
  return encode(pixels, width, height);
}

}  // namespace lacuna::detail
