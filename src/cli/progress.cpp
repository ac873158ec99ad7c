#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <string>

namespace lacuna::cli {

Progress::Progress(std::int64_t first_step, std::int64_t last_step, bool is_launched)
    : first_step_(first_step),
      last_step_(last_step),
      is_terminal_(!is_launched && isatty(STDOUT_FILENO) != 0) {}

Progress::~Progress() { end_line(); }

void Progress::end_line() {
  if (has_open_line_) std::puts("");
  has_open_line_ = false;
}

void Progress::update(std::int64_t step, double loss) {
  constexpr int width = 24;
  constexpr double remembered_steps = 10;
  const std::int64_t done = step - first_step_;
  recent_loss_ += (loss - recent_loss_) / std::min(static_cast<double>(done), remembered_steps);
  const std::int64_t period = std::clamp<std::int64_t>((last_step_ - first_step_) / 20, 1, 100);
  if (!is_terminal_ && done != 1 && step % period != 0 && step != last_step_) return;

  const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
  const double left =
      std::round(elapsed / static_cast<double>(done) * static_cast<double>(last_step_ - step));
  std::string bar(
      static_cast<std::size_t>(width * static_cast<double>(step) / static_cast<double>(last_step_)),
      '#');
  bar.resize(width, '.');
  std::printf("%s[%s] step %" PRId64 "/%" PRId64 "  loss %.4f  %.0f:%02.0f left%s",
              is_terminal_ ? "\r" : "", bar.c_str(), step, last_step_, recent_loss_,
              std::floor(left / 60), std::fmod(left, 60), is_terminal_ ? "   " : "\n");
  std::fflush(stdout);
  has_open_line_ = is_terminal_;
}

}  // namespace lacuna::cli
