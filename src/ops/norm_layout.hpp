#pragma once

#include <lacuna/ops/norm.hpp>

#include "ops/column_sums.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna::detail {

/// Where a norm keeps the statistics of each value: in a line for each row or each segment, which
/// has one column for each channel or a single one.
struct NormLayout {
  Segments segments;
  int channels = 0;
  int group_channels = 1;
  bool is_per_row = false;
  bool has_one_column = false;
  bool is_centred = true;
  const std::int64_t* sample_sizes = nullptr;  ///< null if there is one segment

  [[nodiscard]] std::int64_t lines() const {
    return is_per_row ? segments.capacity : segments.count;
  }
  /// Whether each channel has statistics of its own, from all the rows of this rank.
  [[nodiscard]] bool has_plain_columns() const {
    return !is_per_row && group_channels == 1 && segments.count == 1 && segments.are_local();
  }
  [[nodiscard]] LACUNA_INLINE int columns() const { return has_one_column ? 1 : channels; }

  [[nodiscard]] LACUNA_INLINE std::int64_t rows_in(std::int64_t segment) const {
    return sample_sizes != nullptr ? sample_sizes[segment] : segments.all_rows();
  }

  /// Which line of the statistics a row uses.
  [[nodiscard]] LACUNA_INLINE std::int64_t line_of(std::int64_t row) const {
    return is_per_row ? row : segments.of(row);
  }

  /// The statistics for one run of channels.
  template <class Sum>
  LACUNA_INLINE Run<Sum> load(const Sum* statistics, std::int64_t line, int channel,
                              int count) const {
    if (has_one_column) return run_of(statistics[line]);
    return load_run<Sum>(statistics + line * channels + channel, count);
  }
};

template <class Device>
NormLayout layout_of(const Exec<Device>& exec, const char* operation,
                     const CoordinateSet<Device>& coords, int channels, const Norm& norm) {
  using Kind = Norm::Kind;
  const bool is_grouped = norm.kind == Kind::group || norm.kind == Kind::row_group;
  const bool has_one_column = norm.kind == Kind::layer || norm.kind == Kind::rms;
  if (is_grouped && (norm.groups < 1 || channels % norm.groups != 0)) {
    fail(operation, "got ", norm.groups, " groups, expected a divisor of ", channels, " channels");
  }
  if (!(norm.epsilon >= 0) || !std::isfinite(norm.epsilon)) {
    fail(operation, "got epsilon ", norm.epsilon, ", expected a finite one of at least 0");
  }
  return {segments_of(exec, coords, norm.kind == Kind::group || norm.kind == Kind::instance),
          channels,
          is_grouped ? channels / norm.groups : 1,
          has_one_column || norm.kind == Kind::row_group,
          has_one_column,
          norm.kind != Kind::rms,
          nullptr};
}

/// The result owns what `layout.rows_in()` then reads.
template <class Device>
Owner count_samples(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                    NormLayout& layout) {
  if (layout.segments.count == 1) return nullptr;
  const auto sizes = sample_sizes(exec, coords);
  layout.sample_sizes = sizes.data;
  return sizes.owner;
}

}  // namespace lacuna::detail
