#pragma once

#include <lacuna/coords/detail/any_coordinates.hpp>
#include <lacuna/coords/lookup.hpp>
#include <lacuna/core/detail/row_major.hpp>
#include <lacuna/core/device.hpp>

#include <cstdint>
#include <optional>

namespace lacuna {

/// A parallel hash table from (batch, a0, a1, a2) to a non-negative int32. Any four int32 make a
/// key. It grows as needed, compares whole keys and never drops one. Of equal keys the first to be
/// inserted wins, on every backend. Keys are [N, 4] Views of int32 or int64 in any layout, and are
/// copied. A copy of a table is an independent snapshot.
template <class Device = DefaultDevice>
class CoordinateTable {
  static_assert(detail::is_device<Device>, "lacuna: Device is DefaultDevice or HostDevice");

 public:
  /// Gives each key its position among all the keys passed to insert() so far, repeats included.
  /// Takes time in proportion to the table's new size, so insert in bulk. Waits for `exec`.
  template <class Keys>
  void insert(const Exec<Device>& exec, const Keys& keys) {
    insert_rows(exec, detail::as_coordinates<Device>(exec, keys), std::nullopt);
  }

  /// Gives key i the value `values(i)`. A negative value throws, and leaves the table as it was.
  template <class Keys>
  void insert(const Exec<Device>& exec, const Keys& keys,
              const detail::RowMajor<Vector<const std::int32_t, Device>>& values) {
    insert_rows(exec, detail::as_coordinates<Device>(exec, keys),
                static_cast<const Vector<const std::int32_t, Device>&>(values));
  }

  /// The value of each key, or `not_found`.
  template <class Keys>
  [[nodiscard]] Vector<std::int32_t, Device> query(const Exec<Device>& exec,
                                                   const Keys& keys) const {
    return query_rows(exec, detail::as_coordinates<Device>(exec, keys));
  }

  /// For lookups inside a kernel. The next insert() invalidates it.
  [[nodiscard]] CoordinateLookup lookup() const { return {index_, values_.data()}; }

  /// The number of distinct keys.
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  void insert_rows(const Exec<Device>& exec, const CoordinateView<Device>& keys,
                   const std::optional<Vector<const std::int32_t, Device>>& values);
  [[nodiscard]] Vector<std::int32_t, Device> query_rows(const Exec<Device>& exec,
                                                        const CoordinateView<Device>& keys) const;

  Matrix<std::int32_t, Device> keys_;
  Vector<std::int32_t, Device> values_;
  Vector<std::uint32_t, Device> slots_;
  detail::HashIndex index_;
  std::int64_t size_ = 0;
};

}  // namespace lacuna
