// With z = (x - mean) * gain, gain = 1 / sqrt(variance + epsilon) and g = upstream * weight,
//
//     the gradient of x = gain * (g - average(g) - z * average(g * z))
//
// where the averages run over the values that share their statistics.

#include <lacuna/coords/row_list.hpp>

#include "core/instantiate.hpp"
#include "ops/norm_layout.hpp"
#include "ops/rectified_norm.hpp"
#include "ops/scatter.hpp"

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
    if (i < std::int64_t{lines.get()} * columns) gains[i] = gain_of(variance[i], epsilon);
  }
};

template <class T>
struct Standardized {
  using Sum = Accumulator<T>;
  NormLayout layout;
  const T* input;
  const Sum* mean;
  const Sum* gain;  ///< or the variance, if `epsilon` is not negative
  Sum epsilon;
  const Sum* weight;
  const Sum* bias;
  bool is_rectified;  ///< a ReLU follows

  /// For one run of channels and one line of the statistics.
  struct Factors {
    Run<Sum> mean;
    Run<Sum> gain;
    Run<Sum> factor;  ///< gain * weight
    Run<Sum> shift;

    [[nodiscard]] LACUNA_INLINE Sum exact_output(Sum x, int lane) const {
      return (x - mean[lane]) * factor[lane] + shift[lane];
    }
    [[nodiscard]] LACUNA_INLINE Sum output(Sum x, int lane) const {
      return static_cast<Sum>(static_cast<T>(exact_output(x, lane)));
    }
  };
  [[nodiscard]] LACUNA_INLINE Factors factors(std::int64_t line, RunPlace at) const {
    Factors own{layout.load(mean, line, at.channel, at.count),
                layout.load(gain, line, at.channel, at.count), weights(at.channel, at.count),
                shifts(at.channel, at.count)};
    if (epsilon >= 0) {
      LACUNA_EACH_LANE(i) own.gain[i] = i < at.count ? gain_of(own.gain[i], epsilon) : 0;
    }
    LACUNA_EACH_LANE(i) own.factor[i] *= own.gain[i];
    return own;
  }
  [[nodiscard]] LACUNA_INLINE Run<Sum> weights(int channel, int count) const {
    return weight != nullptr ? load_run<Sum>(weight + channel, count) : run_of<Sum>(1);
  }
  [[nodiscard]] LACUNA_INLINE Run<Sum> shifts(int channel, int count) const {
    return bias != nullptr ? load_run<Sum>(bias + channel, count) : Run<Sum>{};
  }
  /// The gradient that reaches the norm's own output.
  [[nodiscard]] LACUNA_INLINE Run<Sum> passed(const Factors& own, Run<Sum> upstream,
                                              const Run<Sum>& x) const {
    if (is_rectified) {
      LACUNA_EACH_LANE(i) upstream[i] = own.output(x[i], i) > 0 ? upstream[i] : 0;
    }
    return upstream;
  }
};

/// A thread takes a run of channels down a few rows, and keeps what they share in registers:
/// `pass(line, Stretch)` gets the rows that use one line of the statistics. Each run of channels
/// also goes once to `pass.start(RunPlace)`.
template <class Pass>
struct Strip {
  static constexpr int rows = 8;
  Pass pass;
  int step;  ///< so many strips take their rows in turn, which must then all use one line

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace strip) const {
    const NormLayout& layout = pass.z.layout;
    if (strip.row == 0) pass.start(strip);
    const auto index = static_cast<unsigned>(strip.row);
    const int first = index / step * step * rows + index % step;
    const int end = smaller(first + step * rows, layout.segments.rows.get());
    for (int row = first; row < end;) {
      const int count = step > 1 ? ceil_divide(end - row, step)
                                 : (layout.is_per_row ? 1 : layout.segments.alike(row, end));
      const std::int64_t offset = std::int64_t{row} * layout.channels + strip.channel;
      pass(layout.line_of(row),
           Stretch{{row, strip.channel, strip.count, offset}, count, layout.channels, step});
      row += count * step;
    }
  }
};

template <class Space, class Pass>
void run_pass(const Space& exec, const char* label, const Pass& pass) {
  const NormLayout& layout = pass.z.layout;
  // A GPU's warp then reads adjacent rows at once.
  const bool has_one_line = !layout.is_per_row && layout.segments.count == 1;
  const int step = !runs_on_host<Space> && has_one_line ? 8 : 1;
  const RowCount strips{
      larger(ceil_divide(layout.segments.rows.bound, Strip<Pass>::rows * step), 1) * step};
  for_each_run(exec, label, strips, layout.channels, Strip<Pass>{pass, step});
}

template <class T>
struct Apply {
  using Sum = Accumulator<T>;
  Standardized<T> z;
  const T* residual;
  T* output;
  Sum* kept;

