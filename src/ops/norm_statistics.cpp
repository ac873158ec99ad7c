// Variances are summed about the mean, in a second pass. One pass would lose a small variance
// beside a large mean.

#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "ops/norm_layout.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "norm_statistics";

template <class T>
struct SquaredDeviations {
  using Sum = Accumulator<T>;
  const T* input;
  const Sum* mean;
  std::int64_t channels;

  [[nodiscard]] LACUNA_INLINE Run<Sum> start(std::int64_t segment, int channel, int count) const {
    return load_run<Sum>(mean + segment * channels + channel, count);
  }
  LACUNA_INLINE void add(const Run<Sum>& centre, RunPlace at, Run<Sum>& sums) const {
    const auto values = load_run<Sum>(input + at.offset, at.count);
    LACUNA_EACH_LANE(i) sums[i] += (values[i] - centre[i]) * (values[i] - centre[i]);
  }
};

/// Gives each channel the mean over its group. Both are [segment][channel].
template <class Sum>
struct GroupMeans {
  NormLayout layout;
  const Sum* sums;
  Sum* means;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t group) const {
    const std::int64_t first = group * layout.group_channels;
    double total = 0;
    for (int c = 0; c < layout.group_channels; ++c) total += sums[first + c];
    const double rows = larger<std::int64_t>(layout.rows_in(first / layout.channels), 1);
    for (int c = 0; c < layout.group_channels; ++c) {
      means[first + c] = static_cast<Sum>(total / (rows * layout.group_channels));
    }
  }
};

template <class T>
struct RowStatistics {
  using Sum = Accumulator<T>;
  NormLayout layout;
  const T* input;
  Sum* mean;
  Sum* variance;

  template <bool squares>
  LACUNA_INLINE Sum average(const T* row, Sum centre) const {
    Run<Sum> sums = {};
    for (int channel = 0; channel < layout.channels; channel += run_length) {
      const int count = smaller(+run_length, layout.channels - channel);
      const auto values = load_run<Sum>(row + channel, count);
      LACUNA_EACH_LANE(i) {
        const Sum deviation = i < count ? values[i] - centre : 0;
        sums[i] += squares ? deviation * deviation : deviation;
      }
    }
    Sum total = 0;
    LACUNA_EACH_LANE(i) total += sums[i];
    return total / static_cast<Sum>(layout.channels);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    if (row >= layout.segments.rows.get()) return;
    const T* const values = input + row * layout.channels;
    mean[row] = layout.is_centred ? average<false>(values, 0) : 0;
    variance[row] = average<true>(values, mean[row]);
  }
};

template <class Real>
struct UpdateRunning {
  NormLayout layout;
  const Real* mean;
  const Real* variance;
  double momentum;
  Real* running_mean;
  Real* running_variance;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t c) const {
    double means = 0;
    double variances = 0;
    int samples = 0;
    for (std::int64_t s = 0; s < layout.segments.count; ++s) {
      const double rows = layout.rows_in(s);
      if (rows < 2) continue;
      means += mean[s * layout.channels + c];
      variances += variance[s * layout.channels + c] * rows / (rows - 1);
      ++samples;
    }
    if (samples == 0 || !std::isfinite(means + variances)) return;
    const double kept = 1 - momentum;
    running_mean[c] = static_cast<Real>(kept * running_mean[c] + momentum * means / samples);
    running_variance[c] =
        static_cast<Real>(kept * running_variance[c] + momentum * variances / samples);
  }
};

}  // namespace
}  // namespace detail

template <class T, class Device>
NormStatistics<Accumulator<T>, Device> norm_statistics(const Exec<Device>& exec,
                                                       const SparseTensor<T, Device>& x,
                                                       const Norm& norm) {
  using namespace detail;
  using Sum = Accumulator<T>;
  return together(x, [&] {
    NormLayout layout = layout_of(exec, name, x.coords(), x.channels(), norm);
    const auto mean = allocate_matrix<Sum, Device>(exec, name, layout.lines(), layout.columns());
    const auto variance =
        allocate_matrix<Sum, Device>(exec, name, layout.lines(), layout.columns());
    const T* const input = x.features().data();
    if (layout.is_per_row) {
      for_each_index(exec, "lacuna::norm::row_statistics", layout.segments.rows.bound,
                     RowStatistics<T>{layout, input, mean.data(), variance.data()});
      return NormStatistics<Sum, Device>{mean, variance, false};
    }
    const Owner sizes = count_samples(exec, x.coords(), layout);
    const auto average = [&](const Buffer<Sum>& sums, Sum* means) {
      for_each_index(exec, "lacuna::norm::means", sums.size / layout.group_channels,
                     GroupMeans<Sum>{layout, sums.data, means});
    };
    average(sum_columns<T, Device>(exec, name, layout.segments, x.channels(), input, nullptr),
            mean.data());
    average(column_sums<Sum, Device>(exec, name, layout.segments, x.channels(),
                                     SquaredDeviations<T>{input, mean.data(), x.channels()}),
            variance.data());
    return NormStatistics<Sum, Device>{mean, variance, false};
  });
}

template <class Real, class Device>
void update_running_statistics(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                               const NormStatistics<Real, Device>& statistics, double momentum,
                               const NormStatistics<Real, Device>& running) {
  using namespace detail;
  together(coords, [&] {
    constexpr const char* operation = "update_running_statistics";
    if (!(momentum >= 0 && momentum <= 1))
      fail(operation, "got momentum ", momentum, ", expected 0 to 1");
    const std::size_t channels = statistics.mean.extent(1);
    const bool is_batch = statistics.mean.extent(0) == 1;
    NormLayout layout = layout_of(exec, operation, coords, static_cast<int>(channels),
                                  is_batch ? Norm::batch() : Norm::instance());
    if (statistics.mean.size() != layout.lines() * channels ||
        statistics.variance.size() != statistics.mean.size() || running.mean.size() != channels ||
        running.variance.size() != channels) {
      fail(operation, "expected the statistics of a batch or instance norm on this set, and ",
           channels, " running values of each kind");
    }
    const Owner sizes = count_samples(exec, coords, layout);
    for_each_index(exec, "lacuna::norm::running", channels,
                   UpdateRunning<Real>{layout, statistics.mean.data(), statistics.variance.data(),
                                       momentum, running.mean.data(), running.variance.data()});
  });
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(norm_statistics<T, Device>)
#define INSTANTIATE_UPDATE(Real, Device) LACUNA_COMPILE(update_running_statistics<Real, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_UPDATE)

}  // namespace lacuna
