#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/segment/scans.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::cli {

using ScanArguments = segment::ScanOptions;

struct TrainArguments {
  ScanArguments reading;
  std::vector<std::string> scans;
  std::vector<std::string> labels;
  double voxel_size = 0;
  std::string out;
  bool overwrite = false;
  std::int64_t steps = 600;
  std::int64_t checkpoint_every = 100;
  bool resume = false;
  bool sensor_frame = false;
  std::optional<std::int64_t> seed;
  std::vector<std::int32_t> ignore;
};

/// Returns the exit status: 0, or 128 plus the signal that stopped it early.
int train(const TrainArguments& arguments, const Communicator& ranks);

struct PredictArguments {
  ScanArguments reading;
  std::string model;
  std::string scan;
  std::string out;
  bool overwrite = false;
  std::string labels;
};

void predict(const PredictArguments& arguments, const Communicator& ranks);

}  // namespace lacuna::cli
