#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/all_reduce.hpp"
#include "ops/norm_layout.hpp"
#include "ops/rectified_norm.hpp"
#include "ops/scatter.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "norm_statistics";
constexpr const char* update_name = "update_running_statistics";

/// Of a group's values on one rank, or on several.
struct Moments {
  double count = 0;
  double mean = 0;
  double deviations = 0;  ///< their sum, which is what rounding took from the mean
  double squares = 0;     ///< of the deviations

  /// The same values, seen from another centre.
  [[nodiscard]] Moments about(double centre) const {
    const double gap = mean - centre;
    return {count, centre, deviations + count * gap,
            squares + gap * (2 * deviations + count * gap)};
  }
};

void merge_moments(char* own, const char* theirs, std::int64_t groups, bool are_lower) {
  const auto* const firsts = reinterpret_cast<const Moments*>(are_lower ? theirs : own);
  const auto* const seconds = reinterpret_cast<const Moments*>(are_lower ? own : theirs);
  std::transform(firsts, firsts + groups, seconds, reinterpret_cast<Moments*>(own),
                 [](Moments a, Moments b) {
                   if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
                   const double count = a.count + b.count;
                   const double mean = a.mean + (a.deviations + b.about(a.mean).deviations) / count;
                   a = a.about(mean);
                   b = b.about(mean);
                   return Moments{count, mean, a.deviations + b.deviations, a.squares + b.squares};
                 });
}

/// Gives each channel the statistics of its group. All arrays are [segment][channel].
template <class Sum>
struct GroupStatistics {
  NormLayout layout;
  const Scatter<Sum>* columns;
  Sum* mean;
  Sum* variance;
  /// On several ranks, one launch writes these, and another reads them once they are merged.
  Moments* of_groups = nullptr;
  bool are_merged = false;

  [[nodiscard]] LACUNA_INLINE Moments measure(std::int64_t first, std::int64_t end) const {
    Moments own;
    for (std::int64_t i = first; i < end; ++i) {
      own.count += columns[i].count;
      own.mean += columns[i].count * columns[i].mean();
    }
    own.mean /= larger(own.count, 1.0);
    for (std::int64_t i = first; i < end; ++i) {
      const double gap = (columns[i].centre - own.mean) + columns[i].offset;
      own.deviations += columns[i].count * gap;
      own.squares += columns[i].squares + columns[i].count * gap * gap;
    }
    return own;
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t group) const {
    const std::int64_t first = group * layout.group_channels;
    const std::int64_t end = first + layout.group_channels;
    const Moments all = are_merged ? of_groups[group] : measure(first, end);
    if (of_groups != nullptr) of_groups[group] = all;
    for (std::int64_t i = first; i < end; ++i) {
      mean[i] = static_cast<Sum>(all.mean);
      variance[i] = static_cast<Sum>(all.squares / larger(all.count, 1.0));
    }
  }
};

template <class Sum, class Device>
void finish_groups(const Exec<Device>& exec, GroupStatistics<Sum> statistics) {
  const NormLayout& layout = statistics.layout;
  const std::int64_t groups = layout.lines() * (layout.channels / layout.group_channels);
  const auto run = [&] { for_each_index(exec, "lacuna::norm::statistics", groups, statistics); };
  if (layout.segments.ranks == nullptr) return run();
  const Buffer<char> pinned = allocate_pinned(exec, name, groups * sizeof(Moments));
  statistics.of_groups = reinterpret_cast<Moments*>(pinned.data);
  run();
  wait_for(exec);
  merge_over_ranks(*layout.segments.ranks, name, pinned.data, groups, sizeof(Moments), -2,
                   merge_moments);
  statistics.are_merged = true;
  run();
}

/// For reproducible sums: what each block adds to a group's count and total, and once those are
/// known, to the squares about its mean.
template <class Sum>
struct BlockTerms {
  std::int64_t groups;
  int group_channels;
  const Scatter<Sum>* blocks;
  double* terms;
  const double* totals = nullptr;

  [[nodiscard]] LACUNA_INLINE double count(std::int64_t group) const {
    return larger(totals[2 * group], 1.0);
  }
  [[nodiscard]] LACUNA_INLINE double mean(std::int64_t group) const {
    return totals[2 * group + 1] / count(group);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    double values = 0;
    double sum = 0;
    for (int c = 0; c < group_channels; ++c) {
      const Scatter<Sum>& own = blocks[i * group_channels + c];
      if (own.count == 0) continue;
      values += own.count;
      if (totals == nullptr) {
        sum += own.count * own.mean();
      } else {
        const double gap = (own.centre - mean(i % groups)) + own.offset;
        sum += own.squares + own.count * gap * gap;
      }
    }
    if (totals == nullptr) terms[2 * i] = values;
    terms[totals == nullptr ? 2 * i + 1 : i] = sum;
  }
};

