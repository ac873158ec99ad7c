#pragma once

#include "io/scan_files.hpp"

#include <map>

namespace lacuna::segment {

/// An open scan and its labels. ScanReader makes one. Any thread may read its rows.
struct Scan {
  struct Rows {
    detail::Points points;
    detail::ClassIds labels;  ///< or none
  };

  detail::points::Table table;
  std::vector<std::size_t> features = {};
  std::optional<float> stand_in = {};         ///< for the only feature, which the file lacks
  std::map<std::size_t, double> scales = {};  ///< by column
  std::map<std::size_t, double> shifts = {};
  std::optional<std::size_t> label_column = {};
  std::optional<detail::points::Table> label_file = {};

  [[nodiscard]] std::size_t rows() const { return table.rows; }
  [[nodiscard]] bool has_labels() const { return label_column || label_file; }
  /// Fewer if the scan ends first.
  [[nodiscard]] Rows read(std::size_t first, std::size_t count) const;
};

}  // namespace lacuna::segment
