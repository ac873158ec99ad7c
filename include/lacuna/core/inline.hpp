#pragma once

/// Marks a small function that host and device code both call. It stands in for Kokkos's macro in
/// headers that the SIMD and tensor-core kernels include, which are compiled without Kokkos.
/// Inlining is forced so that no copy compiled for AVX-512 can be linked into baseline code.
#if defined(__CUDACC__) || defined(__HIP__)
#define LACUNA_INLINE __attribute__((host, device, always_inline)) inline
#else
#define LACUNA_INLINE __attribute__((always_inline)) inline
#endif
