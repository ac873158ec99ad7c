#include "io/labels/label_files.hpp"

#include "io/labels/writers.hpp"
#include "io/strings.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

void write_ids(PendingFile& out, const LabelledFile& file) {
  labels::write_blocks(out, file, [&](std::size_t first, std::size_t count) {
    const ClassIds ids = file.labels(first, count);
    return std::string(reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(ids[0]));
  });
}

void write_npy(PendingFile& out, const LabelledFile& file) {
  std::string bytes("\x93NUMPY\x01\x00", 8);
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (" +
                       std::to_string(file.table.rows) + ",), }";
  header.resize(128 - 11, ' ');  // the values start on a multiple of 64
  labels::append(bytes, static_cast<std::uint16_t>(header.size() + 1));
  out.append(bytes + header + "\n");
  write_ids(out, file);
}

auto writer_for(const std::string& path) {
  if (has_extension(path, ".label")) return write_ids;
  if (has_extension(path, ".npy")) return write_npy;
  if (has_extension(path, ".las")) return labels::write_las;
  if (has_extension(path, ".laz")) return labels::write_laz;
  if (has_extension(path, ".ply")) return labels::write_ply;
  if (has_extension(path, ".csv")) return labels::write_csv;
  if (has_extension(path, ".png")) return labels::write_top_view;
  fail<FileError>(labels::operation, "cannot tell what to write to ", path,
                  ", expected a name ending in .las, .laz, .csv, .label, .npy, .ply or .png");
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
  writer_for(path);
  check_writable(labels::operation, path);
}

void check_label_format(const std::string& path, const LabelledFile& file) {
  const auto writer = writer_for(path);
  if (writer == labels::write_las || writer == labels::write_laz) labels::check_las(path, file);
}

void write_labels(const std::string& path, const LabelledFile& file) {
  check_label_format(path, file);
  PendingFile out(labels::operation, path);
  writer_for(path)(out, file);
  out.commit();
}

}  // namespace lacuna::detail
