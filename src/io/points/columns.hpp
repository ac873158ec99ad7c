#pragma once

#include "io/points/table.hpp"

/// Finding columns by the names that people and programs give them.
namespace lacuna::detail::points {

std::vector<std::string> names_of(const Table& table);

/// The names that match best: exactly, else in another letter case, else but for units and prefixes
/// as in "X (m)", else as a synonym such as "easting". Failing those, `wanted` may be a number
/// from 1.
std::vector<std::size_t> matching_columns(const std::vector<std::string>& names,
                                          std::string_view wanted);

/// Whether nothing is left of it without units and prefixes.
bool is_only_a_unit(std::string_view name);

/// Returns `index`. Throws FileError unless that column holds numbers.
std::size_t usable_column(const Table& table, std::size_t index);

/// Throws FileError unless one column matches, and it holds numbers.
std::size_t find_column(const Table& table, std::string_view wanted);

std::optional<std::size_t> intensity_column(const Table& table);

/// The columns of x, y and z, which `chosen` may name.
std::array<std::size_t, 3> find_axes(const Table& table, const std::vector<std::string>& chosen);

/// Picks the axes, which `chosen` may name, and gives every column a name in UTF-8.
void settle_columns(Table& table, const std::vector<std::string>& chosen);

}  // namespace lacuna::detail::points
