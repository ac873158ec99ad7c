#pragma once

#include "cli/output.hpp"
#include "cli/predict.hpp"

#include <memory>

namespace lacuna::cli {

/// One for each scan, or none without --out. It makes their folders, and checks before any work
/// that all can be written.
std::vector<std::unique_ptr<Output>> outputs_for(const PredictArguments& arguments,
                                                 const std::vector<segment::ScanFiles>& scans,
                                                 const Communicator& ranks);

}  // namespace lacuna::cli
