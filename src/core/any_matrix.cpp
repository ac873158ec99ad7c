#include <lacuna/core/detail/any_matrix.hpp>

#include "core/allocate.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class T, class Device>
Matrix<T, Device> copy_row_major(const Exec<Device>& exec, const AnyMatrix<T, Device>& source) {
  const auto copy = allocate_matrix<T, Device>(exec, "copy", source.rows, source.columns);
  T* const values = copy.data();
  const AnyMatrix<T, Device> from = source;
  for_each_index(
      exec, "lacuna::copy_row_major", from.rows * from.columns, KOKKOS_LAMBDA(std::int64_t i) {
        values[i] =
            from.data[i / from.columns * from.row_stride + i % from.columns * from.column_stride];
      });
  return copy;
}

#define INSTANTIATE(T, Device) \
  template Matrix<T, Device> copy_row_major(const Exec<Device>&, const AnyMatrix<T, Device>&);
#define INSTANTIATE_INDICES(Device) INSTANTIATE(std::int32_t, Device)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_DEVICE(INSTANTIATE_INDICES)

}  // namespace lacuna::detail
