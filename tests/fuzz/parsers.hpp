#pragma once

#include <lacuna/config.hpp>
#include <lacuna/io/onnx.hpp>
#include <lacuna/io/point_file.hpp>
#include <lacuna/io/safetensors.hpp>

#include "io/scan_files.hpp"
#include "io/strings.hpp"
#include "io/tensor_file.hpp"

#include <lacuna/core/error.hpp>

#include <filesystem>

namespace lacuna::test {

/// Reads every value, and throws std::logic_error if the answers disagree.
inline void use_points(const std::string& path, const PointFileOptions& options) {
  const PointFile file = read_points(path, options);
  const auto rows = static_cast<std::size_t>(file.rows());
  if (file.positions().size() != 3 * rows || file.bounds().points > file.rows())
    throw std::logic_error("the counts disagree");
  const std::vector<std::string> names = file.column_names();
  for (const std::string& name : names) {
    if (name.empty() || name != detail::as_utf8(name))
      throw std::logic_error("a name is not UTF-8");
  }
  for (std::size_t i = names.size(); i > 0 && i + 32 > names.size(); --i) {
    if (file.column(std::to_string(i)).size() != rows) throw std::logic_error("a column is short");
  }
}

/// The size picks among the options, so that a fuzzer reaches them and every file is still just a
/// file.
inline PointFileOptions options_for(std::uintmax_t size) {
  PointFileOptions options;
  options.transpose = size % 2 == 0;
  options.skip_rows = size % 3;
  options.delimiter = ",;\t |"[size % 5];
  options.decimal = size % 7 < 3 ? ',' : '.';
  options.columns = static_cast<std::int32_t>(3 + size / 8 % 4);
  options.dtype = std::array{"f2", ">f8", "u1", "i2", "f4"}[size / 32 % 5];
  if (size % 11 < 3) options.position_columns = {"2", "X", "3"};
  return options;
}

/// Gives a file to the parsers that its extension calls for. Returns how many accepted it. Any
/// exception but a lacuna::Error is a fault, and passes on.
inline int parse_every_way(const std::string& path) {
  int accepted = 0;
  const auto attempt = [&accepted](const auto& parse) {
    try {
      parse();
      ++accepted;
    } catch (const Error&) {
    }
  };
  using detail::has_extension;
  if (has_extension(path, ".onnx")) {
#if defined(LACUNA_ENABLE_ONNX)
    attempt([&] { static_cast<void>(load_onnx(path).summary()); });
#endif
    return accepted;
  }
  if (has_extension(path, ".safetensors")) {
#if defined(LACUNA_ENABLE_SAFETENSORS)
    attempt([&] { read_safetensors(path); });
#endif
    return accepted;
  }
  if (has_extension(path, ".tensor")) attempt([&] { detail::read_tensor_file(path); });
  attempt([&] { use_points(path, {}); });
  attempt([&] { use_points(path, options_for(std::filesystem::file_size(path))); });
  if (has_extension(path, ".npy") || has_extension(path, ".txt"))
    attempt([&] { detail::read_labels(path, {0, std::vector<detail::Position>(6)}, "a scan"); });
  return accepted;
}

}  // namespace lacuna::test
