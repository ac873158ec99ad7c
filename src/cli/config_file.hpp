#pragma once

#include "io/strings.hpp"
#include "segment/text_lines.hpp"

#include <CLI/CLI.hpp>

#include <set>

namespace lacuna::cli {

/// Gives a command's options the values in a TOML or INI file, unless the command line has set
/// them. CLI11 parses it, but by itself would apply it only to the whole program, and would pass
/// over a misspelt key. The option that calls this must be the command's first.
inline void apply_config_file(CLI::App& command, const std::string& path) {
  std::istringstream text(segment::read_plain_text("train", path));
  std::set<const CLI::Option*> seen;
  for (const CLI::ConfigItem& item : CLI::ConfigTOML().from_config(text)) {
    if (item.name == "++" || item.name == "--") continue;  // a section's start or end
    const auto refuse = [&](const std::string& cause) {
      throw CLI::ValidationError(path, detail::excerpt(item.fullname()) + cause);
    };
    std::string name = item.name;
    std::replace(name.begin(), name.end(), '_', '-');
    CLI::Option* option = command.get_option_no_throw("--" + name);
    if (option == nullptr) option = command.get_option_no_throw(name);
    const bool is_own = item.parents.empty() || item.parents == std::vector{command.get_name()};
    if (option == nullptr || !option->get_configurable() || !is_own)
      return refuse(" is no setting of " + command.get_name() +
                    ", expected a line like steps = 500");
    if (!seen.insert(option).second) refuse(" is set twice");
    if (option->count() > 0) continue;

    std::string joined;
    for (const std::string& value : item.inputs) {
      if (value.find_first_of("\"'") == 0) refuse(" has a quote that is not closed, or a # in one");
      joined += (joined.empty() ? "" : ",") + value;
    }
    const bool is_list = option->get_type_name().find(',') != std::string::npos;
    if (item.inputs.empty()) continue;
    if (joined.empty()) refuse(" has no value");
    if (option->get_expected_min() == 0) {
      const std::string word = detail::lower_case(joined);
      if (word != "true" && word != "false") refuse(" is " + word + ", expected true or false");
      if (word == "true") option->add_result(word);
    } else if (option->get_expected_max() > 1) {
      option->add_result(item.inputs);
    } else if (is_list || item.inputs.size() == 1) {
      option->add_result(joined);
    } else {
      refuse(" has several values, expected one; put a value with spaces or commas in quotes");
    }
  }
}

}  // namespace lacuna::cli
