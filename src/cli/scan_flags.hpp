#pragma once

#include <lacuna/segment/scans.hpp>

#include "cli/conversions.hpp"
#include "cli/point_flags.hpp"
#include "io/strings.hpp"

#include <cstdio>

namespace lacuna::cli {

/// Follows --labels.
inline void add_scan_flags(CLI::App& command, segment::ScanOptions& arguments,
                           const char* usual_features) {
  arguments.warn = [](const std::string& text) {
    std::fprintf(stderr, "warning: %s\n", detail::printable(text).c_str());
  };
  command.add_option("--label-column", arguments.label_column, "The scan's own column of labels")
      ->type_name("NAME")
      ->excludes("--labels");
  add_feature_columns(command, arguments.feature_columns, usual_features);
  add_column_numbers(command, "--scale", arguments.scales,
                     "Multiply a position or feature column, as in intensity:1/255");
  add_column_numbers(command, "--shift", arguments.shifts, "Then add to one, as in z:-1.73");
  command.add_flag("--allow-unlike", arguments.allows_unlike,
                   "Take scans that are unlike those that the model was trained on");
  add_point_flags(command, arguments.file);
}

}  // namespace lacuna::cli
