#include "io/scan_files.hpp"

#include "core/fail.hpp"
#include "io/files.hpp"

#include <algorithm>
#include <cctype>

namespace lacuna::detail {
namespace {

constexpr std::uint64_t most_points = 1 << 30;

template <class Record>
std::vector<Record> read_records(const char* operation, const std::string& path, const char* form) {
  InputFile file = open_input(operation, path);
  if (file.size % sizeof(Record) != 0 || file.size / sizeof(Record) > most_points) {
    fail<FileError>(operation, path, " has ", file.size, " bytes, expected a multiple of ",
                    sizeof(Record), " (", form, ") and at most 2^30 points");
  }
  std::vector<Record> records(file.size / sizeof(Record));
  file.stream.read(reinterpret_cast<char*>(records.data()),
                   static_cast<std::streamsize>(file.size));
  if (!file.stream) fail<FileError>(operation, "cannot read ", path);
  return records;
}

}  // namespace

bool has_extension(const std::string& path, const std::string& extension) {
  const auto is_alike = [](unsigned char wanted, unsigned char given) {
    return wanted == std::tolower(given);
  };
  return path.size() >= extension.size() &&
         std::equal(extension.rbegin(), extension.rend(), path.rbegin(), is_alike);
}

Points read_scan(const std::string& path) {
  constexpr const char* operation = "read_scan";
  constexpr const char* form = "float32 x, y, z and intensity";
  if (!has_extension(path, ".bin") || has_extension(path, ".pcd.bin")) {
    fail<FileError>(operation, path, " is not named like a KITTI scan, expected a .bin of ", form);
  }
  const auto records = read_records<std::array<float, 4>>(operation, path, form);
  Points points;
  points.reserve(records.size());
  // Bytes of any other layout read as numbers that are mostly huge, tiny or not finite.
  std::size_t implausible = 0;
  for (const auto& [x, y, z, intensity] : records) {
    points.push_back({{x, y, z}, intensity});
    const float size = std::max({std::abs(x), std::abs(y), std::abs(z), std::abs(intensity)});
    const bool has_tiny =
        std::any_of(points.back().position.begin(), points.back().position.end(),
                    [](double value) { return value != 0 && std::abs(value) < 1e-25; });
    if (points.back().is_finite() && (size > 1e8 || has_tiny)) ++implausible;
  }
  if (implausible > records.size() / 50) {
    fail<FileError>(operation, implausible, " of the ", records.size(), " points in ", path,
                    " have implausible values, expected ", form);
  }
  if (std::none_of(points.begin(), points.end(), [](const Point& p) { return p.is_finite(); })) {
    fail<FileError>(operation, path, " has no finite point");
  }
  return points;
}

ClassIds read_labels(const std::string& path, std::size_t points, const std::string& scan_path) {
  constexpr const char* operation = "read_labels";
  if (!has_extension(path, ".label")) {
    fail<FileError>(operation, path, " is not named like a label file, expected a .label");
  }
  ClassIds labels = read_records<std::int32_t>(operation, path, "a uint32 for each point");
  if (labels.size() != points) {
    fail<FileError>(operation, path, " has ", labels.size(), " labels, but ", scan_path, " has ",
                    points, " points");
  }
  for (std::int32_t& label : labels) label &= 0xffff;
  return labels;
}

}  // namespace lacuna::detail
