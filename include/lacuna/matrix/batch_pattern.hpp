#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/matrix/detail/batch_layout.hpp>
#include <lacuna/matrix/detail/host_shared.hpp>
#include <lacuna/matrix/detail/operands.hpp>

#include <cstdint>
#include <memory>

namespace lacuna::detail {
template <class Device>
struct PatternState;
struct BatchAccess;
}  // namespace lacuna::detail

/// Arrays of sparse matrices of one size.
namespace lacuna::batched {

/// The dense blocks in which values are stored. 1x1 is plain CSR.
struct Block {
  std::int32_t rows = 1;
  std::int32_t columns = 1;
};

enum class Patterns {
  separate,  ///< each matrix has its own
  shared,    ///< one serves all matrices
};

/// `rows` and `columns` count scalars, and are multiples of the block's. Any of the three sizes
/// may be zero. The rows of all matrices together must fit in int32, and so must their columns.
struct Shape {
  std::int64_t matrices = 0;
  std::int32_t rows = 0;
  std::int32_t columns = 0;
  Block block = {};
  Patterns patterns = Patterns::separate;
};

/// Which blocks of each matrix are stored. A pattern is immutable, and its copies share it. Making
/// one waits for `exec`, so any instance may use it afterwards.
template <class Device = DefaultDevice>
class Pattern {
  static_assert(detail::is_device<Device>, "lacuna: Device is DefaultDevice or HostDevice");

 public:
  using device_type = Device;

  /// Copies block CSR arrays of 32- or 64-bit integers. `offsets` has one value for each block row
  /// of each matrix (of one matrix, if the pattern is shared) and one more, and runs from 0 to the
  /// length of `columns`. Those count blocks within their matrix, and ascend within a row.
  /// Otherwise this throws InvalidArgument, naming the first matrix at fault.
  template <class Offsets, class Columns>
  Pattern(const Exec<Device>& exec, const Shape& shape, const Offsets& offsets,
          const Columns& columns)
      : Pattern(from_csr(exec, shape, detail::index_array<const void, Device>(offsets),
                         detail::index_array<const void, Device>(columns))) {}

  [[nodiscard]] KOKKOS_INLINE_FUNCTION const Shape& shape() const { return shape_; }
  /// The stored blocks of all matrices together.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t stored_blocks() const {
    return layout_.stored_blocks();
  }

  /// The pattern of the transposes. The first call builds it and waits; this pattern keeps it.
  [[nodiscard]] Pattern transposed(const Exec<Device>& exec) const;

  /// Whether two handles are the same pattern. Equal ones that were made separately do not count.
  friend bool same_pattern(const Pattern& a, const Pattern& b) {
    return a.state_.get() == b.state_.get();
  }

 private:
  friend struct detail::BatchAccess;
  template <class, class>
  friend class Matrices;

  explicit Pattern(const std::shared_ptr<const detail::PatternState<Device>>& state);
  static Pattern from_csr(const Exec<Device>& exec, const Shape& shape,
                          const detail::IndexArray<const void>& offsets,
                          const detail::IndexArray<const void>& columns);

  Shape shape_;
  detail::BatchLayout layout_;
  detail::HostShared<detail::PatternState<Device>> state_;
};

}  // namespace lacuna::batched
