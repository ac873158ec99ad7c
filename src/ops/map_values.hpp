#pragma once

#include "core/runs.hpp"
#include "ops/support.hpp"

namespace lacuna::detail {

template <class To, class From, int arity, class Function>
struct MapValues {
  RowCount rows;
  std::int64_t channels;
  const From* inputs[3];
  To* output;
  Function function;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t run) const {
    using Sum = Accumulator<From>;
    const std::int64_t first = run * run_length;
    const auto count = smaller<std::int64_t>(rows.get() * channels - first, +run_length);
    if (count <= 0) return;
    const auto load = [&](int input) {
      return input < arity ? load_run<Sum>(inputs[input] + first, static_cast<int>(count))
                           : Run<Sum>{};
    };
    Run<Sum> a = load(0);
    const Run<Sum> b = load(1);
    const Run<Sum> c = load(2);
    LACUNA_EACH_LANE(i) a[i] = function(a[i], b[i], c[i]);
    store_run(output + first, static_cast<int>(count), a);
  }
};

/// Writes `function(a, b, c)` for each active value of `y`, given one to three inputs like it.
template <class To, class Device, class Function, class From, class... More>
SparseTensor<To, Device> map_values(const Exec<Device>& exec, const SparseTensor<To, Device>& y,
                                    const Function& function, const SparseTensor<From, Device>& a,
                                    const More&... more) {
  const RowCount rows = row_count(exec, y.coords());
  const std::int64_t channels = y.channels();
  for_each_index(exec, "lacuna::elementwise", ceil_divide(rows.bound * channels, run_length),
                 MapValues<To, From, 1 + sizeof...(More), Function>{
                     rows,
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
