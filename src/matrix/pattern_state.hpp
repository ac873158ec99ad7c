#pragma once

#include <lacuna/matrix/batch_algebra.hpp>

#include "core/buffer.hpp"

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

namespace lacuna::detail {

using batched::Matrices;
using batched::Pattern;

template <class Device>
struct Transposition {
  Pattern<Device> pattern;
  Buffer<std::int32_t> sources;  ///< for each of its entries, the entry that it came from
};

/// Owns what `layout` points to.
template <class Device>
struct PatternState {
  batched::Shape shape;
  BatchLayout layout;
  Buffer<std::int32_t> offsets;
  Buffer<std::int32_t> columns;
  Buffer<std::uint8_t> small_rows;
  Buffer<std::uint8_t> small_columns;

  mutable std::mutex mutex;
  mutable std::optional<Transposition<Device>> transposition;
};

struct BatchAccess {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return *handle.state_.get();
  }
  template <class Device>
  static Pattern<Device> pattern(const std::shared_ptr<PatternState<Device>>& state) {
    return Pattern<Device>(state);
  }
};

template <class Device>
const BatchLayout& layout_of(const Pattern<Device>& pattern) {
  return BatchAccess::state(pattern).layout;
}

/// A batch as kernels see it.
template <class T>
struct BatchData : BatchLayout {
  T* values = nullptr;

  [[nodiscard]] LACUNA_INLINE T* block(std::int32_t matrix, std::int32_t entry) const {
    return values + value_index(matrix, entry);
  }
};

template <class T, class Device>
BatchData<T> data_of(const Matrices<T, Device>& a) {
  return {layout_of(a.pattern()), a.values().data()};
}

/// With uninitialised values.
template <class T, class Device>
Matrices<T, Device> new_matrices(const Exec<Device>& exec, const Pattern<Device>& pattern) {
  const BatchLayout& layout = layout_of(pattern);
  return {pattern, new_batch_matrix<T, Device>(exec, layout.stored_blocks(), layout.block_size())};
}

/// Built on first use, and kept by `pattern`.
template <class Device>
const Transposition<Device>& transposition_of(const Exec<Device>& exec,
                                              const Pattern<Device>& pattern);

}  // namespace lacuna::detail
