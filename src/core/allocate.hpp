#pragma once

#include <lacuna/core/device.hpp>

#include "core/execution.hpp"
#include "core/pool.hpp"

#include <cstdint>
#include <memory>
#include <utility>

namespace lacuna::detail {

template <class View>
class ViewBlock final : public Pool::Block {
 public:
  explicit ViewBlock(View view) : view_(std::move(view)) {}
  [[nodiscard]] bool is_idle() const override { return view_.use_count() == 1; }
  [[nodiscard]] const void* data() const override { return view_.data(); }
  [[nodiscard]] const View& view() const { return view_; }

 private:
  View view_;
};

template <class Extent>
constexpr auto whole(Extent /*extent*/) {
  return Kokkos::ALL;
}

/// An uninitialised row-major View from the pool. `purpose` names the operation if memory runs out.
template <class View, class... Extents>
View allocate(const typename View::execution_space& exec, const char* purpose, std::int64_t rows,
              Extents... inner) {
  std::array<std::int64_t, 4> extents = {1, 1, 1, 1};
  [[maybe_unused]] int axis = 0;
  ((extents[axis++] = inner), ...);

  View result;
  const auto create = [&](std::size_t block_rows) {
    const auto properties =
        Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, std::string("lacuna::pool"));
    const View view(properties, block_rows, static_cast<std::size_t>(inner)...);
    if (std::is_same_v<typename View::memory_space, Kokkos::HostSpace>) {
      prefer_huge_pages(view.data(), view.size() * sizeof(typename View::value_type));
    }
    return std::make_unique<ViewBlock<View>>(view);
  };
  const auto claim = [&](Pool::Block& block) {
    result = Kokkos::subview(static_cast<ViewBlock<View>&>(block).view(),
                             std::pair<std::size_t, std::size_t>(0, rows), whole(inner)...);
  };
  const Pool::Shape shape(typeid(View), extents, queue_key(exec));
  pool<typename View::device_type>().acquire(
      {purpose, shape, rows, sizeof(typename View::value_type), std::ref(create), std::ref(claim)});
  return result;
}

template <class T, class Device>
Vector<T, Device> allocate_vector(const Exec<Device>& exec, const char* purpose,
                                  std::int64_t count) {
  return allocate<Vector<T, Device>>(exec, purpose, count);
}

template <class T, class Device>
Matrix<T, Device> allocate_matrix(const Exec<Device>& exec, const char* purpose, std::int64_t rows,
                                  std::int64_t columns) {
  return allocate<Matrix<T, Device>>(exec, purpose, rows, columns);
}

}  // namespace lacuna::detail
