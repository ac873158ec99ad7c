#pragma once

#include <lacuna/core/error.hpp>

#include <sstream>
#include <string>
#include <vector>

namespace lacuna::cli {

inline std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

}  // namespace lacuna::cli
