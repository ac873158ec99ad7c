#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>

namespace lacuna::detail {

/// The rows of a row-major matrix that `list` names, or without a list its first rows.
template <class Memory>
struct ListedRows {
  Memory* data;
  const std::int32_t* list = nullptr;
};

/// For rows of any scalar type. No row may be written twice.
template <class Device>
void copy_rows(const Exec<Device>& exec, ListedRows<const void> from, ListedRows<void> to,
               std::int64_t rows, std::int64_t row_bytes);

/// Adds each row of `from` to a row of `to`, which `list` names unless it is null.
template <class T, class Device>
void add_rows(const Exec<Device>& exec, const T* from, T* to, const std::int32_t* list,
              std::int64_t rows, std::int64_t channels);

}  // namespace lacuna::detail
