#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/segment/training.hpp>

namespace lacuna::cli {

struct TrainArguments {
  segment::TrainOptions options;
  std::vector<std::string> other_inputs;  ///< lists and tables, which no output may replace
  std::string out;
  bool overwrite = false;
  bool resume = false;
  std::string from;
  std::int64_t steps = 1500;
  std::int64_t checkpoint_every = 100;
  std::optional<std::int64_t> validate_every;
};

/// Returns the exit status: 0, or 128 plus the signal that stopped it early.
int train(const TrainArguments& arguments, const Communicator& ranks);

}  // namespace lacuna::cli
