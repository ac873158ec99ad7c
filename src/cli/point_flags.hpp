#pragma once

#include <lacuna/io/point_file.hpp>

#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>

#include <charconv>
#include <map>

/// The flags of every command that reads points.
namespace lacuna::cli {

/// CLI11 by itself reads a leading 0 as octal, and clamps a number that overflows.
inline CLI::Validator at_least(std::int64_t least) {
  const auto normalize = [least](std::string& text) -> std::string {
    std::int64_t value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc() || stop != end || value < least) {
      return "got '" + text + "', expected a whole number from " + std::to_string(least) +
             " to 2^63 - 1";
    }
    text = std::to_string(value);
    return "";
  };
  return {normalize, ""};
}

/// An option whose value is a character, or the name of one.
inline CLI::Option* add_character(CLI::App& command, const std::string& flag,
                                  std::optional<char>& target,
                                  const std::map<std::string, char>& names,
                                  const std::string& help) {
  const auto store = [=, &target](const std::string& word) {
    std::string expected;
    for (const auto& [name, character] : names) {
      if (word == name || word == std::string(1, character) ||
          (word == "\\t" && character == '\t')) {
        target = character;
        return;
      }
      expected += (expected.empty() ? "" : ", ") + name;
    }
    throw CLI::ValidationError(flag, "got '" + word + "', expected one of " + expected);
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name("NAME");
}

inline void add_point_flags(CLI::App& command, PointFileOptions& options) {
  const auto store_axes = [&options](const std::string& text) {
    options.position_columns = split_list(text);
    if (options.position_columns.size() != 3)
      throw CLI::ValidationError("--position-columns",
                                 "got '" + text + "', expected three columns");
  };
  for (CLI::Option* const option : {
           command
               .add_option_function<std::string>(
                   "--position-columns", store_axes,
                   "The columns of x, y and z, by name or by number from 1")
               ->type_name("X,Y,Z"),
           command.add_option("--columns", options.columns, "Raw: the values in a point")
               ->transform(at_least(3)),
           command
               .add_option("--dtype", options.dtype,
                           "Raw: float32 (default), float16, float64, int32, >f4, ...")
               ->type_name("TYPE"),
           command.add_option("--dataset", options.dataset, "HDF5: where the points are")
               ->type_name("PATH"),
           command.add_flag("--transpose", options.transpose,
                            "NumPy, HDF5: the array is [values, points]"),
           add_character(command, "--delimiter", options.delimiter,
                         {{"comma", ','},
                          {"semicolon", ';'},
                          {"colon", ':'},
                          {"bar", '|'},
                          {"tab", '\t'},
                          {"space", ' '}},
                         "Text: comma, semicolon, colon, bar, tab or space"),
           add_character(command, "--decimal", options.decimal, {{"point", '.'}, {"comma", ','}},
                         "Text: the decimal mark, point or comma"),
           command.add_option("--skip-rows", options.skip_rows, "Text: first lines to pass over")
               ->transform(at_least(0)),
           command
               .add_option("--skip-footer", options.skip_footer, "Text: last lines to pass over")
               ->transform(at_least(0)),
       }) {
    option->group("For point files that do not explain themselves");
  }
}

/// "none" gives an empty list.
inline void add_feature_columns(CLI::App& command, std::optional<std::vector<std::string>>& names,
                                const std::string& help) {
  const auto store = [&names](const std::string& text) {
    names = split_list(text == "none" ? "" : text);
  };
  command.add_option_function<std::string>("--feature-columns", store, help)
      ->type_name("NAME[,NAME...]");
}

}  // namespace lacuna::cli
