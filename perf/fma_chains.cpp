#include "fma_chains.hpp"

namespace lacuna::perf {
namespace {

/// `chains` independent sums must cover the latency of all the core's units, and fit in registers.
template <class Real, int bytes, int chains>
[[gnu::always_inline]] inline double run(std::int64_t steps) {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Real Vec __attribute__((vector_size(bytes)));
  // Read afresh for each use, so that the compiler can neither fold nor merge the chains.
  const volatile Real zero = 0;
  const volatile Real one = 1;
  const Vec factor = Vec{} + one;
  const Vec term = Vec{} + one;
  Vec sums[chains];
#pragma GCC unroll 24
  for (int c = 0; c < chains; ++c) sums[c] = Vec{} + zero;
  for (std::int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int c = 0; c < chains; ++c) sums[c] = sums[c] * factor + term;
  }
  double total = 0;
#pragma GCC unroll 24
  for (int c = 0; c < chains; ++c) {
    const Vec sum = sums[c];
    for (unsigned lane = 0; lane < bytes / sizeof(Real); ++lane) total += sum[lane];
  }
  return total;
}

#if defined(__x86_64__)
template <class Real>
[[gnu::target("avx512f")]] double run_avx512(std::int64_t steps) {
  return run<Real, 64, 24>(steps);
}

template <class Real>
[[gnu::target("avx2,fma")]] double run_avx2(std::int64_t steps) {
  return run<Real, 32, 12>(steps);
}

constexpr int generic_chains = 14;
#else
constexpr int generic_chains = 24;
#endif

}  // namespace

template <class Real>
double run_fma_chains([[maybe_unused]] int vector_bytes, std::int64_t steps) {
#if defined(__x86_64__)
  if (vector_bytes == 64) return run_avx512<Real>(steps);
  if (vector_bytes == 32) return run_avx2<Real>(steps);
#endif
  return run<Real, 16, generic_chains>(steps);
}

template double run_fma_chains<float>(int, std::int64_t);
template double run_fma_chains<double>(int, std::int64_t);

}  // namespace lacuna::perf
