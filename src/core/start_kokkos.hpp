#pragma once

namespace lacuna::detail {

/// Kokkos::initialize, for the program and for callers in C. A negative device, or no threads,
/// leaves that choice to Kokkos.
void start_kokkos(int device, int threads);

}  // namespace lacuna::detail
