#include "core/copy_rows.hpp"

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"

#include <cstring>

namespace lacuna::detail {
namespace {

/// A CPU thread copies a row, and a GPU thread one unit of it.
template <class Unit, bool takes_whole_rows>
struct CopyRows {
  ListedRows<const void> from;
  ListedRows<void> to;
  std::int64_t units;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = takes_whole_rows ? i : i / units;
    const Unit* const source =
        static_cast<const Unit*>(from.data) + (from.list != nullptr ? from.list[row] : row) * units;
    Unit* const destination =
        static_cast<Unit*>(to.data) + (to.list != nullptr ? to.list[row] : row) * units;
    if constexpr (takes_whole_rows) {
      std::memcpy(destination, source, units * sizeof(Unit));
    } else {
      destination[i - row * units] = source[i - row * units];
    }
  }
};

template <class Unit, class Space>
void copy_in_units(const Space& exec, ListedRows<const void> from, ListedRows<void> to,
                   std::int64_t rows, std::int64_t row_bytes) {
  const std::int64_t units = row_bytes / sizeof(Unit);
  for_each_index(exec, "lacuna::copy_rows", rows * (runs_on_host<Space> ? 1 : units),
                 CopyRows<Unit, runs_on_host<Space>>{from, to, units});
}

}  // namespace

template <class Device>
void copy_rows(const Exec<Device>& exec, ListedRows<const void> from, ListedRows<void> to,
               std::int64_t rows, std::int64_t row_bytes) {
  if (row_bytes % 16 == 0 && is_aligned(from.data, 16) && is_aligned(to.data, 16)) {
    copy_in_units<Pack<std::uint32_t, 4>>(exec, from, to, rows, row_bytes);
  } else if (row_bytes % 2 == 0) {
    copy_in_units<std::uint16_t>(exec, from, to, rows, row_bytes);
  } else {
    copy_in_units<std::uint8_t>(exec, from, to, rows, row_bytes);
  }
}

template <class T, class Device>
void add_rows(const Exec<Device>& exec, const T* from, T* to, const std::int32_t* list,
              std::int64_t rows, std::int64_t channels) {
  for_each_index(
      exec, "lacuna::add_rows", rows * channels, KOKKOS_LAMBDA(std::int64_t i) {
        T& sum = to[list != nullptr ? list[i / channels] * channels + i % channels : i];
        sum =
            static_cast<T>(static_cast<Accumulator<T>>(sum) + static_cast<Accumulator<T>>(from[i]));
      });
}

#define INSTANTIATE(Device) LACUNA_COMPILE(copy_rows<Device>)
#define INSTANTIATE_ADD(T, Device) LACUNA_COMPILE(add_rows<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_ADD)

}  // namespace lacuna::detail
