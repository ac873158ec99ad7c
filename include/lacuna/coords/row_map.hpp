#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/detail/row_major.hpp>

#include <cstdint>
#include <memory>
#include <utility>

namespace lacuna {

namespace detail {
template <class Device>
struct RowMapState;
}  // namespace detail

/// Says which rows of one set make up each row of another, and with what weights. Pooling,
/// resampling, reindexing, pruning and moving between points and voxels are all remap() with such a
/// map. Their gradient is remap() with `map.transposed()`. Copies share the map.
template <class Device = DefaultDevice>
class RowMap {
 public:
  [[nodiscard]] const CoordinateSet<Device>& input() const { return input_; }
  [[nodiscard]] const CoordinateSet<Device>& output() const { return output_; }

  /// The adjoint, from output() to input(). It is built when first used.
  [[nodiscard]] RowMap transposed() const;

 private:
  friend struct detail::RowMapState<Device>;
  friend struct detail::TraceAccess;

  RowMap(std::shared_ptr<detail::RowMapState<Device>> state, const CoordinateSet<Device>& input,
         const CoordinateSet<Device>& output, bool is_transposed)
      : state_(std::move(state)), input_(input), output_(output), is_transposed_(is_transposed) {}

  std::shared_ptr<detail::RowMapState<Device>> state_;
  CoordinateSet<Device> input_;
  CoordinateSet<Device> output_;
  bool is_transposed_;
  detail::TraceId trace_id_ = 0;
};

/// What a sum over a window or a sample is divided by. A sum of no rows is zero.
enum class Divisor {
  none,
  active,  ///< the rows that took part
  window,  ///< the cells of the window, active or not
};

/// Each row of `target` sums its window of `input`.
template <class Device>
RowMap<Device> window_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                          const Geometry& geometry, const CoordinateSet<Device>& target,
                          Divisor divisor);

/// Each row of sample_list() sums its sample. `divisor` is `none` or `active`.
template <class Device>
RowMap<Device> sample_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                          Divisor divisor);

/// Each row of `target` takes the row of `input` that has its coordinate, or zeros. The sets must
/// agree in batch size and stride. Rows move between ranks as need be.
template <class Device>
RowMap<Device> reindex_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const CoordinateSet<Device>& target);

/// One value for each row of a set's capacity. Any but zero keeps the row.
template <class Device = DefaultDevice>
using RowMask = detail::RowMajor<Vector<const std::uint8_t, Device>>;

/// Onto the kept rows, in their order: a new set, or `input` if all are kept. A row_list() gives a
/// shorter one. Waits for `exec`.
template <class Device>
RowMap<Device> prune_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                         const RowMask<Device>& keep);

/// The same for the rows with `low <= position < high`. Coordinates and domain stay as they are.
template <class Device>
RowMap<Device> crop_map(const Exec<Device>& exec, const CoordinateSet<Device>& input, Index3 low,
                        Index3 high);

/// A voxel's value is taken to lie at its centre.
enum class Interpolation {
  nearest,
  trilinear,  ///< the weights of the active ones among the eight voxels are scaled to sum to 1
  trilinear_zeros,  ///< inactive voxels count as zeros
};

/// Each row of `fine` reads `coarse` at its own centre. A coarse cell is `factor` fine ones wide.
template <class Device>
RowMap<Device> upsampling_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                              Index3 factor, const CoordinateSet<Device>& fine,
                              Interpolation interpolation);

}  // namespace lacuna