template <class Sum, class Device>
void finish_blocks(const Exec<Device>& exec, const NormLayout& layout,
                   const Buffer<Scatter<Sum>>& blocks, Sum* mean, Sum* variance) {
  const Communicator& ranks = *layout.segments.blocks.ranks;
  const std::int64_t count = blocks.size / layout.group_channels;
  const std::int64_t groups = layout.lines() * (layout.channels / layout.group_channels);
  const auto storage = allocate_buffer<double, Device>(exec, name, 2 * (groups + count));
  double* const totals = storage.data;
  double* const squares = totals + 2 * groups;
  BlockTerms<Sum> each{groups, layout.group_channels, blocks.data, squares};
  for_each_index(exec, "lacuna::norm::block_sums", count, each);
  sum_exactly<double, Device>(exec, ranks, name, each.terms, count / groups, 2 * groups, totals);
  each.totals = totals;
  for_each_index(exec, "lacuna::norm::block_squares", count, each);
  sum_exactly<double, Device>(exec, ranks, name, each.terms, count / groups, groups, squares);
  for_each_index(
      exec, "lacuna::norm::statistics", groups * layout.group_channels,
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t group = i / each.group_channels;
        mean[i] = static_cast<Sum>(each.mean(group));
        variance[i] = static_cast<Sum>(squares[group] / each.count(group));
      });
}

template <class T>
struct RowStatistics {
  using Sum = Accumulator<T>;
  NormLayout layout;
  const T* input;
  Sum* mean;
  Sum* variance;

  template <bool squares>
  LACUNA_INLINE Sum average(const T* row, int width, Sum centre) const {
    Run<Sum> sums = {};
    for (int channel = 0; channel < width; channel += run_length) {
      const int count = smaller(+run_length, width - channel);
      const auto values = load_run<Sum>(row + channel, count);
      LACUNA_EACH_LANE(i) {
        const Sum deviation = i < count ? values[i] - centre : 0;
        sums[i] += squares ? deviation * deviation : deviation;
      }
    }
    Sum total = 0;
    LACUNA_EACH_LANE(i) total += sums[i];
    return total / static_cast<Sum>(width);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    if (row >= layout.segments.rows.get()) return;
    const int width = layout.has_one_column ? layout.channels : layout.group_channels;
    for (int first = 0; first < layout.channels; first += width) {
      const T* const values = input + row * layout.channels + first;
      const Sum centre = layout.is_centred ? average<false>(values, width, 0) : 0;
      const Sum spread = average<true>(values, width, centre);
      for (int column = first; column < first + layout.group_channels; ++column) {
        mean[row * layout.columns() + column] = centre;
        variance[row * layout.columns() + column] = spread;
      }
    }
  }
};

template <class Real>
struct Running {
  double momentum = 0;
  Real* mean = nullptr;
  Real* variance = nullptr;

  LACUNA_INLINE void move(std::int64_t channel, double to_mean, double to_variance) const {
    if (!std::isfinite(to_mean + to_variance)) return;
    const double kept = 1 - momentum;
    const double old_mean = mean[channel];
    const double old_variance = variance[channel];
    mean[channel] = static_cast<Real>(kept * old_mean + momentum * to_mean);
    variance[channel] = static_cast<Real>(kept * old_variance + momentum * to_variance);
  }
};

template <class Real, class Device>
Running<Real> checked_running(const NormStatistics<Real, Device>& running, double momentum,
                              std::size_t channels) {
  if (!(momentum >= 0 && momentum <= 1))
    fail(update_name, "got momentum ", momentum, ", expected 0 to 1");
  if (running.mean.size() != channels || running.variance.size() != channels)
    fail(update_name, "expected ", channels, " running values of each kind");
  return {momentum, running.mean.data(), running.variance.data()};
}

template <class Real>
struct UpdateRunning {
  NormLayout layout;
  const Real* mean;
  const Real* variance;
  Running<Real> running;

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
    if (samples > 0) running.move(c, means / samples, variances / samples);
  }
};

/// Where NormLayout::has_plain_columns(), the launch that ends the sums does all the rest.
template <class Sum>
struct FinishColumn {
  Sum* mean = nullptr;
  Sum* variance = nullptr;
  Running<Sum> running = {};

