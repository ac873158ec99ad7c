#pragma once

#include <cstdint>

namespace lacuna::perf {

/// Adds 1 to each of many sums, `steps` times, by multiply-adds on registers alone. Returns the
/// total, which is the number of those multiply-adds. `vector_bytes` is 16, or on x86-64 also 32
/// or 64 if the processor has such vectors. `Real` must count to `steps` exactly.
template <class Real>
double run_fma_chains(int vector_bytes, std::int64_t steps);

}  // namespace lacuna::perf
