// Both directions sum two terms down each channel, turn the sums into a few numbers for that
// channel, and apply those to every row. The order of the sums depends only on the shape.

#include "batch_norm.hpp"

#include "channel_passes.hpp"
#include "on_device.hpp"
#include "ops/scatter.hpp"

#include <cmath>

namespace lacuna::python {
namespace {

using detail::for_each_index;
using detail::load_run;
using detail::Run;
using detail::run_length;
using detail::RunPlace;
using detail::Stretch;

constexpr const char* name = "batch_norm";

/// A vector of the module, which has the type of the features or of their sums.
template <class T>
struct PerChannel {
  using Sum = Accumulator<T>;
  void* data;
  bool is_wide;

  [[nodiscard]] LACUNA_INLINE Sum at(std::int64_t channel) const {
    return is_wide ? static_cast<const Sum*>(data)[channel]
                   : static_cast<Sum>(static_cast<const T*>(data)[channel]);
  }
  [[nodiscard]] LACUNA_INLINE Run<Sum> load(RunPlace place) const {
    return is_wide ? load_run<Sum>(static_cast<const Sum*>(data) + place.channel, place.count)
                   : load_run<Sum>(static_cast<const T*>(data) + place.channel, place.count);
  }
  LACUNA_INLINE void blend(std::int64_t channel, double value, double share) const {
    const auto blended = static_cast<Sum>((1 - share) * at(channel) + share * value);
    if (is_wide) static_cast<Sum*>(data)[channel] = blended;
    if (!is_wide) static_cast<T*>(data)[channel] = static_cast<T>(blended);
  }
};

template <class T>
struct Module {
  using Sum = Accumulator<T>;
  PerChannel<T> weight;
  PerChannel<T> bias;
  PerChannel<T> mean;
  PerChannel<T> variance;
  Sum epsilon;

  [[nodiscard]] LACUNA_INLINE Sum gain(Sum of_variance) const {
    return detail::gain_of(of_variance, epsilon);
  }
};

/// For one run of channels.
template <class T>
struct Factors {
  using Sum = Accumulator<T>;
  Run<Sum> mean;
  Run<Sum> factor;  ///< gain * weight
  Run<Sum> shift;

  [[nodiscard]] LACUNA_INLINE Sum output(Sum x, int lane) const {
    return (x - mean[lane]) * factor[lane] + shift[lane];
  }
  /// Whether a ReLU stops the gradient. As in PyTorch, a NaN lets it pass.
  [[nodiscard]] LACUNA_INLINE bool is_cut(Sum x, int lane) const {
    return static_cast<Sum>(static_cast<T>(output(x, lane))) <= 0;
  }
};

/// The lines of `saved`.
template <class T>
struct Saved {
  using Sum = Accumulator<T>;
  Sum* mean = nullptr;
  Sum* gain = nullptr;
  Sum* factor = nullptr;
  Sum* shift = nullptr;

  [[nodiscard]] LACUNA_INLINE Factors<T> load(RunPlace place) const {
    return {load_run<Sum>(mean + place.channel, place.count),
            load_run<Sum>(factor + place.channel, place.count),
            load_run<Sum>(shift + place.channel, place.count)};
  }
};

template <class T>
struct SaveFactors {
  using Sum = Accumulator<T>;
  Module<T> module;
  Saved<T> saved;
  // The rest is for training.
  std::int64_t* batches = nullptr;
  double momentum = 0;

  LACUNA_INLINE void save(std::int64_t channel, Sum mean, Sum variance) const {
    const Sum gain = module.gain(variance);
    saved.mean[channel] = mean;
    saved.gain[channel] = gain;
    saved.factor[channel] = gain * module.weight.at(channel);
    saved.shift[channel] = module.bias.at(channel);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t channel) const {
    save(channel, module.mean.at(channel), module.variance.at(channel));
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t channel,
                                         const detail::Scatter<Sum>& batch) const {
    const auto mean = static_cast<Sum>(batch.mean());
    const double rows = batch.count;
    module.mean.blend(channel, mean, momentum);
    module.variance.blend(channel, batch.squares / (rows - 1), momentum);
    if (channel == 0) ++*batches;
    save(channel, mean, static_cast<Sum>(batch.squares / rows));
  }
};

template <class T>
struct Normalize {
  using Sum = Accumulator<T>;
  Module<T> module;
  Saved<T> saved;  ///< if empty, each thread works out the same values, which saves a launch
  bool is_rectified;
  const T* x;
  T* y;

