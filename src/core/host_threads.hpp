#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>

/// Loops on the CPU. Kokkos's host backends keep one scratch area for all their launches, and some
/// versions serve only the thread that initialised them. These loops share nothing, so any number
/// of threads may start them at once.
namespace lacuna::detail {

/// One of the equal, adjacent pieces of a range.
struct Piece {
  int index;
  std::int64_t first;
  std::int64_t end;
};

/// How many threads share a loop: those of `exec`, unless the calling thread has chosen a number.
int host_threads(const Exec<HostDevice>& exec);

/// Makes that choice for the calling thread, as a host program with a setting of its own needs to.
/// Zero withdraws it.
void choose_host_threads(int threads);

/// One for each thread of `exec`, unless there are fewer indices.
int count_pieces(const Exec<HostDevice>& exec, std::int64_t count);

void run_pieces(const Exec<HostDevice>& exec, const char* label, std::int64_t count,
                void (*call)(const void* body, Piece piece), const void* body);

/// Calls `body(piece)` for the pieces of [0, count), and waits. Kokkos Tools see a parallel_for.
template <class Body>
void for_each_piece(const Exec<HostDevice>& exec, const char* label, std::int64_t count,
                    const Body& body) {
  run_pieces(
      exec, label, count,
      [](const void* held, Piece piece) { (*static_cast<const Body*>(held))(piece); }, &body);
}

}  // namespace lacuna::detail
