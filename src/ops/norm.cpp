// With z = (x - mean) * gain, gain = 1 / sqrt(variance + epsilon) and g = upstream * weight,
//
//     the gradient of x = gain * (g - average(g) - z * average(g * z))
//
// where the averages run over the values that share their statistics.

#include <lacuna/coords/row_list.hpp>

#include "core/instantiate.hpp"
#include "ops/norm_layout.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Sum>
struct Gains {
  RowCount lines;
  int columns;
  const Sum* variance;
  Sum epsilon;
  Sum* gains;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    if (i < std::int64_t{lines.get()} * columns) gains[i] = 1 / std::sqrt(variance[i] + epsilon);
  }
};

template <class T>
struct Standardized {
  using Sum = Accumulator<T>;
  NormLayout layout;
  const T* input;
  const Sum* mean;
  const Sum* gain;
  const Sum* weight;

  /// For one run of channels and one line of the statistics.
  struct Factors {
    Run<Sum> mean;
    Run<Sum> gain;
  };
  [[nodiscard]] LACUNA_INLINE Factors factors(std::int64_t line, int channel, int count) const {
    return {layout.load(mean, line, channel, count), layout.load(gain, line, channel, count)};
  }
  [[nodiscard]] LACUNA_INLINE Run<Sum> weights(int channel, int count) const {
    return weight != nullptr ? load_run<Sum>(weight + channel, count) : run_of<Sum>(1);
  }
  [[nodiscard]] LACUNA_INLINE Run<Sum> deviations(const Run<Sum>& centre, RunPlace at) const {
    auto values = load_run<Sum>(input + at.offset, at.count);
    LACUNA_EACH_LANE(i) values[i] -= centre[i];
    return values;
  }
};

/// A thread takes a run of channels down a few rows, and keeps what they share in registers:
/// `pass.start(line, channel, count)` makes that, and `pass.apply(shared, RunPlace)` uses it.
template <class Pass>
struct Strip {
  static constexpr int rows = 8;
  Pass pass;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace strip) const {
    const NormLayout& layout = pass.z.layout;
    const auto end = smaller<std::int64_t>((strip.row + 1) * rows, layout.segments.rows.get());
    for (std::int64_t row = strip.row * rows; row < end;) {
      const std::int64_t line = layout.line_of(row);
      const auto shared = pass.start(line, strip.channel, strip.count);
      do {
        pass.apply(shared,
                   {row, strip.channel, strip.count, row * layout.channels + strip.channel});
      } while (++row < end && layout.line_of(row) == line);
    }
  }
};

template <class Space, class Pass>
void run_pass(const Space& exec, const char* label, const Pass& pass) {
  const RowCount strips{ceil_divide(pass.z.layout.segments.rows.bound, Strip<Pass>::rows)};
  for_each_run(exec, label, strips, pass.z.layout.channels, Strip<Pass>{pass});
}

template <class T>
struct Apply {
  using Sum = Accumulator<T>;
  Standardized<T> z;
  const Sum* bias;
  T* output;

  struct Shared {
    Run<Sum> mean;
    Run<Sum> factor;
    Run<Sum> shift;
  };
  [[nodiscard]] LACUNA_INLINE Shared start(std::int64_t line, int channel, int count) const {
    const auto own = z.factors(line, channel, count);
    Shared shared{own.mean, z.weights(channel, count),
                  bias != nullptr ? load_run<Sum>(bias + channel, count) : Run<Sum>{}};
    LACUNA_EACH_LANE(i) shared.factor[i] *= own.gain[i];
    return shared;
  }
  LACUNA_INLINE void apply(const Shared& shared, RunPlace at) const {
    auto values = z.deviations(shared.mean, at);
    LACUNA_EACH_LANE(i) values[i] = values[i] * shared.factor[i] + shared.shift[i];
    store_run(output + at.offset, at.count, values);
  }
};

template <class Sum>
struct Moments {
  Sum plain = 0;    ///< of upstream
  Sum times_z = 0;  ///< of upstream * z

  LACUNA_INLINE void operator+=(const Moments& other) {
    plain += other.plain;
    times_z += other.times_z;
  }
};

template <class T, bool is_per_row>
struct MomentTerms {
  using Sum = Accumulator<T>;
  using Factors = typename Standardized<T>::Factors;
  Standardized<T> z;
  const T* upstream;

  [[nodiscard]] LACUNA_INLINE Factors start(std::int64_t segment, int channel, int count) const {
    return is_per_row ? Factors{} : z.factors(segment, channel, count);
  }
  LACUNA_INLINE void add(const Factors& shared, RunPlace at, Run<Moments<Sum>>& sums) const {
    const Factors own = is_per_row ? z.factors(at.row, at.channel, at.count) : shared;
    const auto g = load_run<Sum>(upstream + at.offset, at.count);
    const auto values = z.deviations(own.mean, at);
    LACUNA_EACH_LANE(i) sums[i] += {g[i], g[i] * (values[i] * own.gain[i])};
  }
};

