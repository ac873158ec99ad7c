#pragma once

#include <lacuna/lacuna.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

/// Moving small test data between std::vector and the default device.
namespace lacuna::test {

using Instance = Exec<DefaultDevice>;
using Cell = std::array<std::int32_t, 4>;
using Cells = std::vector<Cell>;
using Values = std::vector<double>;
constexpr bool on_cpu = std::is_same_v<DefaultDevice, HostDevice>;

/// For a case that cannot fail on a CPU. Prints what CTest takes as a skip.
inline bool skips_on_cpu(const char* reason) {
  if (on_cpu) std::printf("SKIPPED: %s\n", reason);
  return on_cpu;
}

/// The points (x, 0, 0) of sample 0.
inline Cells on_x(const std::vector<std::int32_t>& xs) {
  Cells cells;
  for (const std::int32_t x : xs) cells.push_back({0, x, 0, 0});
  return cells;
}

template <class View, class Value, class... Extents>
View upload(const std::vector<Value>& values, Extents... extents) {
  View view(Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("test")),
            static_cast<std::size_t>(extents)...);
  const auto host = Kokkos::create_mirror_view(view);
  for (std::size_t i = 0; i < view.size(); ++i) {
    host.data()[i] = static_cast<typename View::value_type>(values.at(i));
  }
  Kokkos::deep_copy(view, host);
  return view;
}

template <class Value = double, class View>
std::vector<Value> download(const View& view) {
  using Stored = typename View::non_const_value_type;
  Kokkos::fence();
  const auto host = Kokkos::create_mirror_view_and_copy(
      Kokkos::HostSpace(),
      Kokkos::View<const Stored*, typename View::memory_space>(view.data(), view.size()));
  return {host.data(), host.data() + host.size()};
}

inline Matrix<std::int32_t> upload_cells(const Cells& cells) {
  std::vector<std::int32_t> flat;
  for (const Cell& cell : cells) flat.insert(flat.end(), cell.begin(), cell.end());
  return upload<Matrix<std::int32_t>>(flat, cells.size(), 4);
}

inline CoordinateSet<> make_set(const Cells& cells, const SetOptions& options = {}) {
  return {Instance(), upload_cells(cells), options};
}

/// The active rows.
inline Cells cells_of(const CoordinateSet<>& set) {
  Cells cells(set.rows(Instance()));
  const auto flat = download<std::int32_t>(set.coordinates());
  for (std::size_t i = 0; i < 4 * cells.size(); ++i) cells[i / 4][i % 4] = flat[i];
  return cells;
}

/// The active rows.
template <class T>
Values values_of(const SparseTensor<T>& x) {
  Values values = download(x.features());
  values.resize(static_cast<std::size_t>(x.rows(Instance())) * x.channels());
  return values;
}

template <class T = float>
SparseTensor<T> make_tensor(const Cells& cells, const Values& values,
                            const SetOptions& options = {}, int channels = 1) {
  return {make_set(cells, options), upload<Matrix<T>>(values, cells.size(), channels)};
}

template <class T = float>
Weights<T> unit_weights(Index3 kernel, int outputs = 1, int inputs = 1) {
  Weights<T> weights("weights", outputs, kernel[0], kernel[1], kernel[2], inputs);
  Kokkos::deep_copy(weights, T(1));
  return weights;
}

}  // namespace lacuna::test
