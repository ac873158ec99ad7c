#pragma once

// What every C++ block of the docs may take for granted.

#include <lacuna/lacuna.hpp>

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

using namespace lacuna;

extern const Kokkos::DefaultExecutionSpace exec;

/// A value for a context. Keep it in a local variable, which a device lambda can capture.
template <class T>
T& given();

#if !defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ENABLE_HIP)
/// CUDA and HIP have a global `half`, so that a bare one is ambiguous there. Now it is everywhere.
struct half;
#endif

#if !defined(LACUNA_ENABLE_MPI)
// Stand-ins, so that the rest of a block is compiled all the same.
#if !defined(MPI_COMM_WORLD)
#define MPI_COMM_WORLD 0
#endif
Communicator make_communicator(decltype(MPI_COMM_WORLD) ranks);
#endif
