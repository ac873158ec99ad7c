#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/ops/structured.hpp>

#include "coords/neighbor_table.hpp"
#include "core/instantiate.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/make_panels.hpp"
#include "matrix/structured_checks.hpp"
#include "ops/filter_bank.hpp"
#include "ops/limits.hpp"
#include "ops/run_convolution.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Per group.
template <class T, class Device>
std::int32_t inputs_of(const char* operation, const PackedMatrix<T, Device>& weights,
                       const Geometry& geometry) {
  check_packed(operation, weights);
  if (weights.columns % geometry.taps() != 0) {
    fail(operation, "got packed weights of ", weights.columns, " columns, expected ",
         geometry.taps(), " taps times the input channels");
  }
  check_channels(operation, weights.rows);
  check_channels(operation, weights.columns / geometry.taps());
  return static_cast<std::int32_t>(weights.columns / geometry.taps());
}

template <class T, class Device>
void convolve_on_sparse_cores(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const PackedFilters& filters, const Geometry& geometry,
                              const SparseTensor<T, Device>& y,
                              const ConvOptions<T, Device>& options,
                              std::optional<std::size_t> tile) {
  const Buffer<char> panels = make_panels<Device>(exec, filters);
  convolve_with_bank(
      exec, x,
      {panels.data, panels.size, filters.outputs, geometry.filter_shape(), filters.inputs, true},
      geometry, y, options, tile);
}

}  // namespace

template <class T, class Device>
void convolve_packed(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                     const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                     const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                     std::optional<std::size_t> tile) {
  constexpr ScalarType scalar = scalar_type_of<T>;
  const std::int32_t inputs = inputs_of("convolve", weights, geometry);
  const auto outputs = static_cast<std::int32_t>(weights.rows);
  const PrunedShape shape{scalar,  options.groups,  inputs,
                          outputs, geometry.taps(), rows_of_all_ranks(exec, y.coords())};
  if (takes_sparse_cores<Device>(exec, shape, options.kernel)) {
    return convolve_on_sparse_cores(
        exec, x, {packed_rows(weights), scalar, outputs, geometry.taps(), inputs}, geometry, y,
        options, tile);
  }
  const Matrix<T, Device> dense = unpack(exec, weights);
  const auto bytes = static_cast<std::int64_t>(dense.size() * sizeof(T));
  convolve_with_bank(exec, x, {dense.data(), bytes, outputs, geometry.filter_shape(), inputs},
                     geometry, y, options, tile);
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(convolve_packed<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                                 const CoordinateSet<Device>& target,
                                 const ConvOptions<T, Device>& options) {
  return detail::together(x.coords(), target, [&] {
    const auto y = detail::new_tensor<T>(exec, "convolve", target, weights.rows);
    detail::convolve_packed(exec, x, weights, geometry, y, options, std::nullopt);
    return y;
  });
}

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                                 const ConvOptions<T, Device>& options) {
  return convolve(exec, x, weights, geometry, output_coords(exec, x.coords(), geometry), options);
}

template <class T, class Device>
SparseTensor<T, Device> convolve_input_gradient(const Exec<Device>& exec,
                                                const SparseTensor<T, Device>& upstream,
                                                const StructuredMatrix<T, Device>& weights,
                                                const Geometry& geometry,
                                                const CoordinateSet<Device>& input,
                                                const ConvSettings& settings) {
  using namespace detail;
  constexpr const char* name = "convolve_input_gradient";
  return together(upstream.coords(), input, [&] {
    constexpr ScalarType scalar = scalar_type_of<T>;
    const std::int32_t inputs = inputs_of(name, weights.packed, geometry);
    const auto outputs = static_cast<std::int32_t>(weights.packed.rows);
    const PrunedShape shape{scalar, settings.groups, outputs,
                            inputs, geometry.taps(), rows_of_all_ranks(exec, input)};
    if (!takes_sparse_cores<Device>(exec, shape, settings.kernel)) {
      const Matrix<T, Device> dense = unpack(exec, weights.packed);
      const Index3 k = geometry.filter_shape();
      return convolve_input_gradient(
          exec, upstream, Weights<const T, Device>(dense.data(), outputs, k[0], k[1], k[2], inputs),
          geometry, input, settings);
    }
    const PackedMatrix<T, Device>& transposed = weights.transposed;
    check_packed(name, transposed);
    if (transposed.rows != weights.packed.columns || transposed.columns != outputs) {
      fail(name, "got a packed transpose of ", transposed.rows, " x ", transposed.columns,
           ", expected ", weights.packed.columns, " x ", outputs);
    }
    // A mirrored map serves both ways, with the taps reversed.
    const bool is_mirrored = is_own_mirror(input, geometry, upstream.coords());
    const auto gradient = new_tensor<T>(exec, name, input, inputs);
    convolve_on_sparse_cores(
        exec, upstream,
        {packed_rows(transposed), scalar, inputs, geometry.taps(), outputs, true, is_mirrored},
        is_mirrored ? geometry : geometry.inverse(), gradient, options_from<T, Device>(settings),
        std::nullopt);
    return gradient;
  });
}

#define ON(T, Device) const Exec<Device>&, const SparseTensor<T, Device>&
#define INSTANTIATE(T, Device)                                                               \
  template SparseTensor<T, Device> convolve(ON(T, Device), const PackedMatrix<T, Device>&,   \
                                            const Geometry&, const CoordinateSet<Device>&,   \
                                            const ConvOptions<T, Device>&);                  \
  template SparseTensor<T, Device> convolve(ON(T, Device), const PackedMatrix<T, Device>&,   \
                                            const Geometry&, const ConvOptions<T, Device>&); \
  template SparseTensor<T, Device> convolve_input_gradient(                                  \
      ON(T, Device), const StructuredMatrix<T, Device>&, const Geometry&,                    \
      const CoordinateSet<Device>&, const ConvSettings&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