  KOKKOS_FORCEINLINE_FUNCTION void start(RunPlace at) const {
    if (kept == nullptr) return;
    const Run<Sum> weights = z.weights(at.channel, at.count);
    const Run<Sum> shifts = z.shifts(at.channel, at.count);
    store_run(kept + at.channel, at.count, weights);
    store_run(kept + z.layout.channels + at.channel, at.count, shifts);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t line, const Stretch& stretch) const {
    const auto own = z.factors(line, stretch.first);
    const auto rectified = [&](Sum y) { return z.is_rectified && y < 0 ? 0 : y; };
    if (residual == nullptr) {
      return stretch.map<Sum, T>({z.input}, output, [&](const Run<Sum>* runs) {
        Run<Sum> y;
        LACUNA_EACH_LANE(i) y[i] = rectified(own.exact_output(runs[0][i], i));
        return y;
      });
    }
    stretch.map<Sum, T>({z.input, residual}, output, [&](const Run<Sum>* runs) {
      Run<Sum> y;
      LACUNA_EACH_LANE(i) y[i] = rectified(own.output(runs[0][i], i) + runs[1][i]);
      return y;
    });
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
  ResidualGradient<T> residual = {};

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<Moments<Sum>> reduce(std::int64_t segment,
                                                                     const Stretch& stretch) const {
    const Factors shared = is_per_row ? Factors{} : z.factors(segment, stretch.first);
    auto sums = run_of(Moments<Sum>{});
    const auto add = [&](const Factors& own, const Run<Sum>& g, const Run<Sum>& x) {
      LACUNA_EACH_LANE(i) sums[i] += {g[i], g[i] * ((x[i] - own.mean[i]) * own.gain[i])};
    };
    if (!is_per_row && residual.output != nullptr) {
      stretch.map<Sum, T>({upstream, z.input, residual.output}, residual.gradient,
                          [&](const Run<Sum>* runs) {
                            Run<Sum> g;
                            LACUNA_EACH_LANE(i) g[i] = runs[2][i] > 0 ? runs[0][i] : 0;
                            add(shared, g, runs[1]);
                            return g;
                          });
      return sums;
    }
    stretch.read<Sum, T>({upstream, z.input}, [&](RunPlace at, const Run<Sum>* runs) {
      const Factors own = is_per_row ? z.factors(at.row, at) : shared;
      add(own, z.passed(own, runs[0], runs[1]), runs[1]);
    });
    return sums;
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
      const auto run = terms.reduce(0, {at, 1, layout.channels});
      const auto weight = terms.z.weights(at.channel, at.count);
      LACUNA_EACH_LANE(i) total += {run[i].plain * weight[i], run[i].times_z * weight[i]};
    }
    plain[row] = layout.is_centred ? total.plain / static_cast<Sum>(layout.channels) : 0;
    times_z[row] = total.times_z / static_cast<Sum>(layout.channels);
  }