  LACUNA_INLINE void operator()(std::int64_t channel, const Scatter<Sum>& all) const {
    if (mean == nullptr) return;
    const double rows = all.count;
    const auto own_mean = static_cast<Sum>(all.mean());
    const auto own_variance = static_cast<Sum>(all.squares / larger(rows, 1.0));
    mean[channel] = own_mean;
    variance[channel] = own_variance;
    if (running.mean != nullptr && rows >= 2)
      running.move(channel, own_mean, own_variance * rows / (rows - 1));
  }
};

/// Also updates `running`, if that is not null.
template <class T, class Device>
NormStatistics<Accumulator<T>, Device> statistics_of(
    const Exec<Device>& exec, const SparseTensor<T, Device>& x, const Norm& norm, double momentum,
    const NormStatistics<Accumulator<T>, Device>* running) {
  using Sum = Accumulator<T>;
  NormStatistics<Sum, Device> found;
  bool is_finished = false;
  checked_call<Device>(
      exec, name, {x}, {{"kind", norm.kind}, {"epsilon", norm.epsilon}, {"groups", norm.groups}},
      [&] {
        const NormLayout layout = layout_of(exec, name, x.coords(), x.channels(), norm);
        found = {allocate_matrix<Sum, Device>(exec, name, layout.lines(), layout.columns()),
                 allocate_matrix<Sum, Device>(exec, name, layout.lines(), layout.columns())};
        Sum* const mean = found.mean.data();
        Sum* const variance = found.variance.data();
        const T* const input = x.features().data();
        if (layout.is_per_row) {
          return for_each_index(exec, "lacuna::norm::row_statistics", layout.segments.rows.bound,
                                RowStatistics<T>{layout, input, mean, variance});
        }
        is_finished = layout.has_plain_columns();
        FinishColumn<Sum> finish;
        if (is_finished) finish = {mean, variance};
        if (is_finished && running != nullptr)
          finish.running = checked_running(*running, momentum, x.channels());
        const std::int32_t block_rows = layout.segments.blocks.checked_rows(name);
        const auto columns = reduce_own_columns<Scatter<Sum>, Device>(
            exec, name, layout.segments, x.channels(), ScatterTerms<T>{input}, block_rows, finish);
        if (block_rows != 0) {
          finish_blocks<Sum, Device>(exec, layout, columns, mean, variance);
        } else if (!is_finished) {
          finish_groups<Sum, Device>(exec, {layout, columns.data, mean, variance});
        }
      });
  if (running != nullptr && !is_finished)
    update_running_statistics(exec, x.coords(), found, momentum, *running);
  return found;
}

}  // namespace

template <class T, class Device>
NormStatistics<Accumulator<T>, Device> training_statistics(
    const Exec<Device>& exec, const SparseTensor<T, Device>& x, const Norm& norm, double momentum,
    const NormStatistics<Accumulator<T>, Device>& running) {
  return statistics_of<T, Device>(exec, x, norm, momentum, &running);
}

}  // namespace detail

template <class T, class Device>
NormStatistics<Accumulator<T>, Device> norm_statistics(const Exec<Device>& exec,
                                                       const SparseTensor<T, Device>& x,
                                                       const Norm& norm) {
  return detail::statistics_of<T, Device>(exec, x, norm, 0, nullptr);
}

template <class Real, class Device>
void update_running_statistics(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                               const NormStatistics<Real, Device>& statistics, double momentum,
                               const NormStatistics<Real, Device>& running) {
  using namespace detail;
  checked_call<Device>(exec, update_name, {coords}, {{"momentum", momentum}}, [&] {
    const std::size_t channels = statistics.mean.extent(1);
    const Running<Real> moved = checked_running(running, momentum, channels);
    const bool is_batch = statistics.mean.extent(0) == 1;
    NormLayout layout = layout_of(exec, update_name, coords, static_cast<int>(channels),
                                  is_batch ? Norm::batch() : Norm::instance());
    if (statistics.mean.size() != layout.lines() * channels ||
        statistics.variance.size() != statistics.mean.size()) {
      fail(update_name, "expected the statistics of a batch or instance norm on this set");
    }
    const Owner sizes = count_samples(exec, coords, layout);
    for_each_index(
        exec, "lacuna::norm::running", channels,
        UpdateRunning<Real>{layout, statistics.mean.data(), statistics.variance.data(), moved});
  });
}

#define INSTANTIATE(T, Device)               \
  LACUNA_COMPILE(norm_statistics<T, Device>) \
  LACUNA_COMPILE(detail::training_statistics<T, Device>)
#define INSTANTIATE_UPDATE(Real, Device) LACUNA_COMPILE(update_running_statistics<Real, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_UPDATE)

}  // namespace lacuna
