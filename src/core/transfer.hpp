#pragma once

#include "core/allocate.hpp"

namespace lacuna::detail {

/// Copies the first rows of a row-major matrix between the host and the device, and waits. `exec`
/// is the instance of whichever side is not the host.
template <class To, class Space, class View>
auto transfer_rows(const Space& exec, const View& source, std::int64_t rows) {
  using T = typename View::non_const_value_type;
  const auto columns = static_cast<std::int64_t>(source.extent(1));
  Matrix<T, To> copy;
  if constexpr (std::is_same_v<Space, Exec<To>>) {
    copy = allocate_matrix<T, To>(exec, "to_device", rows, columns);
  } else {
    copy = allocate_matrix<T, To>(Exec<To>(), "to_host", rows, columns);
  }
  transfer_bytes<typename To::memory_space, typename View::memory_space>(
      exec, source.data(), copy.data(), copy.size() * sizeof(T));
  wait_for(exec);
  return copy;
}

}  // namespace lacuna::detail