  /// Of the value with this index, for a norm that has statistics for every value.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION Moments<Sum> of_value(std::int64_t i) const {
    const Standardized<T>& z = terms.z;
    const auto g = static_cast<Sum>(terms.upstream[i]);
    return {g, g * ((static_cast<Sum>(z.input[i]) - z.mean[i]) * z.gain[i])};
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t group) const {
    const NormLayout& layout = terms.z.layout;
    if (layout.has_one_column) return of_row(group);
    const std::int64_t first = group * layout.group_channels;
    const std::int64_t end = first + layout.group_channels;
    const std::int64_t line = first / layout.channels;
    if (layout.is_per_row && line >= layout.segments.rows.get()) return;
    Moments<Sum> total;
    for (std::int64_t i = first; i < end; ++i) {
      const Sum weight = terms.z.weight != nullptr ? terms.z.weight[i % layout.channels] : 1;
      const Moments<Sum> own = layout.is_per_row ? of_value(i) : columns[i];
      total += {own.plain * weight, own.times_z * weight};
    }
    const std::int64_t rows = layout.is_per_row ? 1 : larger<std::int64_t>(layout.rows_in(line), 1);
    const Sum count = static_cast<Sum>(rows) * static_cast<Sum>(layout.group_channels);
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

/// Where NormLayout::has_plain_columns(), the launch that ends the sums does the work of both
/// ParameterGradients and Averages.
template <class Sum>
struct FinishMoments {
  Sum* for_weight = nullptr;
  Sum* for_bias = nullptr;
  const Sum* weight = nullptr;
  RowCount rows = {};
  Sum* plain = nullptr;  ///< null if the statistics are fixed
  Sum* times_z = nullptr;

  LACUNA_INLINE void operator()(std::int64_t channel, const Moments<Sum>& total) const {
    if (for_weight == nullptr) return;
    for_weight[channel] = total.times_z;
    for_bias[channel] = total.plain;
    if (plain == nullptr) return;
    const Sum factor = weight != nullptr ? weight[channel] : 1;
    const auto count = static_cast<Sum>(larger(rows.get(), 1));
    plain[channel] = total.plain * factor / count;
    times_z[channel] = total.times_z * factor / count;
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

  static LACUNA_INLINE void start(RunPlace /*at*/) {}

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t line, const Stretch& stretch) const {
    const int channel = stretch.first.channel;
    const int count = stretch.first.count;
    const auto own = z.factors(line, stretch.first);
    if (plain == nullptr) {
      return stretch.map<Sum, T>({upstream}, gradient, [&](const Run<Sum>* runs) {
        Run<Sum> g = runs[0];
        LACUNA_EACH_LANE(i) g[i] *= own.factor[i];
        return g;
      });
    }
    auto shift = z.layout.load(plain, line, channel, count);
    auto tilt = z.layout.load(times_z, line, channel, count);
    LACUNA_EACH_LANE(i) {
      shift[i] *= own.gain[i];
      tilt[i] = tilt[i] * own.gain[i] * own.gain[i];
    }
    stretch.map<Sum, T>({upstream, z.input}, gradient, [&](const Run<Sum>* runs) {
      Run<Sum> g = z.passed(own, runs[0], runs[1]);
      LACUNA_EACH_LANE(i)
      g[i] = g[i] * own.factor[i] - shift[i] - (runs[1][i] - own.mean[i]) * tilt[i];
      return g;
    });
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
                            const PerChannel<T, Device>& weight, const PerChannel<T, Device>& bias,
                            bool is_rectified, Buffer<Accumulator<T>>& gains) {
  using Sum = Accumulator<T>;
  const NormLayout layout = layout_of(exec, operation, x.coords(), x.channels(), norm);
  for (const auto* given : {&statistics.mean, &statistics.variance}) {
    if (given->extent_int(0) != layout.lines() || given->extent_int(1) != layout.columns()) {
      fail(operation, "got statistics of shape (", given->extent(0), ", ", given->extent(1),
           "), expected (", layout.lines(), ", ", layout.columns(), ") for an input of ",
           x.channels(), " channels");
    }
  }
  const auto epsilon = static_cast<Sum>(norm.epsilon);
  // A GPU's threads work the gains out again in less time than a launch would take.
  const bool stores_gains = runs_on_host<Exec<Device>> || layout.is_per_row;
  if (stores_gains) {
    gains = allocate_buffer<Sum, Device>(exec, operation, statistics.mean.size());
    const RowCount lines =
        layout.is_per_row ? layout.segments.rows : RowCount{layout.segments.count};
    for_each_index(
        exec, "lacuna::norm::gains", gains.size,
        Gains<Sum>{lines, layout.columns(), statistics.variance.data(), epsilon, gains.data});
  }
  return {layout,
          x.features().data(),
          statistics.mean.data(),
          stores_gains ? gains.data : statistics.variance.data(),
          stores_gains ? -1 : epsilon,
          per_channel(operation, "weight", weight, x.channels()),
          per_channel(operation, "bias", bias, x.channels()),
          is_rectified};
}

template <class T, class Device>
SparseTensor<T, Device> output_of(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const Norm& norm,
                                  const NormStatistics<Accumulator<T>, Device>& statistics,
                                  const PerChannel<T, Device>& weight,
                                  const PerChannel<T, Device>& bias, const T* residual,
                                  bool is_rectified, Accumulator<T>* kept) {
  constexpr const char* name = "normalize";
  return checked_call<Device>(
      exec, name, {x},
      {{"kind", norm.kind},
       {"epsilon", norm.epsilon},
       {"groups", norm.groups},
       {"fixed statistics", statistics.are_fixed},
       {"relu", is_rectified}},
      [&] {
        Buffer<Accumulator<T>> gains;
        const auto z = standardize<T, Device>(exec, name, x, norm, statistics, weight, bias,
                                              is_rectified, gains);
        const auto y = new_tensor<T>(exec, name, x.coords(), x.channels());
        run_pass(exec, "lacuna::normalize", Apply<T>{z, residual, y.features().data(), kept});
        return y;
      });
}

template <class T, class Device>
NormGradients<T, Device> gradients_of(const Exec<Device>& exec,
                                      const SparseTensor<T, Device>& upstream,
                                      const SparseTensor<T, Device>& x, const Norm& norm,
                                      const NormStatistics<Accumulator<T>, Device>& statistics,
                                      const PerChannel<T, Device>& weight,
                                      const PerChannel<T, Device>& bias, bool is_rectified,
                                      const ResidualGradient<T>& residual) {
  using Sum = Accumulator<T>;
  constexpr const char* name = "norm_gradients";
  return checked_call<Device>(
      exec, name, {upstream, x},
      {{"kind", norm.kind}, {"epsilon", norm.epsilon}, {"groups", norm.groups}}, [&] {
        check_same_shape(name, upstream, x);
        // The parameters' gradients cannot carry a deferred fault.
        const RowCount rows = checked_rows(exec, x.coords());
        const int channels = x.channels();
        Buffer<Sum> gains;
        auto z = standardize<T, Device>(exec, name, x, norm, statistics, weight, bias, is_rectified,
                                        gains);
        NormLayout& layout = z.layout;
        const T* const g = upstream.features().data();
        const Owner sizes = count_samples(exec, x.coords(), layout);
        const auto one_row = row_list<Device>(exec, 1);
        const NormGradients<T, Device> gradients{new_tensor<T>(exec, name, x.coords(), channels),
                                                 new_tensor<Sum>(exec, name, one_row, channels),
                                                 new_tensor<Sum>(exec, name, one_row, channels)};

        const std::int64_t count = statistics.are_fixed ? 0 : statistics.mean.size();
        const std::int64_t pitch = round_up(count, run_length);
        const auto averages = allocate_buffer<Sum, Device>(exec, name, 2 * pitch);
        Sum* const plain = statistics.are_fixed ? nullptr : averages.data;
        Sum* const times_z = averages.data + pitch;
        Sum* const for_weight = gradients.weight.features().data();
        Sum* const for_bias = gradients.bias.features().data();
        FinishMoments<Sum> finish;
        if (layout.has_plain_columns())
          finish = {for_weight, for_bias, z.weight, rows, plain, times_z};

        const auto sum = [&](const auto& terms) {
          return column_sums<Moments<Sum>, Device>(exec, name, layout.segments, channels, terms,
                                                   finish);
        };
        const auto columns = layout.is_per_row ? sum(MomentTerms<T, true>{z, g})
                                               : sum(MomentTerms<T, false>{z, g, residual});
        if (!layout.has_plain_columns()) {
          for_each_index(exec, "lacuna::norm_gradients::parameters", channels,
                         ParameterGradients<Sum>{columns.data, layout.segments.count, channels,
                                                 for_weight, for_bias});
          for_each_index(exec, "lacuna::norm_gradients::averages", count / layout.group_channels,
                         Averages<T>{{z, g}, columns.data, plain, times_z});
        }
        run_pass(exec, "lacuna::norm_gradients::input",
                 InputGradient<T>{z, residual.output != nullptr ? residual.gradient : g, plain,
                                  times_z, gradients.input.features().data()});
        return gradients;
      });
}

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> rectified_norm(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                       const Norm& norm,
                                       const NormStatistics<Accumulator<T>, Device>& statistics,
                                       const PerChannel<T, Device>& weight,
                                       const PerChannel<T, Device>& bias, const T* residual,
                                       Accumulator<T>* kept) {
  return output_of<T, Device>(exec, x, norm, statistics, weight, bias, residual, true, kept);
}

template <class T, class Device>
NormGradients<T, Device> rectified_norm_gradients(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const SparseTensor<T, Device>& x, const Norm& norm,
    const NormStatistics<Accumulator<T>, Device>& statistics, const PerChannel<T, Device>& weight,
    const PerChannel<T, Device>& bias, const ResidualGradient<T>& residual) {
  return gradients_of<T, Device>(exec, upstream, x, norm, statistics, weight, bias,
                                 residual.output == nullptr, residual);
}

#define INSTANTIATE_DETAIL(T, Device)       \
  LACUNA_COMPILE(rectified_norm<T, Device>) \
  LACUNA_COMPILE(rectified_norm_gradients<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> normalize(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const Norm& norm,
                                  const NormStatistics<Accumulator<T>, Device>& statistics,
                                  const PerChannel<T, Device>& weight,
                                  const PerChannel<T, Device>& bias) {
  return detail::output_of<T, Device>(exec, x, norm, statistics, weight, bias, nullptr, false,
                                      nullptr);
}

template <class T, class Device>
NormGradients<T, Device> norm_gradients(const Exec<Device>& exec,
                                        const SparseTensor<T, Device>& upstream,
                                        const SparseTensor<T, Device>& x, const Norm& norm,
                                        const NormStatistics<Accumulator<T>, Device>& statistics,
                                        const PerChannel<T, Device>& weight) {
  return detail::gradients_of<T, Device>(exec, upstream, x, norm, statistics, weight, {}, false,
                                         {});
}

#define INSTANTIATE(T, Device)         \
  LACUNA_COMPILE(normalize<T, Device>) \
  LACUNA_COMPILE(norm_gradients<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
