#pragma once

#include "core/runs.hpp"
#include "ops/support.hpp"

namespace lacuna::detail {

template <class To, class From, int arity, bool on_host, class Function>
struct MapValues {
  using Sum = Accumulator<From>;
  /// A CPU's compiler vectorises comparisons only in a long, plain loop.
  static constexpr std::int64_t piece_size = on_host ? 1024 : run_length;

  RowCount rows;
  std::int64_t channels;
  const From* inputs[3];
  To* output;
  Function function;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t piece) const {
    const std::int64_t first = piece * piece_size;
    const auto count = smaller(rows.get() * channels - first, +piece_size);
    if constexpr (on_host) {
      const MapValues own = *this;  // which no store can alias
      for (std::int64_t i = first; i < first + count; ++i) {
        const auto at = [&](int input) {
          return static_cast<Sum>(own.inputs[input < arity ? input : 0][i]);
        };
        own.output[i] = static_cast<To>(own.function(at(0), at(1), at(2)));
      }
    } else if (count > 0) {
      map_run(first, static_cast<int>(count));
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void map_run(std::int64_t first, int count) const {
    const auto load = [&](int input) {
      return input < arity ? load_run<Sum>(inputs[input] + first, count) : Run<Sum>{};
    };
    Run<Sum> a = load(0);
    const Run<Sum> b = load(1);
    const Run<Sum> c = load(2);
    LACUNA_EACH_LANE(i) a[i] = function(a[i], b[i], c[i]);
    store_run(output + first, count, a);
  }
};

/// Writes `function(a, b, c)` for each active value of `y`, given one to three inputs like it.
template <class To, class Device, class Function, class From, class... More>
SparseTensor<To, Device> map_values(const Exec<Device>& exec, const SparseTensor<To, Device>& y,
                                    const Function& function, const SparseTensor<From, Device>& a,
                                    const More&... more) {
  const RowCount rows = row_count(exec, y.coords());
  const std::int64_t channels = y.channels();
  using Map = MapValues<To, From, 1 + sizeof...(More), runs_on_host<Exec<Device>>, Function>;
  for_each_index(exec, "lacuna::elementwise", ceil_divide(rows.bound * channels, Map::piece_size),
                 Map{rows,
                     channels,
                     {a.features().data(), more.features().data()...},
                     y.features().data(),
                     function});
  return y;
}

template <class T, class Device>
SparseTensor<T, Device> tensor_like(const Exec<Device>& exec, const char* operation,
                                    const SparseTensor<T, Device>& x) {
  return new_tensor<T>(exec, operation, x.coords(), x.channels());
}

}  // namespace lacuna::detail
