#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/segment/scans.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::cli {

using ScanArguments = segment::ScanOptions;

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