  [[nodiscard]] LACUNA_INLINE Factors<T> factors(RunPlace place) const {
    if (saved.mean != nullptr) return saved.load(place);
    Factors<T> own{module.mean.load(place), module.weight.load(place), module.bias.load(place)};
    const Run<Sum> variance = module.variance.load(place);
    LACUNA_EACH_LANE(i) own.factor[i] *= module.gain(variance[i]);
    return own;
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Stretch& stretch) const {
    const Factors<T> own = factors(stretch.first);
    const Sum least = is_rectified ? 0 : -static_cast<Sum>(INFINITY);
    stretch.map<Sum, T>({x}, y, [&](const Run<Sum>* runs) {
      Run<Sum> values;
      LACUNA_EACH_LANE(i) {
        const Sum value = own.output(runs[0][i], i);
        values[i] = value < least ? least : value;
      }
      return values;
    });
  }
};

/// With g for the gradient of the norm's own output.
template <class Sum>
struct GradientSums {
  Sum plain = 0;     ///< of g
  Sum weighted = 0;  ///< of g * (x - mean)

  LACUNA_INLINE void operator+=(const GradientSums& other) {
    plain += other.plain;
    weighted += other.weighted;
  }
};

template <class T>
struct GradientTerms {
  using Sum = Accumulator<T>;
  Saved<T> saved;
  bool is_rectified;
  const T* upstream;
  const T* x;

