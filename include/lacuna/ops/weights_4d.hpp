#pragma once

#include <lacuna/ops/convolution_gradients.hpp>

/// The forms of convolution that take the weights of a 4D kernel as a View of rank 6.
namespace lacuna {

/// [output channels, k0, k1, k2, k3, input channels / groups], which is spconv 2's layout. The same
/// values in the same order also make Weights with the extents of Geometry::filter_shape(). Every
/// function that takes Weights accepts those, and convolve_weight_gradient() returns them.
template <class T, class Device = DefaultDevice>
using Weights4D = Kokkos::View<T******, Kokkos::LayoutRight, Device>;

namespace detail {
/// Throws InvalidArgument unless weights with this kernel size fit the geometry.
void check_weights_4d(const Index4& kernel, bool is_contiguous, const Geometry& geometry);

/// The result owns nothing. The ranks of `set` share any error.
template <class T, class Device>
Weights<const T, Device> merge_last_axes(const RowMajorOf<Weights4D<const T, Device>>& weights,
                                         const Geometry& geometry,
                                         const CoordinateSet<Device>& set) {
  collective_call(set.communicator(), [&] {
    check_weights_4d({weights.extent_int(1), weights.extent_int(2), weights.extent_int(3),
                      weights.extent_int(4)},
                     weights.span_is_contiguous(), geometry);
  });
  const Index3 k = geometry.filter_shape();
  return Weights<const T, Device>(weights.data(), weights.extent(0), k[0], k[1], k[2],
                                  weights.extent(5));
}
}  // namespace detail

/// convolve() with Weights4D.
template <class T, class Device, class Weight, class... Properties>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Kokkos::View<Weight******, Properties...>& weights,
                                 const Geometry& geometry,
                                 const ConvOptions<T, Device>& options = {}) {
  return convolve(exec, x, detail::merge_last_axes<T, Device>(weights, geometry, x.coords()),
                  geometry, options);
}

/// The same onto the rows of `target`.
template <class T, class Device, class Weight, class... Properties>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Kokkos::View<Weight******, Properties...>& weights,
                                 const Geometry& geometry, const CoordinateSet<Device>& target,
                                 const ConvOptions<T, Device>& options = {}) {
  return convolve(exec, x, detail::merge_last_axes<T, Device>(weights, geometry, x.coords()),
                  geometry, target, options);
}

/// convolve_into() with Weights4D.
template <class T, class Device, class Weight, class... Properties>
void convolve_into(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const Kokkos::View<Weight******, Properties...>& weights,
                   const Geometry& geometry, const SparseTensor<T, Device>& y,
                   const ConvOptions<T, Device>& options = {}) {
  convolve_into(exec, x, detail::merge_last_axes<T, Device>(weights, geometry, x.coords()),
                geometry, y, options);
}

/// convolve_input_gradient() with Weights4D.
template <class T, class Device, class Weight, class... Properties>
SparseTensor<T, Device> convolve_input_gradient(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const Kokkos::View<Weight******, Properties...>& weights, const Geometry& geometry,
    const CoordinateSet<Device>& input, const ConvSettings& settings = {}) {
  return convolve_input_gradient(exec, upstream,
                                 detail::merge_last_axes<T, Device>(weights, geometry, input),
                                 geometry, input, settings);
}

}  // namespace lacuna
