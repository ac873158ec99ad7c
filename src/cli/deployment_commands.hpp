#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <string>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace lacuna::cli {

/// Adds infer, calibrate and export.
void add_deployment_commands(CLI::App& app, const Communicator& ranks);

/// For libspconv, a switch is on only for the exact text `true`. This turns any other value of one
/// of infer's switches into `false`.
void settle_switches(const CLI::App& app, std::vector<std::string>& words);

}  // namespace lacuna::cli
