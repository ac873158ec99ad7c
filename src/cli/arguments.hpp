#pragma once

#include <lacuna/core/error.hpp>

#include <filesystem>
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

inline void refuse_to_overwrite(const std::string& out, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(out, input, missing)) {
      throw InvalidArgument("--out would overwrite the input " + input);
    }
  }
}

}  // namespace lacuna::cli
