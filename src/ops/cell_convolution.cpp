// The sum of upstream * convolution(input, weights) is linear in each of its three factors, so the
// three kernels here are also one another's gradients. No weight is used twice, which leaves them
// bound by memory: each is a plain loop over the taps of a stored table.

#include <lacuna/ops/cell_convolution.hpp>
#include <lacuna/ops/pad.hpp>

#include "coords/neighbor_table.hpp"
#include "coords/sharding/halo.hpp"
#include "graph/define.hpp"
#include "ops/ghost_rows.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "convolve_per_cell";

/// A row of weights is [group][output][tap][input].
struct CellFilter {
  int groups;
  int outputs;  ///< per group
  int taps;
  int inputs;  ///< per group

  [[nodiscard]] LACUNA_INLINE std::int64_t size() const {
    return std::int64_t{groups} * outputs * taps * inputs;
  }
};

/// Calls `body(filter, slot, group, channel)` for `width` channels in each group of each slot. A
/// CPU thread takes a whole slot.
template <bool on_host, class Body>
struct EachChannel {
  Body body;
  CellFilter filter;
  int width;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t i) const {
    const int channels = filter.groups * width;
    const auto slot = static_cast<std::int32_t>(on_host ? i : i / channels);
    if (slot >= body.neighbors.rows.get()) return;
    if constexpr (on_host) {
      // A scalar field gets code of its own, with no loops over channels.
      if (filter.size() == filter.taps) return body(CellFilter{1, 1, filter.taps, 1}, slot, 0, 0);
      for (int group = 0; group < filter.groups; ++group) {
        for (int channel = 0; channel < width; ++channel) body(filter, slot, group, channel);
      }
    } else {
      const auto channel = static_cast<int>(i % channels);
      body(filter, slot, channel / width, channel % width);
    }
  }
};

template <class Space, class Body>
void for_each_channel(const Space& exec, const char* label, const CellFilter& filter, int width,
                      const Body& body) {
  const std::int64_t threads = runs_on_host<Space> ? 1 : filter.groups * width;
  for_each_index(exec, label, body.neighbors.rows.bound * threads,
                 EachChannel<runs_on_host<Space>, Body>{body, filter, width});
}

template <class T>
struct SumOutput {
  using Sum = Accumulator<T>;
  Neighbors neighbors;
  GhostedRows<T> input;
  const T* weights;
  T* output;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(CellFilter filter, std::int32_t slot, int group,
                                              int channel) const {
    const std::int64_t row = neighbors.output_row(slot);
    const std::int64_t place = (row * filter.groups + group) * filter.outputs + channel;
    const T* own = weights + place * filter.taps * filter.inputs;
    Sum sum = 0;
    for (int tap = 0; tap < filter.taps; ++tap, own += filter.inputs) {
      const std::int32_t source = neighbors.table[tap * neighbors.pitch + slot];
      if (source == not_found) continue;
      const T* const x = input.at(source) + group * filter.inputs;
      for (int i = 0; i < filter.inputs; ++i)
        sum += static_cast<Sum>(own[i]) * static_cast<Sum>(x[i]);
    }
    output[place] = static_cast<T>(sum);
  }
};

template <class T>
struct SumInputGradient {
  using Sum = Accumulator<T>;
  Neighbors neighbors;  ///< from the output onto the input
  bool flips_taps;
  const T* upstream;
  const T* weights;
  GhostedRows<T> gradient;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(CellFilter filter, std::int32_t slot, int group,
                                              int channel) const {
    Sum sum = 0;
    for (int tap = 0; tap < filter.taps; ++tap) {
      const int column = flips_taps ? filter.taps - 1 - tap : tap;
      const std::int64_t reader = neighbors.table[column * neighbors.pitch + slot];
      if (reader == not_found) continue;
      const std::int64_t first = (reader * filter.groups + group) * filter.outputs;
      for (std::int64_t place = first; place < first + filter.outputs; ++place) {
        sum += static_cast<Sum>(weights[(place * filter.taps + tap) * filter.inputs + channel]) *
               static_cast<Sum>(upstream[place]);
      }
    }
    gradient.at(neighbors.output_row(slot))[group * filter.inputs + channel] = static_cast<T>(sum);
  }
};

