#pragma once

#include <Kokkos_Core.hpp>

#include <cstdlib>
#include <memory>

namespace lacuna::cli {

/// Kokkos runs while the result lives.
inline std::unique_ptr<Kokkos::ScopeGuard> start_kokkos() {
  // Kokkos's advice on thread binding would land among the lines that callers parse.
  setenv("KOKKOS_DISABLE_WARNINGS", "1", 0);
  // Kokkos would otherwise take flags such as --help for itself.
  int count = 0;
  char* none[] = {nullptr};
  return std::make_unique<Kokkos::ScopeGuard>(count, +none);
}

}  // namespace lacuna::cli