  /// `runs` has the upstream gradient and `x`.
  [[nodiscard]] LACUNA_INLINE Run<Sum> passed(const Factors<T>& own, const Run<Sum>* runs) const {
    Run<Sum> g = runs[0];
    if (is_rectified) {
      LACUNA_EACH_LANE(i) g[i] = own.is_cut(runs[1][i], i) ? 0 : g[i];
    }
    return g;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<GradientSums<Sum>> reduce(
      std::int64_t /*segment*/, const Stretch& stretch) const {
    const Factors<T> own = saved.load(stretch.first);
    Run<Sum> plain = {};
    Run<Sum> weighted = {};
    stretch.read<Sum, T>({upstream, x}, [&](RunPlace, const Run<Sum>* runs) {
      const Run<Sum> g = passed(own, runs);
      LACUNA_EACH_LANE(i) {
        plain[i] += g[i];
        weighted[i] += g[i] * (runs[1][i] - own.mean[i]);
      }
    });
    Run<GradientSums<Sum>> sums;
    LACUNA_EACH_LANE(i) sums[i] = {plain[i], weighted[i]};
    return sums;
  }
};

template <class T>
struct ParameterGradients {
  using Sum = Accumulator<T>;
  Saved<T> saved;
  Sum* weight;
  Sum* bias;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t channel,
                                         const GradientSums<Sum>& sums) const {
    bias[channel] = sums.plain;
    weight[channel] = sums.weighted * saved.gain[channel];
  }
};

/// In training, the gradient of x is `g * factor - offset - (x - mean) * tilt`.
template <class T>
struct InputGradient {
  using Sum = Accumulator<T>;
  GradientTerms<T> terms;
  bool is_training;
  ParameterGradients<T> parameters;
  Sum share;  ///< of one row
  T* gradient;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Stretch& stretch) const {
    const RunPlace first = stretch.first;
    const Factors<T> own = terms.saved.load(first);
    const Run<Sum> gain = load_run<Sum>(terms.saved.gain + first.channel, first.count);
    Run<Sum> offsets = load_run<Sum>(parameters.bias + first.channel, first.count);
    Run<Sum> tilts = load_run<Sum>(parameters.weight + first.channel, first.count);
    LACUNA_EACH_LANE(i) {
      offsets[i] = offsets[i] * share * own.factor[i];
      tilts[i] = tilts[i] * share * own.factor[i] * gain[i];
    }
    stretch.map<Sum, T>({terms.upstream, terms.x}, gradient, [&](const Run<Sum>* runs) {
      Run<Sum> g = terms.passed(own, runs);
      LACUNA_EACH_LANE(i) g[i] *= own.factor[i];
      if (is_training) {
        LACUNA_EACH_LANE(i) g[i] -= offsets[i] + (runs[1][i] - own.mean[i]) * tilts[i];
      }
      return g;
    });
  }
};

Extents extents_of(const Array& x) {
  check_array(name, "features", x, x.element, x.place, 2);
  if (x.shape[0] < 2 || x.shape[0] > 1 << 30 || x.shape[1] > 1 << 30) {
    fail(name, "got ", x.shape[0], " rows of ", x.shape[1], " channels, expected 2 to 2^30 rows");
  }
  return {static_cast<std::int32_t>(x.shape[0]), static_cast<int>(x.shape[1])};
}

template <class T>
Saved<T> lines_of(const Array& saved, Extents extents, Place place) {
  const std::int64_t channels = extents.channels;
  auto* const first = values_in<Accumulator<T>>(name, "statistics", saved, place, 4 * channels);
  return {first, first + channels, first + 2 * channels, first + 3 * channels};
}

template <class T>
Module<T> module_of(const BatchNorm& norm, Extents extents, Place place) {
  using Sum = Accumulator<T>;
  const bool is_wide = norm.weight.element != element_of<T>();
  const auto vector = [&](const char* what, const Array& array) {
    check_values(name, what, array, is_wide ? element_of<Sum>() : element_of<T>(), place,
                 extents.channels);
    return PerChannel<T>{array.data, is_wide};
  };
  return {vector("weights", norm.weight), vector("biases", norm.bias),
          vector("running means", norm.running_mean),
          vector("running variances", norm.running_variance), static_cast<Sum>(norm.epsilon)};
}

template <class T, class Device>
void normalize(const Exec<Device>& exec, const Array& x, const BatchNorm& norm,
               const std::optional<Array>& saved, const Array& y) {
  const Extents extents = extents_of(x);
  const Normalize<T> pass{module_of<T>(norm, extents, x.place),
                          saved ? lines_of<T>(*saved, extents, x.place) : Saved<T>(),
                          norm.is_rectified, static_cast<const T*>(x.data),
                          values_in<T>(name, "outputs", y, x.place, x.size())};
  if (norm.batches) {
    if (!saved) fail(name, "got no room for the statistics of the batch");
    auto* const batches = values_in<std::int64_t>(name, "counts", *norm.batches, x.place, 1);
    return sum_then_pass<detail::Scatter<Accumulator<T>>, Device>(
        exec, "lacuna::batch_norm", extents, detail::ScatterTerms<T>{pass.x},
        SaveFactors<T>{pass.module, pass.saved, batches, norm.momentum}, pass,
        y.data != x.data ? Spare(y) : Spare());
  }
  if (saved) {
    for_each_index(exec, "lacuna::batch_norm::factors", extents.channels,
                   SaveFactors<T>{pass.module, pass.saved});
  }
  for_each_strip(exec, "lacuna::batch_norm", extents, pass);
}

template <class T, class Device>
void differentiate(const Exec<Device>& exec, const Array& upstream, const Array& x,
                   const Array& saved, bool is_training, bool is_rectified,
                   const BatchNormGradients& gradients) {
  using Sum = Accumulator<T>;
  const Extents extents = extents_of(x);
  const Place place = x.place;
  const GradientTerms<T> terms{lines_of<T>(saved, extents, place), is_rectified,
                               values_in<T>(name, "gradients", upstream, place, x.size()),
                               static_cast<const T*>(x.data)};
  T* const input = values_in<T>(name, "gradients", gradients.input, place, x.size());
  const ParameterGradients<T> parameters{
      terms.saved, values_in<Sum>(name, "gradients", gradients.weight, place, extents.channels),
      values_in<Sum>(name, "gradients", gradients.bias, place, extents.channels)};
  const auto share = static_cast<Sum>(1.0 / extents.rows);
  sum_then_pass<GradientSums<Sum>, Device>(
      exec, "lacuna::batch_norm::gradients", extents, terms, parameters,
      InputGradient<T>{terms, is_training, parameters, share, input}, Spare(gradients.input));
}

}  // namespace

void batch_norm(const Array& x, const BatchNorm& norm, const std::optional<Array>& saved,
                const Array& y) {
  with_types_of(name, x, [&](const auto& exec, auto zero) {
    normalize<decltype(zero), LACUNA_DEVICE_OF(exec)>(exec, x, norm, saved, y);
  });
}

void batch_norm_gradients(const Array& upstream, const Array& x, const Array& saved,
                          bool is_training, bool is_rectified,
                          const BatchNormGradients& gradients) {
  with_types_of(name, x, [&](const auto& exec, auto zero) {
    differentiate<decltype(zero), LACUNA_DEVICE_OF(exec)>(exec, upstream, x, saved, is_training,
                                                          is_rectified, gradients);
  });
}

}  // namespace lacuna::python
