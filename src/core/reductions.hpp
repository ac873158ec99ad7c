#pragma once

#include "core/execution.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

/// Sums, searches and prefix sums over a range of indices. `term(i)` is called on the device.
namespace lacuna::detail {

template <class Term>
struct AddTerm {
  Term term;
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i, std::int64_t& sum) const {
    sum += term(i);
  }
};

/// Waits for `exec`.
template <class Space, class Term>
std::int64_t sum_over(const Space& exec, const char* label, std::int64_t count, const Term& term) {
  std::int64_t total = 0;
  if constexpr (runs_on_host<Space>) {
    std::vector<std::int64_t> sums(count_pieces(exec, count));
    for_each_piece(exec, label, count, [&](Piece piece) {
      std::int64_t sum = 0;
      for (std::int64_t i = piece.first; i < piece.end; ++i) sum += term(i);
      sums[piece.index] = sum;
    });
    total = std::accumulate(sums.begin(), sums.end(), total);
  } else {
    const FenceLock may_allocate;
    const auto lock = lock_scratch();
    Kokkos::parallel_reduce(label, range(exec, count), AddTerm<Term>{term}, total);
  }
  return total;
}

template <class Test>
struct KeepFirstFailure {
  Test passes;
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i, std::int64_t& first) const {
    if (!passes(i) && i < first) first = i;
  }
};

/// The first index that fails, or `count`. Tests them all, and waits for `exec`.
template <class Space, class Test>
std::int64_t first_failure(const Space& exec, const char* label, std::int64_t count,
                           const Test& passes) {
  const KeepFirstFailure<Test> keep{passes};
  std::int64_t first = count;
  if constexpr (runs_on_host<Space>) {
    std::vector<std::int64_t> firsts(count_pieces(exec, count));
    for_each_piece(exec, label, count, [&](Piece piece) {
      std::int64_t own = count;
      for (std::int64_t i = piece.first; i < piece.end; ++i) keep(i, own);
      firsts[piece.index] = own;
    });
    for (const std::int64_t own : firsts) first = std::min(first, own);
  } else if (count > 0) {
    const FenceLock may_allocate;
    const auto lock = lock_scratch();
    Kokkos::parallel_reduce(label, range(exec, count), keep, Kokkos::Min<std::int64_t>(first));
  }
  return std::min(first, count);
}

template <class Sum, class Term>
struct ScanTerm {
  std::int64_t count;
  Sum* offsets;
  Term term;
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i, Sum& sum, bool is_final) const {
    if (is_final) offsets[i] = sum;
    if (i < count) sum += term(i);
  }
};

/// Writes the sum of the terms before i to `offsets[i]`, for i up to and including `count`.
template <class Space, class Sum, class Term>
void exclusive_sum(const Space& exec, const char* label, std::int64_t count, Sum* offsets,
                   const Term& term) {
  const ScanTerm<Sum, Term> scan{count, offsets, term};
  if constexpr (runs_on_host<Space>) {
    std::vector<Sum> before(count_pieces(exec, count + 1) + 1);
    for_each_piece(exec, label, count + 1, [&](Piece piece) {
      Sum sum = 0;
      for (std::int64_t i = piece.first; i < piece.end; ++i) scan(i, sum, true);
      before[piece.index + 1] = sum;
    });
    if (before.size() == 2) return;
    std::partial_sum(before.begin(), before.end(), before.begin());
    for_each_piece(exec, label, count + 1, [&](Piece piece) {
      const Sum base = before[piece.index];
      for (std::int64_t i = piece.first; i < piece.end && base != 0; ++i) offsets[i] += base;
    });
  } else {
    const FenceLock may_allocate;
    const auto lock = lock_scratch();
    Kokkos::parallel_scan(label, range(exec, count + 1), scan);
    // Other threads share the scratch memory, and are not behind this scan in the queue.
    if (queue_key(exec) == key_of_this_thread()) wait_for(exec);
  }
}

}  // namespace lacuna::detail
