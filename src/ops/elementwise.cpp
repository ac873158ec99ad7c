#include <lacuna/ops/elementwise.hpp>

#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/epilogue.hpp"

namespace lacuna {
namespace detail {
namespace {

/// y = activation(a + b) over the active rows, with `b` optional.
template <class To, class From, class Device>
SparseTensor<To, Device> map_values(const Exec<Device>& exec, const char* operation,
                                    const SparseTensor<From, Device>& x, const From* b,
                                    Activation activation) {
  // A GPU thread moves 16 bytes at once; a CPU thread gets enough for its compiler to vectorise.
  constexpr int length = runs_on_host<Exec<Device>> ? 64 : chunk_bytes / sizeof(From);
  using Sum = Accumulator<From>;
  const RowCount rows = state_on(exec, x.coords()).row_count();
  const std::int64_t channels = x.channels();
  const auto features = allocate_matrix<To, Device>(exec, operation, x.capacity(), channels);
  const From* const a = x.features().data();
  To* const y = features.data();
  const bool in_chunks = is_aligned(a, chunk_bytes) && is_aligned(b, chunk_bytes);

  for_each_index(
      exec, "lacuna::elementwise", ceil_divide(rows.bound * channels, length),
      KOKKOS_LAMBDA(std::int64_t piece) {
        const std::int64_t first = piece * length;
        const std::int64_t remaining = rows.get() * channels - first;
        if (!in_chunks || remaining < length) {
          for (std::int64_t i = first; i < first + smaller<std::int64_t>(remaining, length); ++i) {
            Sum value = a[i];
            if (b != nullptr) value += static_cast<Sum>(b[i]);
            apply_activation(activation, &value, 1);
            y[i] = static_cast<To>(value);
          }
          return;
        }
        Sum values[length];
        const auto left = *reinterpret_cast<const Pack<From, length>*>(a + first);
        for (int i = 0; i < length; ++i) values[i] = left.values[i];
        if (b != nullptr) {
          const auto right = *reinterpret_cast<const Pack<From, length>*>(b + first);
          for (int i = 0; i < length; ++i) values[i] += static_cast<Sum>(right.values[i]);
        }
        apply_activation(activation, values, length);
        Pack<To, length> result;
        for (int i = 0; i < length; ++i) result.values[i] = static_cast<To>(values[i]);
        *reinterpret_cast<Pack<To, length>*>(y + first) = result;
      });
  return {x.coords(), features};
}

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> add(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                            const SparseTensor<T, Device>& b) {
  if (!same_coords(a, b)) {
    detail::fail("add", "got tensors on different coordinate sets, expected one shared set");
  }
  if (a.channels() != b.channels()) {
    detail::fail("add", "got ", a.channels(), " and ", b.channels(),
                 " channels, expected equal counts");
  }
  return detail::map_values<T, T>(exec, "add", a, b.features().data(), {});
}

template <class T, class Device>
SparseTensor<T, Device> activate(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Activation& activation) {
  return detail::map_values<T, T>(exec, "activate", x, nullptr, activation);
}

template <class To, class From, class Device>
SparseTensor<To, Device> convert(const Exec<Device>& exec, const SparseTensor<From, Device>& x) {
  return detail::map_values<To, From>(exec, "convert", x, nullptr, {});
}

#define INSTANTIATE_CONVERT(To, From, Device) \
  template SparseTensor<To, Device> convert(const Exec<Device>&, const SparseTensor<From, Device>&);
#define INSTANTIATE(T, Device)                                                                   \
  template SparseTensor<T, Device> add(const Exec<Device>&, const SparseTensor<T, Device>&,      \
                                       const SparseTensor<T, Device>&);                          \
  template SparseTensor<T, Device> activate(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                            const Activation&);                                  \
  INSTANTIATE_CONVERT(double, T, Device)                                                         \
  INSTANTIATE_CONVERT(float, T, Device)                                                          \
  INSTANTIATE_CONVERT(half, T, Device)                                                           \
  INSTANTIATE_CONVERT(bfloat16, T, Device)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
