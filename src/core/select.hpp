#pragma once

#include "core/buffer.hpp"
#include "core/reductions.hpp"

#include <optional>

namespace lacuna::detail {

struct PackSelected {
  const std::int32_t* places;
  std::int32_t* indices;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    if (places[i + 1] > places[i]) indices[places[i]] = static_cast<std::int32_t>(i);
  }
};

/// The indices below `count` for which `test` gives 1 and not 0, in order. Waits for `exec`,
/// unless their number is `known`.
template <class Device, class Test>
Buffer<std::int32_t> select_indices(const Exec<Device>& exec, const char* purpose,
                                    std::int32_t count, const Test& test,
                                    std::optional<std::int32_t> known = {}) {
  const auto place_storage = allocate_buffer<std::int32_t, Device>(exec, purpose, count + 1);
  std::int32_t* const places = place_storage.data;
  exclusive_sum(exec, "lacuna::select_indices::number", count, places, test);
  auto list = allocate_buffer<std::int32_t, Device>(
      exec, purpose, known ? *known : read_back(exec, places + count));
  for_each_index(exec, "lacuna::select_indices::pack", count, PackSelected{places, list.data});
  return list;
}

/// Such a test.
struct IsMarked {
  const std::uint8_t* marks;
  KOKKOS_INLINE_FUNCTION std::int32_t operator()(std::int64_t i) const {
    return marks[i] != 0 ? 1 : 0;
  }
};

}  // namespace lacuna::detail
