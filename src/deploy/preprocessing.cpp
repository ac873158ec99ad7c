#include <lacuna/deploy/preprocessing.hpp>

#include "core/fail.hpp"

#include <cmath>

namespace lacuna {

std::vector<std::string> Preprocessing::column_names() const {
  std::vector<std::string> names = {"x", "y", "z"};
  names.insert(names.end(), feature_columns.begin(), feature_columns.end());
  return names;
}

void Preprocessing::check() const {
  constexpr const char* name = "Preprocessing";
  const auto check_count = [&](const char* field, std::size_t count, std::size_t expected) {
    if (count != expected) detail::fail(name, "got ", count, " ", field, ", expected ", expected);
  };
  if (!(voxel_size > 0) || !std::isfinite(voxel_size))
    detail::fail(name, "got the voxel_size ", voxel_size, ", expected a finite one above 0");
  check_count("centres", centres.size(), measures());
  check_count("spreads", spreads.size(), measures());
  if (!bounds.empty()) check_count("bounds", bounds.size(), measures());
  if (class_ids.empty()) detail::fail(name, "got no class_ids, expected one for each class");
  if (!class_names.empty()) check_count("class_names", class_names.size(), class_ids.size());
  for (std::size_t i = 0; i < measures(); ++i) {
    if (std::isfinite(centres[i]) && spreads[i] > 0) continue;
    detail::fail(name, "got ", centres[i], " in centres and ", spreads[i],
                 " in spreads, expected a finite centre and a spread above 0");
  }
  if (!(least_fill >= 0))
    detail::fail(name, "got the least_fill ", least_fill, ", expected at least 0");
  for (const auto& [low, high, least_size] : bounds) {
    if (low <= high && least_size >= 0) continue;
    detail::fail(name, "got bounds from ", low, " to ", high, " with the least size ", least_size,
                 ", expected ascending ones and a size of at least 0");
  }
}

}  // namespace lacuna
