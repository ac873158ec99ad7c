#pragma once

#include "core/pool.hpp"

#include <type_traits>
#include <utility>

/// Views that own memory which Kokkos did not allocate. Kokkos has no public way to make them, so
/// this file and its source are the only ones that use its reference counts directly.
namespace lacuna::detail {

/// A reference count of one. The lease ends when the count reaches zero.
Kokkos::Impl::SharedAllocationTracker count_references(Pool::Lease lease);

template <class View, class... Extents>
View owning_view(Pool::Lease lease, Extents... extents) {
  const View unowned(static_cast<typename View::pointer_type>(lease.data),
                     static_cast<std::size_t>(extents)...);
  const auto tracker = count_references(std::move(lease));
#if KOKKOS_VERSION < 40700 || defined(KOKKOS_ENABLE_IMPL_VIEW_LEGACY)
  return View(tracker, unowned.impl_map());
#else
  using Handle = std::decay_t<decltype(unowned.data_handle())>;
  return View(Handle(tracker, unowned.data()), unowned.mapping());
#endif
}

}  // namespace lacuna::detail
