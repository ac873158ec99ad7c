#pragma once

#include <chrono>
#include <cstdint>

namespace lacuna::cli {

/// A bar with the recent loss and the time left. On a terminal it redraws one line, and elsewhere
/// it prints about twenty.
class Progress {
 public:
  /// A launcher gives its ranks a terminal even when its own output goes to a file.
  Progress(std::int64_t first_step, std::int64_t last_step, bool is_launched);
  /// Ends the line.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(std::int64_t step, double loss);
  /// Lets other text be printed below the bar.
  void end_line();

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t first_step_;
  std::int64_t last_step_;
  bool is_terminal_;
  bool has_open_line_ = false;
  Clock::time_point start_ = Clock::now();
  double recent_loss_ = 0;
};

}  // namespace lacuna::cli