template <class T>
struct WriteWeightGradient {
  using Sum = Accumulator<T>;
  Neighbors neighbors;
  GhostedRows<T> input;
  const T* upstream;
  T* gradient;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(CellFilter filter, std::int32_t slot, int group,
                                              int channel) const {
    const std::int64_t row = neighbors.output_row(slot);
    const std::int64_t place = (row * filter.groups + group) * filter.outputs + channel;
    const auto factor = static_cast<Sum>(upstream[place]);
    T* own = gradient + place * filter.taps * filter.inputs;
    for (int tap = 0; tap < filter.taps; ++tap, own += filter.inputs) {
      const std::int32_t source = neighbors.table[tap * neighbors.pitch + slot];
      const T* const x = source != not_found ? input.at(source) + group * filter.inputs : nullptr;
      for (int i = 0; i < filter.inputs; ++i)
        own[i] = static_cast<T>(x != nullptr ? factor * static_cast<Sum>(x[i]) : Sum{0});
    }
  }
};

/// The rows that a target reads: the input's own, and then any ghosts.
template <class Device>
struct Sources {
  CoordinateSet<Device> set;
  std::shared_ptr<const Route> route = nullptr;

  Sources(const Exec<Device>& exec, const CoordinateSet<Device>& input, const Geometry& geometry,
          const CoordinateSet<Device>& target)
      : set(input) {
    if (!needs_halo(input, geometry, target)) return;
    const auto halo = cached_halo(exec, name, input, geometry, target);
    route = halo->route;
    if (halo->ghosts) set = extend(exec, input, *halo);
  }
};

template <class Device>
Neighbors stored_neighbors(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const Geometry& geometry, const CoordinateSet<Device>& output) {
  return cached_table(exec, input, geometry, output)
      ->neighbors(row_count(exec, output), geometry.taps());
}

/// The two gradients, recorded.
template <class T, class Device>
struct CellLayer {
  using Tensor = Variable<T, Device>;

  Geometry geometry;
  CellFilter filter;

  [[nodiscard]] Tensor output(const Exec<Device>& exec, const Tensor& x,
                              const Tensor& weights) const {
    return convolve_per_cell(exec, x, weights, geometry, {filter.groups});
  }

  [[nodiscard]] Tensor input_gradient(const Exec<Device>& exec, const Tensor& y,
                                      const Tensor& weights,
                                      const CoordinateSet<Device>& input) const {
    const auto x = checked_call<Device>(exec, name, {y.tensor(), weights.tensor(), input}, {}, [&] {
      const Sources<Device> sources(exec, input, geometry, y.coords());
      const auto sums = new_tensor<T>(exec, name, input, filter.groups * filter.inputs);
      const Ghosts<T, Device> rows(exec, name, sources.route.get(), sums.features().data(),
                                   sums.channels());
      // A mirrored map serves both ways, with the taps reversed.
      const bool is_mirrored = is_own_mirror(sources.set, geometry, y.coords());
      const Neighbors readers = stored_neighbors(
          exec, y.coords(), is_mirrored ? geometry : geometry.inverse(), sources.set);
      for_each_channel(exec, "lacuna::convolve_per_cell::input_gradient", filter, filter.inputs,
                       SumInputGradient<T>{readers, is_mirrored, y.features().data(),
                                           weights.features().data(), rows.rows()});
      rows.add_to_owners(exec);
      return sums;
    });
    const auto rule = [layer = *this, y, weights] LACUNA_RULE(Tensor) {
      if (gradients.wants(0)) gradients.set(0, layer.output(later, upstream, weights));
      if (gradients.wants(1)) gradients.set(1, layer.weight_gradient(later, upstream, y));
    };
    return record_new(exec, name, x, {y, weights}, rule, Derivatives::higher);
  }

  [[nodiscard]] Tensor weight_gradient(const Exec<Device>& exec, const Tensor& x,
                                       const Tensor& y) const {
    const auto weights = checked_call<Device>(exec, name, {x.tensor(), y.tensor()}, {}, [&] {
      const Sources<Device> sources(exec, x.coords(), geometry, y.coords());
      const auto products = new_tensor<T>(exec, name, y.coords(), filter.size());
      const Ghosts<T, Device> rows(exec, name, sources.route.get(), x.features().data(),
                                   x.channels());
      rows.fetch(exec);
      for_each_channel(
          exec, "lacuna::convolve_per_cell::weight_gradient", filter, filter.outputs,
          WriteWeightGradient<T>{stored_neighbors(exec, sources.set, geometry, y.coords()),
                                 rows.rows(), y.features().data(), products.features().data()});
      return products;
    });
    const auto rule = [layer = *this, x, y] LACUNA_RULE(Tensor) {
      if (gradients.wants(0))
        gradients.set(0, layer.input_gradient(later, y, upstream, x.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.output(later, x, upstream));
    };
    return record_new(exec, name, weights, {x, y}, rule, Derivatives::higher);
  }
};

}  // namespace

