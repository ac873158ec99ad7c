#pragma once

#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>

#include <cmath>
#include <map>

namespace lacuna::cli {

/// A flag such as --scale=intensity:1/255,z:0.3048, which may be repeated.
inline void add_column_numbers(CLI::App& command, const std::string& flag,
                               std::map<std::string, double>& numbers, const std::string& help) {
  const auto store = [flag, &numbers](const std::vector<std::string>& lists) {
    for (const std::string& list : lists) {
      for (const std::string& item : split_list(list)) {
        const std::size_t colon = item.rfind(':');
        std::istringstream text(colon == std::string::npos ? "" : item.substr(colon + 1));
        double number = 0;
        double divisor = 1;
        if (text >> number && !text.eof() && text.peek() == '/') text.ignore() >> divisor;
        if (!text || !text.eof() || !std::isfinite(number / divisor) ||
            !numbers.emplace(item.substr(0, colon), number / divisor).second) {
          throw CLI::ValidationError(flag, "got '" + item + "', expected each column once, with " +
                                               "a number, as in z:-1.73 or intensity:1/255");
        }
      }
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, store, help)
      ->allow_extra_args(false)
      ->type_name("COLUMN:NUMBER[,...]");
}

}  // namespace lacuna::cli
