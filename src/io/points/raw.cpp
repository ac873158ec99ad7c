// Points with no header. Nothing in such a file says that the layout is wrong, so the values must.

#include "io/points/readers.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail::points {
namespace {

constexpr std::size_t most_guessed_columns = 16;
constexpr std::size_t sample_bytes = 1 << 18;

NumberType type_of(const std::string& dtype) {
  if (dtype.empty()) return {'f', 4};
  const std::string name = lower_case(dtype);
  const bool is_short_name = name == "f16" || name == "f32" || name == "f64";
  if (const auto type = type_named(is_short_name ? "float" + name.substr(1) : name)) return *type;
  if (const auto type = type_coded(name)) return *type;
  fail(operation, "got the --dtype ", excerpt(dtype),
       ", expected a NumPy type such as float16, float32, float64, int32 or >f4");
}

/// Bytes of another type read as floats that are often huge, or tiny.
bool is_implausible(double value, NumberType type, bool minds_tiny) {
  const double size = std::abs(value);
  if (type.kind != 'f' || !std::isfinite(size)) return false;
  const double largest = type.bytes == 2 ? 2e4 : type.bytes == 4 ? 1e8 : 1e15;
  return size > largest || (minds_tiny && size != 0 && size < 1e-25);
}

/// The points with such a value. A type that the caller has vouched for may hold anything after
/// the position, such as times.
std::size_t count_implausible(std::string_view bytes, NumberType type, std::size_t columns,
                              bool is_vouched_for) {
  std::size_t count = 0;
  for (std::size_t at = 0; at + columns * type.bytes <= bytes.size(); at += columns * type.bytes) {
    bool is_odd = false;
    for (std::size_t i = 0; i < (is_vouched_for ? 3 : columns); ++i)
      is_odd = is_odd || is_implausible(type.decode(&bytes[at + i * type.bytes]), type,
                                        i < 3 && !is_vouched_for);
    count += is_odd ? 1 : 0;
  }
  return count;
}

/// Round numbers in float64 read as float32 that alternate between 0 and about 2 to 8.
bool looks_like_round_doubles(std::string_view sample) {
  std::size_t found = 0;
  for (std::size_t at = 0; at + 8 <= sample.size(); at += 8) {
    const float upper = std::abs(load<float>(&sample[at + 4]));
    if (load<std::uint32_t>(&sample[at]) != 0 || (upper != 0 && !(upper > 1 && upper < 16)))
      return false;
    found += upper != 0 ? 1 : 0;
  }
  return found >= 32;
}

/// Tells the number of columns in two ways. With a wrong number, each column is a mix of the true
/// ones, so they all look the same; and a point no longer lies near the one before it.
class ColumnEvidence {
 public:
  ColumnEvidence(std::string_view sample, NumberType type, std::uint64_t file_bytes)
      : file_values_(file_bytes / type.bytes) {
    for (std::size_t at = 0; at + type.bytes <= sample.size(); at += type.bytes) {
      const double value = type.decode(&sample[at]);
      values_.push_back(std::isfinite(value) ? std::asinh(value) : 0);
    }
  }

  /// The count that the values clearly favour over `assumed`, which may be 0 for none; else that.
  [[nodiscard]] std::size_t better_than(std::size_t assumed) const {
    std::size_t best = assumed;
    for (std::size_t columns = 3; columns <= most_guessed_columns; ++columns) {
      if (file_values_ % columns == 0 && beats(columns, best)) best = columns;
    }
    return best;
  }

 private:
  [[nodiscard]] bool beats(std::size_t columns, std::size_t other) const {
    const double chance = 8.0 * static_cast<double>(columns) / static_cast<double>(values_.size());
    if (chance > 1) return false;
    // Beams that take turns, or a grid, also make a multiple of the true count stand out.
    const bool is_multiple = other != 0 && columns % other == 0;
    if (is_multiple)
      return contrast(columns) > 3 * contrast(other) + chance + 0.1 ||
             has_false_points(columns, other);
    return contrast(columns) > 1.5 * contrast(other) + chance + 0.01 ||
           (other != 0 && 3 * roughness(columns) < roughness(other));
  }

  /// Whether a record of `columns`, cut into points of `other`, gives one that is unlike the first
  /// on two axes, as normals or colours are. A grid's points take turns on one axis only.
  [[nodiscard]] bool has_false_points(std::size_t columns, std::size_t other) const {
    constexpr std::size_t enough_rows = 24;
    for (std::size_t start = other; start < columns && values_.size() >= enough_rows * columns;
         start += other) {
      int unlike = 0;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const auto [mean, spread] = moments(axis, columns);
        const auto [own_mean, own_spread] = moments(start + axis, columns);
        const auto [less, more] = std::minmax({spread, own_spread});
        if (spread > 1e-6 && (more > 2.5 * less || std::abs(mean - own_mean) > 1.5 * more))
          ++unlike;
      }
      if (unlike >= 2) return true;
    }
    return false;
  }

  /// The mean and the standard deviation of one column.
  [[nodiscard]] std::pair<double, double> moments(std::size_t column, std::size_t columns) const {
    const std::size_t rows = values_.size() / columns;
    double mean = 0;
    double variance = 0;
    for (std::size_t i = column; i < rows * columns; i += columns)
      mean += values_[i] / static_cast<double>(rows);
    for (std::size_t i = column; i < rows * columns; i += columns)
      variance += (values_[i] - mean) * (values_[i] - mean) / static_cast<double>(rows);
    return {mean, std::sqrt(variance)};
  }

