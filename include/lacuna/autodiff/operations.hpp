#pragma once

#include <lacuna/autodiff/variable.hpp>
#include <lacuna/ops/cross_entropy.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/norm.hpp>
#include <lacuna/ops/remap.hpp>
#include <lacuna/ops/sums.hpp>

#include <optional>
#include <vector>

/// The operations of `ops/` on Variables; their contracts stand there. Pooling, joins, selection,
/// voxelisation and losses are written once over these, and take either kind of tensor. All
/// have second derivatives.
namespace lacuna {

/// Parameters and totals are kept in the type of sums, whatever `T` the features have.
template <class T, class Device = DefaultDevice>
using Wide = detail::NonDeduced<Variable<Accumulator<T>, Device>>;

template <class T, class Device>
Variable<T, Device> activate(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Activation& activation);

template <class To, class From, class Device>
Variable<To, Device> convert(const Exec<Device>& exec, const Variable<From, Device>& x);

template <class T, class Device>
Variable<T, Device> scale(const Exec<Device>& exec, const Variable<T, Device>& x, double factor,
                          double offset = 0);

template <class T, class Device>
Variable<T, Device> combine(const Exec<Device>& exec, const Variable<T, Device>& a,
                            const Variable<T, Device>& b, Binary operation);

template <class T, class Device>
Variable<T, Device> dropout(const Exec<Device>& exec, const Variable<T, Device>& x,
                            double probability, std::uint64_t seed);

template <class T, class Device>
Variable<T, Device> channel_range(const Exec<Device>& exec, const Variable<T, Device>& x,
                                  std::int32_t first, std::int32_t count);

template <class T, class Device>
Variable<T, Device> stack_channels(const Exec<Device>& exec,
                                   const std::vector<Variable<T, Device>>& parts);

template <class T, class Device>
Variable<T, Device> remap(const Exec<Device>& exec, const Variable<T, Device>& x,
                          const RowMap<Device>& map, double background = 0);

template <class T, class Device>
Variable<T, Device> with_coords(const Exec<Device>& exec, const Variable<T, Device>& x,
                                const CoordinateSet<Device>& coords);

template <class T, class Device>
Wide<T, Device> total(const Exec<Device>& exec, const Variable<T, Device>& x,
                      Total kind = Total::sum);

template <class T, class Device>
Wide<T, Device> dot(const Exec<Device>& exec, const Variable<T, Device>& a,
                    const Variable<T, Device>& b, Total kind = Total::sum);

template <class T, class Device>
Variable<T, Device> spread(const Exec<Device>& exec, const Wide<T, Device>& values,
                           const CoordinateSet<Device>& coords, std::int32_t channels,
                           Total kind = Total::sum);

template <class T, class Device>
Variable<T, Device> scale_by(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& factors, Total kind = Total::sum);

template <class T, class Device>
Variable<T, Device> remap_max(const Exec<Device>& exec, const Variable<T, Device>& x,
                              const RowMap<Device>& map,
                              std::optional<double> initial = std::nullopt);

/// `weight` and `bias` have one row. Without `statistics` they are those of `x`.
template <class T, class Device>
Variable<T, Device> normalize(
    const Exec<Device>& exec, const Variable<T, Device>& x, const Norm& norm,
    const std::optional<Wide<T, Device>>& weight = std::nullopt,
    const std::optional<Wide<T, Device>>& bias = std::nullopt,
    const detail::NonDeduced<std::optional<NormStatistics<Accumulator<T>, Device>>>& statistics =
        std::nullopt);

template <class T, class Device>
Wide<T, Device> cross_entropy(const Exec<Device>& exec, const Variable<T, Device>& logits,
                              const Labels<Device>& labels,
                              const PerChannel<T, Device>& class_weights = {},
                              std::int32_t ignored = -1);

template <class T, class Device>
double item(const Exec<Device>& exec, const Variable<T, Device>& x) {
  return item(exec, x.tensor());
}

}  // namespace lacuna