/// Writes average(g) and average(g * z), laid out like the statistics.
template <class T>
struct Averages {
  using Sum = Accumulator<T>;
  MomentTerms<T, true> terms;
  const Moments<Sum>* columns;
  Sum* plain;
  Sum* times_z;

  KOKKOS_INLINE_FUNCTION void of_row(std::int64_t row) const {
    const NormLayout& layout = terms.z.layout;
    if (row >= layout.segments.rows.get()) return;
    Moments<Sum> total;
    for (int channel = 0; channel < layout.channels; channel += run_length) {
      const RunPlace at{row, channel, smaller(+run_length, layout.channels - channel),
                        row * layout.channels + channel};
      Run<Moments<Sum>> run = run_of(Moments<Sum>{});
      terms.add({}, at, run);
      const auto weight = terms.z.weights(at.channel, at.count);
      LACUNA_EACH_LANE(i) total += {run[i].plain * weight[i], run[i].times_z * weight[i]};
    }
    plain[row] = layout.is_centred ? total.plain / static_cast<Sum>(layout.channels) : 0;
    times_z[row] = total.times_z / static_cast<Sum>(layout.channels);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t group) const {
    const NormLayout& layout = terms.z.layout;
    if (layout.is_per_row) return of_row(group);
    const std::int64_t first = group * layout.group_channels;
    const std::int64_t end = first + layout.group_channels;
    Moments<Sum> total;
    for (std::int64_t i = first; i < end; ++i) {
      const Sum weight = terms.z.weight != nullptr ? terms.z.weight[i % layout.channels] : 1;
      total += {columns[i].plain * weight, columns[i].times_z * weight};
    }
    const Sum count =
        static_cast<Sum>(larger<std::int64_t>(layout.rows_in(first / layout.channels), 1)) *
        static_cast<Sum>(layout.group_channels);
    for (std::int64_t i = first; i < end; ++i) {
      plain[i] = total.plain / count;
      times_z[i] = total.times_z / count;
    }
  }
};

template <class Sum>
struct ParameterGradients {
  const Moments<Sum>* columns;
  std::int64_t segments;
  std::int64_t channels;
  Sum* weight;
  Sum* bias;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t c) const {
    Moments<Sum> total;
    for (std::int64_t s = 0; s < segments; ++s) total += columns[s * channels + c];
    weight[c] = total.times_z;
    bias[c] = total.plain;
  }
};

template <class T>
struct InputGradient {
  using Sum = Accumulator<T>;
  Standardized<T> z;
  const T* upstream;
  const Sum* plain;  ///< null if the statistics are fixed
  const Sum* times_z;
  T* gradient;

  /// The gradient is upstream * factor - shift - (x - mean) * tilt.
  struct Shared {
    Run<Sum> mean;
    Run<Sum> factor;
    Run<Sum> shift;
    Run<Sum> tilt;
  };
  [[nodiscard]] LACUNA_INLINE Shared start(std::int64_t line, int channel, int count) const {
    const auto own = z.factors(line, channel, count);
    Shared shared{own.mean, z.weights(channel, count), {}, {}};
    if (plain != nullptr) {
      shared.shift = z.layout.load(plain, line, channel, count);
      shared.tilt = z.layout.load(times_z, line, channel, count);
    }
    LACUNA_EACH_LANE(i) {
      shared.factor[i] *= own.gain[i];
      shared.shift[i] *= own.gain[i];
      shared.tilt[i] = shared.tilt[i] * own.gain[i] * own.gain[i];
    }
    return shared;
  }
  LACUNA_INLINE void apply(const Shared& shared, RunPlace at) const {
    auto g = load_run<Sum>(upstream + at.offset, at.count);
    const auto x = plain != nullptr ? z.deviations(shared.mean, at) : Run<Sum>{};
    LACUNA_EACH_LANE(i) g[i] = g[i] * shared.factor[i] - shared.shift[i] - x[i] * shared.tilt[i];
    store_run(gradient + at.offset, at.count, g);
  }
};

template <class View>
auto per_channel(const char* operation, const char* what, const View& values, int channels) {
  if (values.size() != 0 && values.size() != static_cast<std::size_t>(channels)) {
    fail(operation, "got a ", what, " of ", values.size(), " channels, expected ", channels);
  }
  return values.size() != 0 ? values.data() : nullptr;
}