  [[nodiscard]] double roughness(std::size_t columns) const {
    double sum = 0;
    for (std::size_t i = columns; i < values_.size(); ++i)
      sum += std::abs(values_[i] - values_[i - columns]);
    return columns < values_.size() ? sum / static_cast<double>(values_.size() - columns) : 0;
  }

  /// Columns may differ in their sizes alone, as around a sensor.
  [[nodiscard]] double contrast(std::size_t columns) const {
    return (share_between(columns, false) + share_between(columns, true)) / 2;
  }

  /// The share of the variance that lies between the columns.
  [[nodiscard]] double share_between(std::size_t columns, bool drops_signs) const {
    const std::size_t rows = columns == 0 ? 0 : values_.size() / columns;
    if (rows == 0) return 0;
    std::vector<double> means(columns);
    double square = 0;
    for (std::size_t i = 0; i < rows * columns; ++i) {
      means[i % columns] +=
          (drops_signs ? std::abs(values_[i]) : values_[i]) / static_cast<double>(rows);
      square += values_[i] * values_[i] / static_cast<double>(rows * columns);
    }
    double mean = 0;
    double square_of_means = 0;
    for (const double own : means) {
      mean += own / static_cast<double>(columns);
      square_of_means += own * own / static_cast<double>(columns);
    }
    const double variance = square - mean * mean;
    return variance > 1e-9 ? (square_of_means - mean * mean) / variance : 0;
  }

  std::uint64_t file_values_;
  std::vector<double> values_;
};

/// The flags of a layout that fits, or nothing.
std::string likely_layout(std::string_view sample, std::uint64_t file_bytes) {
  for (const NumberType type : {NumberType{'f', 4}, NumberType{'f', 8}, NumberType{'f', 2}}) {
    const std::size_t allowed = sample.size() / type.bytes / 200;
    if (file_bytes % type.bytes != 0 || count_implausible(sample, type, 1, false) > allowed ||
        (type.is_float32() && looks_like_round_doubles(sample)))
      continue;
    const std::size_t columns = ColumnEvidence(sample, type, file_bytes).better_than(0);
    if (columns != 0) return "--columns=" + std::to_string(columns) + " --dtype=" + type.name();
  }
  return {};
}

std::string advice(std::string_view sample, std::uint64_t file_bytes) {
  const std::string flags = likely_layout(sample, file_bytes);
  return flags.empty() ? "; if it is whole, state its layout with both --columns and --dtype"
                       : "; it looks like " + flags;
}

}  // namespace

Table read_raw(Source& source, std::int32_t usual_columns) {
  const PointFileOptions& options = source.options();
  const NumberType type = type_of(options.dtype);
  const bool is_nuscenes = has_extension(source.path(), ".pcd.bin");
  const std::size_t columns = options.columns != 0 ? options.columns
                              : is_nuscenes        ? 5
                                                   : usual_columns;
  const std::size_t stride = columns * type.bytes;
  const std::string layout = std::to_string(columns) + " values of " + type.name() + " a point";
  const std::string sample = source.read(0, sample_bytes);
  const auto is_in_text = [](char c) { return (c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r'); };
  if (sample.size() >= 64 && type.kind == 'f' &&
      std::all_of(sample.begin(), sample.end(), is_in_text))
    source.refuse("holds text, expected ", layout, "; name it .txt if it is a table of points");
  if (source.size() % stride != 0) {
    source.refuse("has ", source.size(), " bytes, expected a multiple of ", stride, " (", layout,
                  ")", advice(sample, source.size()));
  }
  Table table;
  table.rows = source.size() / stride;
  source.check_rows(table.rows);

  const bool has_type = !options.dtype.empty();
  std::size_t implausible = 0;
  const std::size_t piece = sample_bytes / stride * stride;
  for (std::uint64_t at = 0; at < source.size(); at += piece)
    implausible += count_implausible(source.read(at, piece), type, columns, has_type);
  if (!has_type && looks_like_round_doubles(sample)) implausible = table.rows;
  // A layout that is stated in full stands, unless another fits.
  if (implausible > table.rows / 50 &&
      (!has_type || options.columns == 0 || !likely_layout(sample, source.size()).empty())) {
    source.refuse("has implausible values in ", implausible, " of its ", table.rows,
                  " points, if read as ", layout, advice(sample, source.size()));
  }
  if (options.columns == 0) {
    const std::size_t likely = ColumnEvidence(sample, type, source.size()).better_than(columns);
    if (likely != columns) {
      source.refuse("is implausible as ", layout, ": its values repeat their pattern every ",
                    likely, ". Say which is right with --columns=", likely,
                    " or --columns=", columns);
    }
  }
  table.body = source.records(0, stride);
  for (std::size_t i = 0; i < columns; ++i)
    table.columns.push_back({i == 3 ? "intensity" : "", type, {}, i * type.bytes, stride});
  if (is_nuscenes && columns == 5) table.columns[4].name = "ring";
  return table;
}

}  // namespace lacuna::detail::points
