#pragma once

#include "io/points/table.hpp"

#include <map>

/// The columns that a trained model reads from a scan. Messages name the program's flags.
namespace lacuna::detail::points {

/// Throws InvalidArgument unless --feature-columns names as many as the model was trained on.
void check_feature_count(std::size_t given, std::size_t trained);

/// A file that names no column gets names that depend on its extension: the fifth of a .pcd.bin is
/// its ring, and the fourth of seven is the intensity in a .pts but not in a .txt. This finds such
/// a column in the same layout under another extension. Since a fourth column may as well be a
/// colour, it counts as the intensity only among `unnamed_columns`, as many as the model's scans
/// had.
std::optional<std::size_t> column_by_place(const Table& table, const std::string& name,
                                           std::size_t unnamed_columns);

/// By name, or else by place.
std::size_t feature_column(const Table& table, const std::string& name,
                           std::size_t unnamed_columns = 0);

/// The numbers of --scale or --shift. Each must name an axis or one of `features`, and only once.
std::map<std::size_t, double> numbers_by_column(const Table& table,
                                                const std::vector<std::size_t>& features,
                                                const char* flag,
                                                const std::map<std::string, double>& by_name,
                                                std::size_t unnamed_columns = 0);

}  // namespace lacuna::detail::points
