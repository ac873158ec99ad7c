#pragma once

#include <lacuna/core/error.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>

namespace lacuna {

/// `rows_per_sample` distinct cells for each sample, scattered over a domain with no unbounded
/// axis and under 2^62 cells, with features uniform in [-1, 1]. A seed gives the same tensor on
/// every backend, and on any number of ranks, which take even shares of its rows.
template <class T, class Device = DefaultDevice>
SparseTensor<T, Device> random_tensor(const Exec<Device>& exec, std::int32_t rows_per_sample,
                                      std::int32_t channels, const SetOptions& options,
                                      std::uint64_t seed);

namespace detail {
template <class T, class Device>
void fill_uniform(const Exec<Device>& exec, T* values, std::int64_t count, double bound,
                  std::uint64_t seed);
}  // namespace detail

/// Fills a contiguous View, such as weights, uniformly in [-bound, bound]. A value depends only on
/// the seed and on its place in memory.
template <class Space, class View>
void fill_random(const Space& exec, const View& view, std::uint64_t seed, double bound = 1) {
  static_assert(Kokkos::SpaceAccessibility<Space, typename View::memory_space>::accessible,
                "lacuna: the View is in memory that this device cannot reach");
  if (!view.span_is_contiguous()) {
    throw InvalidArgument("lacuna::fill_random: got a View with gaps, expected a contiguous one");
  }
  detail::fill_uniform<typename View::value_type, detail::DeviceOf<Space>>(
      exec, view.data(), static_cast<std::int64_t>(view.size()), bound, seed);
}

}  // namespace lacuna
