#pragma once

#include "core/execution.hpp"

#include <cstddef>

namespace lacuna::detail {

/// What the portable kernels use of a Kokkos team, for a team of one CPU thread.
class SoloTeam {
 public:
  SoloTeam(int rank, char* scratch) : rank_(rank), scratch_(scratch) {}

  [[nodiscard]] KOKKOS_INLINE_FUNCTION int league_rank() const { return rank_; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION int team_rank() const { return 0; }
  KOKKOS_INLINE_FUNCTION void team_barrier() const {}
  [[nodiscard]] KOKKOS_INLINE_FUNCTION const SoloTeam& team_shmem() const { return *this; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION void* get_shmem(std::size_t /*bytes*/) const {
    return scratch_;
  }

 private:
  int rank_;
  char* scratch_;
};

/// `Body` names its `Policy`, and the `threads` and `scratch_bytes` of a team.
template <class Space, class Body>
void for_each_team(const Space& exec, const char* label, int teams, const Body& body) {
  if constexpr (runs_on_host<Space>) {
    for_each_piece(exec, label, teams, [&](Piece piece) {
      char scratch[Body::scratch_bytes];
      for (auto team = static_cast<int>(piece.first); team < piece.end; ++team)
        body(SoloTeam(team, scratch));
    });
  } else {
    typename Body::Policy policy(exec, teams, +Body::threads);
    policy.set_scratch_size(0, Kokkos::PerTeam(+Body::scratch_bytes));
    Kokkos::parallel_for(label, lightweight(policy), body);
  }
}

}  // namespace lacuna::detail
