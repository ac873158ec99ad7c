#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <CLI/CLI.hpp>

namespace lacuna::cli {

/// Adds the command `train`, which sets `status` when it has run.
void add_train(CLI::App& app, const Communicator& ranks, int& status);

}  // namespace lacuna::cli
