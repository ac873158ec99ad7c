#include "io/label_files.hpp"

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/strings.hpp"
#include "io/top_view.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* operation = "write_labels";

template <class Value>
void append(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string as_label(const Points& /*points*/, const ClassIds& labels) {
  return {reinterpret_cast<const char*>(labels.data()), labels.size() * sizeof(labels[0])};
}

std::string as_npy(const Points& points, const ClassIds& labels) {
  std::string bytes("\x93NUMPY\x01\x00", 8);
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (" +
                       std::to_string(labels.size()) + ",), }";
  header.resize(128 - 11, ' ');  // the values start on a multiple of 64
  append(bytes, static_cast<std::uint16_t>(header.size() + 1));
  return bytes + header + "\n" + as_label(points, labels);
}

std::string as_ply(const Points& points, const ClassIds& labels) {
  std::string bytes = "ply\nformat binary_little_endian 1.0\nelement vertex " +
                      std::to_string(points.size()) +
                      "\nproperty double x\nproperty double y\nproperty double z"
                      "\nproperty uchar red\nproperty uchar green\nproperty uchar blue"
                      "\nproperty int label\nend_header\n";
  for (std::size_t i = 0; i < points.size(); ++i) {
    append(bytes, points.positions[i]);
    append(bytes, colour_of(labels[i]));
    append(bytes, labels[i]);
  }
  return bytes;
}

auto encoder_for(const std::string& path) {
  if (has_extension(path, ".label")) return as_label;
  if (has_extension(path, ".npy")) return as_npy;
  if (has_extension(path, ".ply")) return as_ply;
  if (has_extension(path, ".png")) return top_view_png;
  fail<FileError>(operation, "cannot tell what to write to ", path,
                  ", expected a name ending in .label, .npy, .ply or .png");
}

}  // namespace

Colour colour_of(std::int32_t class_id) {
  // This step keeps the hues of small ids apart, and those of SemanticKITTI's common classes.
  const double hue = 6 * std::fmod(0.55 + 0.3889 * class_id, 1.0);
  const double saturation = 0.85 - 0.1 * (class_id % 5);
  const double brightness = class_id % 2 == 0 ? 255 : 215;
  const auto channel = [&](double offset) {
    const double k = std::fmod(offset + hue, 6);
    return static_cast<std::uint8_t>(brightness *
                                     (1 - saturation * std::clamp(std::min(k, 4 - k), 0.0, 1.0)));
  };
  return {channel(5), channel(3), channel(1)};
}

void check_label_path(const std::string& path) {
  encoder_for(path);
  check_writable(operation, path);
}

void write_labels(const std::string& path, const Points& points, const ClassIds& labels) {
  write_atomically(operation, path, {encoder_for(path)(points, labels)});
}

}  // namespace lacuna::detail
