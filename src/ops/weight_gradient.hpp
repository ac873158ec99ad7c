#pragma once

#include <lacuna/ops/convolution_gradients.hpp>

#include "core/buffer.hpp"
#include "distributed/postponed_work.hpp"

#include <cstddef>
#include <optional>

namespace lacuna::detail {

/// This rank's part of convolve_weight_gradient(), or with reproducible sums all of it, into memory
/// of the caller's. Tests and benchmarks may force a tile, as an index into gradient_tiles_of().
template <class T, class Device>
void write_weight_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                           const SparseTensor<T, Device>& upstream, const Geometry& geometry,
                           const ConvSettings& settings, Accumulator<T>* gradient,
                           std::optional<std::size_t> tile);

/// The same, but on distributed sets it only sends the ghosts, and returns the rest of the work.
/// Given an owner of the three arrays, it may run on the thread's SideStream.
template <class T, class Device>
PostponedWork::Work start_weight_gradient(const Exec<Device>& exec,
                                          const SparseTensor<T, Device>& x,
                                          const SparseTensor<T, Device>& upstream,
                                          const Geometry& geometry, const ConvSettings& settings,
                                          Accumulator<T>* gradient, std::optional<std::size_t> tile,
                                          const Owner& arrays = {});

/// This rank's part of total() with `Total::channel_sums`, which is the gradient of a bias.
template <class T, class Device>
SparseTensor<Accumulator<T>, Device> own_channel_sums(const Exec<Device>& exec,
                                                      const SparseTensor<T, Device>& x);

template <class T, class Device>
ConvOptions<T, Device> options_from(const ConvSettings& settings) {
  ConvOptions<T, Device> options;
  options.groups = settings.groups;
  options.allow_tf32 = settings.allow_tf32;
  options.algorithm = settings.algorithm;
  options.kernel = settings.kernel;
  options.report = settings.report;
  return options;
}

}  // namespace lacuna::detail
