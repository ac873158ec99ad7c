#pragma once

#include <csignal>
#include <initializer_list>

namespace lacuna::cli {

/// The signal that has asked the program to stop, or 0.
inline volatile std::sig_atomic_t stop_signal = 0;

/// From now on, such a signal only sets stop_signal. Batch systems send SIGTERM, SIGXCPU or a user
/// signal before they kill, and a terminal that closes sends SIGHUP.
inline void catch_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXCPU, SIGUSR1, SIGUSR2}) {
    struct sigaction earlier = {};
    sigaction(signal, nullptr, &earlier);
    const bool is_under_nohup = signal == SIGHUP && earlier.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(signal, &action, nullptr);
  }
}

}  // namespace lacuna::cli
