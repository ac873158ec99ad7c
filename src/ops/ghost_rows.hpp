#pragma once

#include "distributed/route.hpp"

/// For kernels that read or write a rank's own rows and its ghosts in one launch. A null route
/// stands for a set that is not distributed.
namespace lacuna::detail {

/// Two row-major matrices, numbered as one.
template <class T>
struct GhostedRows {
  T* own;
  T* ghosts;
  std::int32_t first_ghost;
  std::int64_t channels;

  [[nodiscard]] LACUNA_INLINE T* at(std::int64_t row) const {
    return row < first_ghost ? own + row * channels : ghosts + (row - first_ghost) * channels;
  }
};

/// The ghosts that go with some own rows.
template <class T, class Device>
class Ghosts {
 public:
  /// They start uninitialised.
  Ghosts(const Exec<Device>& exec, const char* operation, const Route* route, T* own,
         std::int64_t channels)
      : operation_(operation), route_(route), rows_{own, nullptr, 0x7fffffff, channels} {
    if (route == nullptr) return;
    storage_ = allocate_buffer<T, Device>(exec, operation, route->ghost_rows * channels);
    rows_.ghosts = storage_.data;
    rows_.first_ghost = route->own_rows;
  }

  [[nodiscard]] const GhostedRows<T>& rows() const { return rows_; }

  /// Gives each the values of its owner's row.
  void fetch(const Exec<Device>& exec) const {
    if (route_ == nullptr) return;
    Exchange<Device>::to_ghosts(exec, operation_, *route_, rows_.own, rows_.ghosts,
                                rows_.channels * sizeof(T))
        .finish(exec);
  }

  /// The adjoint of fetch().
  void add_to_owners(const Exec<Device>& exec) const {
    if (route_ == nullptr) return;
    const auto returned =
        allocate_buffer<T, Device>(exec, operation_, route_->sent_rows.size * rows_.channels);
    Exchange<Device>::from_ghosts(exec, operation_, *route_, rows_.ghosts, returned.data,
                                  rows_.channels * sizeof(T))
        .finish(exec);
    add_returned<T, Device>(exec, *route_, returned.data, rows_.own, rows_.channels);
  }

 private:
  const char* operation_;
  const Route* route_;
  GhostedRows<T> rows_;
  Buffer<T> storage_;
};

}  // namespace lacuna::detail
