#include "deploy/turn.hpp"

#include <Kokkos_Core.hpp>

namespace lacuna::detail {
namespace {

std::recursive_mutex& turn_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

// Before 3.7, Kokkos's OpenMP backend knows only the thread that initialised it, through a
// thread-local pointer. Any other borrows the main thread's for its turn.
#if defined(KOKKOS_ENABLE_OPENMP) && KOKKOS_VERSION < 30700
auto* const* const main_threads_instance = &Kokkos::Impl::t_openmp_instance;

bool borrow_instance() {
  if (Kokkos::Impl::t_openmp_instance != nullptr) return false;
  Kokkos::Impl::t_openmp_instance = *main_threads_instance;
  return true;
}
void return_instance() { Kokkos::Impl::t_openmp_instance = nullptr; }
#else
bool borrow_instance() { return false; }
void return_instance() {}
#endif

}  // namespace

Turn::Turn() : lock_(turn_mutex()), is_guest_(borrow_instance()) {}

Turn::~Turn() {
  if (is_guest_) return_instance();
}

}  // namespace lacuna::detail
