#pragma once

#include "io/canvas.hpp"
#include "io/scan_files.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <string>

/// Writing one class id for each point, a block at a time. Failures throw FileError, and leave no
/// partial file.
namespace lacuna::detail {

/// The same for an id in every file.
Colour colour_of(std::int32_t class_id);

/// The name of each class, which may be empty.
using ClassNames = std::map<std::int32_t, std::string>;

struct LabelledFile {
  points::Table table;  ///< from open_table()
  ClassNames classes;   ///< all that can occur, but for that of points that are not finite
  /// Any thread may call it.
  std::function<ClassIds(std::size_t first, std::size_t count)> labels = {};
  int workers = 0;  ///< threads besides the caller's
  /// Is called on the caller's thread after each block, and may throw to abandon the file.
  std::function<void()> after_block = {};
  std::function<void(const std::string&)> warn = {};
};

/// Throws unless write_labels() knows the extension and can make the file.
void check_label_path(const std::string& path);

/// Throws unless a file of that extension can hold these points and classes. It needs no labels.
void check_label_format(const std::string& path, const LabelledFile& file);

/// By the extension: the labels alone as `.label` or `.npy`, the points with their labels as
/// `.las`,
/// `.laz`, `.ply` or `.csv`, or a top view as `.png`.
void write_labels(const std::string& path, const LabelledFile& file);

}  // namespace lacuna::detail
