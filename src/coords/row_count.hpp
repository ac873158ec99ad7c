#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>

namespace lacuna::detail {

/// A number of rows that perhaps only the device knows.
struct RowCount {
  std::int32_t bound = 0;                   ///< sizes launches; exact if `on_device` is null
  const std::int32_t* on_device = nullptr;  ///< at most `bound`

  [[nodiscard]] LACUNA_INLINE std::int32_t get() const {
    return on_device != nullptr ? *on_device : bound;
  }
};

}  // namespace lacuna::detail