/// `gains` receives the memory that the result reads.
template <class T, class Device>
Standardized<T> standardize(const Exec<Device>& exec, const char* operation,
                            const SparseTensor<T, Device>& x, const Norm& norm,
                            const NormStatistics<Accumulator<T>, Device>& statistics,
                            const PerChannel<T, Device>& weight, Buffer<Accumulator<T>>& gains) {
  using Sum = Accumulator<T>;
  const NormLayout layout = layout_of(exec, operation, x.coords(), x.channels(), norm);
  for (const auto* given : {&statistics.mean, &statistics.variance}) {
    if (given->extent_int(0) != layout.lines() || given->extent_int(1) != layout.columns()) {
      fail(operation, "got statistics of shape (", given->extent(0), ", ", given->extent(1),
           "), expected (", layout.lines(), ", ", layout.columns(), ") for an input of ",
           x.channels(), " channels");
    }
  }
  gains = allocate_buffer<Sum, Device>(exec, operation, statistics.mean.size());
  const RowCount lines = layout.is_per_row ? layout.segments.rows : RowCount{layout.segments.count};
  for_each_index(exec, "lacuna::norm::gains", gains.size,
                 Gains<Sum>{lines, layout.columns(), statistics.variance.data(),
                            static_cast<Sum>(norm.epsilon), gains.data});
  return {layout, x.features().data(), statistics.mean.data(), gains.data,
          per_channel(operation, "weight", weight, x.channels())};
}

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> normalize(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const Norm& norm,
                                  const NormStatistics<Accumulator<T>, Device>& statistics,
                                  const PerChannel<T, Device>& weight,
                                  const PerChannel<T, Device>& bias) {
  using namespace detail;
  constexpr const char* name = "normalize";
  return together(x, [&] {
    Buffer<Accumulator<T>> gains;
    const auto z = standardize<T, Device>(exec, name, x, norm, statistics, weight, gains);
    const auto y = new_tensor<T>(exec, name, x.coords(), x.channels());
    run_pass(exec, "lacuna::normalize",
             Apply<T>{z, per_channel(name, "bias", bias, x.channels()), y.features().data()});
    return y;
  });
}

template <class T, class Device>
NormGradients<T, Device> norm_gradients(const Exec<Device>& exec,
                                        const SparseTensor<T, Device>& upstream,
                                        const SparseTensor<T, Device>& x, const Norm& norm,
                                        const NormStatistics<Accumulator<T>, Device>& statistics,
                                        const PerChannel<T, Device>& weight) {
  using namespace detail;
  using Sum = Accumulator<T>;
  constexpr const char* name = "norm_gradients";
  return together(x, [&] {
    check_same_shape(name, upstream, x);
    static_cast<void>(x.rows(exec));  // the parameters' gradients cannot carry a deferred fault
    const int channels = x.channels();
    Buffer<Sum> gains;
    auto z = standardize<T, Device>(exec, name, x, norm, statistics, weight, gains);
    NormLayout& layout = z.layout;
    const T* const g = upstream.features().data();
    const Owner sizes = count_samples(exec, x.coords(), layout);
    const auto one_row = row_list<Device>(exec, 1);
    const NormGradients<T, Device> gradients{new_tensor<T>(exec, name, x.coords(), channels),
                                             new_tensor<Sum>(exec, name, one_row, channels),
                                             new_tensor<Sum>(exec, name, one_row, channels)};

    const auto sum = [&](const auto& terms) {
      return column_sums<Moments<Sum>, Device>(exec, name, layout.segments, channels, terms);
    };
    const auto columns =
        layout.is_per_row ? sum(MomentTerms<T, true>{z, g}) : sum(MomentTerms<T, false>{z, g});
    for_each_index(exec, "lacuna::norm_gradients::parameters", channels,
                   ParameterGradients<Sum>{columns.data, layout.segments.count, channels,
                                           gradients.weight.features().data(),
                                           gradients.bias.features().data()});
    Buffer<Sum> plain;
    Buffer<Sum> times_z;
    if (!statistics.are_fixed) {
      plain = allocate_buffer<Sum, Device>(exec, name, gains.size);
      times_z = allocate_buffer<Sum, Device>(exec, name, gains.size);
      for_each_index(exec, "lacuna::norm_gradients::averages", gains.size / layout.group_channels,
                     Averages<T>{{z, g}, columns.data, plain.data, times_z.data});
    }
    run_pass(exec, "lacuna::norm_gradients::input",
             InputGradient<T>{z, g, plain.data, times_z.data, gradients.input.features().data()});
    return gradients;
  });
}

#define INSTANTIATE(T, Device)         \
  LACUNA_COMPILE(normalize<T, Device>) \
  LACUNA_COMPILE(norm_gradients<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
