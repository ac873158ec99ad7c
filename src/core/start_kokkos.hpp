#pragma once

namespace lacuna::detail {

/// Kokkos::initialize, for the program and for callers in C and Python. A negative device, or no
/// threads, leaves that choice to Kokkos. A quiet start prints no advice on thread binding.
void start_kokkos(int device, int threads, bool is_quiet = false);

}  // namespace lacuna::detail
