#include "io/scan_files.hpp"

#include "core/fail.hpp"
#include "io/files.hpp"

#include <algorithm>
#include <cctype>

namespace lacuna::detail {
namespace {

constexpr std::uint64_t most_points = 1 << 30;

template <class Value>
std::vector<Value> read_records(const char* operation, const std::string& path, int columns,
                                const std::string& form) {
  InputFile file = open_input(operation, path);
  const std::uint64_t record_bytes = columns * sizeof(Value);
  if (file.size % record_bytes != 0 || file.size / record_bytes > most_points) {
    fail<FileError>(operation, path, " has ", file.size, " bytes, expected a multiple of ",
                    record_bytes, " (", form, ") and at most 2^30 points");
  }
  std::vector<Value> values(file.size / sizeof(Value));
  file.stream.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(file.size));
  if (!file.stream) fail<FileError>(operation, "cannot read ", path);
  return values;
}

std::string form_of(int columns) {
  return columns == 4 ? "float32 x, y, z and intensity"
                      : "float32 x, y, z and " + std::to_string(columns - 3) + " more";
}

}  // namespace

bool has_extension(const std::string& path, const std::string& extension) {
  const auto is_alike = [](unsigned char wanted, unsigned char given) {
    return wanted == std::tolower(given);
  };
  return path.size() >= extension.size() &&
         std::equal(extension.rbegin(), extension.rend(), path.rbegin(), is_alike);
}

std::vector<float> read_raw_points(const std::string& path, int columns) {
  constexpr const char* operation = "read_scan";
  std::vector<float> values = read_records<float>(operation, path, columns, form_of(columns));
  // Bytes of any other layout read as numbers that are mostly huge, tiny or not finite.
  const std::size_t count = values.size() / columns;
  std::size_t finite = 0;
  std::size_t implausible = 0;
  for (std::size_t row = 0; row < count; ++row) {
    const float* const point = &values[row * columns];
    if (!std::all_of(point, point + columns, [](float value) { return std::isfinite(value); }))
      continue;
    ++finite;
    if (std::any_of(point, point + columns, [](float value) { return std::abs(value) > 1e8; }) ||
        std::any_of(point, point + 3,
                    [](float value) { return value != 0 && std::abs(value) < 1e-25; })) {
      ++implausible;
    }
  }
  if (implausible > count / 50) {
    fail<FileError>(operation, implausible, " of the ", count, " points in ", path,
                    " have implausible values, expected ", form_of(columns));
  }
  if (finite == 0) fail<FileError>(operation, path, " has no finite point");
  return values;
}

Points read_scan(const std::string& path) {
  if (!has_extension(path, ".bin") || has_extension(path, ".pcd.bin")) {
    fail<FileError>("read_scan", path, " is not named like a KITTI scan, expected a .bin of ",
                    form_of(4));
  }
  const std::vector<float> values = read_raw_points(path, 4);
  Points points(values.size() / 4);
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i] = {{values[4 * i], values[4 * i + 1], values[4 * i + 2]}, values[4 * i + 3]};
  }
  return points;
}

ClassIds read_labels(const std::string& path, std::size_t points, const std::string& scan_path) {
  constexpr const char* operation = "read_labels";
  if (!has_extension(path, ".label")) {
    fail<FileError>(operation, path, " is not named like a label file, expected a .label");
  }
  ClassIds labels = read_records<std::int32_t>(operation, path, 1, "a uint32 for each point");
  if (labels.size() != points) {
    fail<FileError>(operation, path, " has ", labels.size(), " labels, but ", scan_path, " has ",
                    points, " points");
  }
  for (std::int32_t& label : labels) label &= 0xffff;
  return labels;
}

}  // namespace lacuna::detail
