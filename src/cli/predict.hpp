#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/segment/scans.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::cli {

struct PredictArguments {
  segment::ScanOptions reading;
  std::string model;
  std::vector<std::string> scans;
  std::string out;
  bool overwrite = false;
  std::string labels;
  bool scores = false;
  bool as_json = false;
  std::optional<std::int64_t> tile_voxels;
};

/// Returns the exit status: 0, or 128 plus the signal that stopped it early.
int predict(const PredictArguments& arguments, const Communicator& ranks);

}  // namespace lacuna::cli