struct CellConvolveOp {
  static constexpr OpInfo info = {"CellConvolve", "convolve_per_cell"};
  Geometry geometry = Geometry::submanifold(1);
  std::int32_t groups = 1;

  void fields(Fields& field) {
    field(geometry);
    field("groups", groups);
  }

  /// Empty unless the channels of the input and of the weights fit each other.
  [[nodiscard]] std::optional<CellFilter> filter_for(std::int64_t inputs,
                                                     std::int64_t weights) const {
    if (groups < 1 || inputs % groups != 0 || weights % (inputs * geometry.taps()) != 0) return {};
    return CellFilter{groups, static_cast<int>(weights / inputs / geometry.taps()), geometry.taps(),
                      static_cast<int>(inputs / groups)};
  }

  [[nodiscard]] Form infer(const Forms& inputs) const {
    if (inputs[0].channels == 0 || inputs[1].channels == 0) return Form::tensor(inputs[1].set, 0);
    const auto filter = filter_for(inputs[0].channels, inputs[1].channels);
    if (!filter) {
      misfit("has weights of ", inputs[1].channels, " channels, which do not fit ",
             inputs[0].channels, " input channels, ", geometry.taps(), " taps and ", groups,
             " groups");
    }
    return Form::tensor(inputs[1].set, std::int64_t{groups} * filter->outputs);
  }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const SparseTensor<T, Device>& weights) const {
    if (groups < 1 || x.channels() % groups != 0) {
      fail(name, "got ", groups, " groups, expected a divisor of the ", x.channels(),
           " input channels");
    }
    const auto filter = filter_for(x.channels(), weights.channels());
    if (!filter) {
      fail(name, "got weights of ", weights.channels(), " channels, expected a multiple of ",
           std::int64_t{x.channels()} * geometry.taps(), ": each row is [output channels, ",
           geometry.taps(), " taps, ", x.channels() / groups, " input channels]");
    }
    const CoordinateSet<Device>& target = weights.coords();
    check_target(name, x.coords(), geometry, target);
    hand_over_checks(exec, x.coords(), target);
    const Sources<Device> sources(exec, x.coords(), geometry, target);
    const auto y = new_tensor<T>(exec, name, target, groups * filter->outputs);
    const Ghosts<T, Device> rows(exec, name, sources.route.get(), x.features().data(),
                                 x.channels());
    rows.fetch(exec);
    for_each_channel(exec, "lacuna::convolve_per_cell", *filter, filter->outputs,
                     SumOutput<T>{stored_neighbors(exec, sources.set, geometry, target),
                                  rows.rows(), weights.features().data(), y.features().data()});
    return y;
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x,
                           const Variable<T, Device>& weights) const {
    using Tensor = Variable<T, Device>;
    const CellLayer<T, Device> layer{geometry,
                                     filter_for(x.channels(), weights.channels()).value()};
    return [layer, x, weights] LACUNA_RULE(Tensor) {
      if (gradients.wants(0))
        gradients.set(0, layer.input_gradient(later, upstream, weights, x.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.weight_gradient(later, x, upstream));
    };
  }
};

LACUNA_DEFINE_OP(CellConvolveOp)

}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> convolve_per_cell(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                    const Tensor<T, Device>& weights, const Geometry& geometry,
                                    const CellConvOptions& options) {
  using namespace detail;
  const CallName call(name);
  return together(x.coords(), weights.coords(), [&] {
    return apply<T, Device>(
        exec, CellConvolveOp{geometry, options.groups},
        pad(exec, x, geometry, weights.coords(), options.walls, options.background), weights);
  });
}

#define INSTANTIATE(T, Device)                               \
  LACUNA_COMPILE(convolve_per_cell<SparseTensor, T, Device>) \
  LACUNA_COMPILE(convolve_per_cell<Variable, T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
