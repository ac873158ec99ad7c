#pragma once

#include <string>
#include <vector>

namespace lacuna::segment {

/// With commas between them, or "none".
inline std::string listed(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "none" : list;
}

}  // namespace lacuna::segment
