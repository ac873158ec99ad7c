#pragma once

#include <array>
#include <csignal>

namespace lacuna::cli {

/// While one of these lives, a request to stop is only noted, so that work under way can be saved
/// or cleaned up. Batch systems send SIGTERM, SIGXCPU or a user signal before they kill, and a
/// terminal that closes sends SIGHUP.
class StopSignals {
 public:
  StopSignals() {
    struct sigaction action = {};
    action.sa_handler = [](int signal) { caught_ = signal; };
    action.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < signals.size(); ++i) {
      sigaction(signals[i], nullptr, &earlier_[i]);
      const bool is_under_nohup = signals[i] == SIGHUP && earlier_[i].sa_handler == SIG_IGN;
      if (!is_under_nohup) sigaction(signals[i], &action, nullptr);
    }
  }
  /// Once there is a request, a second one must not cut the way out short.
  ~StopSignals() {
    for (std::size_t i = 0; i < signals.size() && caught_ == 0; ++i)
      sigaction(signals[i], &earlier_[i], nullptr);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// The signal, or 0.
  static int caught() { return caught_; }

 private:
  static constexpr std::array<int, 6> signals = {SIGINT,  SIGTERM, SIGHUP,
                                                 SIGXCPU, SIGUSR1, SIGUSR2};
  static inline volatile std::sig_atomic_t caught_ = 0;

  std::array<struct sigaction, signals.size()> earlier_ = {};
};

}  // namespace lacuna::cli
