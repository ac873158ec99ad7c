#pragma once

#include <lacuna/coords/kernel_map.hpp>

#include "coords/fold.hpp"
#include "coords/make_row_table.hpp"
#include "coords/offset_table.hpp"
#include "coords/pair_lists.hpp"
#include "coords/schedule.hpp"
#include "core/execution.hpp"
#include "core/origin.hpp"

#include <memory>
#include <mutex>

namespace lacuna::detail {

/// The storage of a kernel map. Neighbors describes its layout.
template <class Device>
struct NeighborTable {
  Vector<std::int32_t, Device> table;
  Vector<std::int32_t, Device> order;
  Vector<std::uint32_t, Device> masks;
  std::int64_t pitch = 0;
  Origin origin;

  [[nodiscard]] Neighbors neighbors(RowCount rows, std::int32_t taps) const {
    Neighbors stored;
    stored.rows = rows;
    stored.taps = taps;
    stored.table = table.data();
    stored.order = order.data();
    stored.masks = masks.data();
    stored.pitch = pitch;
    return stored;
  }

  /// The lists of all taps of `stored`, which neighbors() gave. They are made on first use.
  [[nodiscard]] PairLists pairs(const Exec<Device>& exec, const Neighbors& stored) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!pairs_) pairs_ = list_pairs<Device>(exec, stored, 0, stored.taps);
    pairs_->origin.make_visible_to(exec);
    return pairs_->lists;
  }

  [[nodiscard]] bool has_pairs() const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return pairs_ != nullptr;
  }

  /// Neighbors::schedule for `stored`, which is made on first use.
  [[nodiscard]] const std::int32_t* schedule(const Exec<Device>& exec,
                                             const Neighbors& stored) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!schedule_) schedule_ = make_schedule<Device>(exec, stored);
    if (schedule_->shifts.owner) schedule_->origin.make_visible_to(exec);
    return schedule_->shifts.data;
  }

  /// `stored` as a RowTable, which is made on first use.
  [[nodiscard]] RowTable row_table(const Exec<Device>& exec, const Neighbors& stored) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!row_table_) row_table_ = make_row_table<Device>(exec, stored);
    row_table_->origin.make_visible_to(exec);
    return row_table_->table;
  }

  /// For a layer that can do without: empty until as many have asked as would have repaid making
  /// it. A small table stays in the cache, and never does.
  [[nodiscard]] RowTable row_table_if_repaid(const Exec<Device>& exec,
                                             const Neighbors& stored) const {
    return is_repaid(stored) ? row_table(exec, stored) : RowTable();
  }

  /// The same for a CPU.
  [[nodiscard]] OffsetTable offset_table_if_repaid(const Neighbors& stored) const {
    if (!is_repaid(stored)) return {};
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!offset_table_) offset_table_ = make_offset_table(stored);
    return *offset_table_;
  }

 private:
  bool is_repaid(const Neighbors& stored) const {
    return stored.rows.bound >= (1 << 17) && ++requests_ >= 4;
  }

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const OwnedRowTable> row_table_;
  mutable std::shared_ptr<const OffsetTable> offset_table_;
  mutable std::atomic<std::int64_t> requests_{0};
  mutable std::shared_ptr<const OwnedPairs> pairs_;
  mutable std::shared_ptr<const Schedule> schedule_;
};

/// Whether, within one set, row a reads b at a tap exactly when b reads a at the opposite tap.
bool is_centred(const Geometry& geometry);

/// Whether a map is its own inverse with the taps reversed.
template <class Device>
bool is_own_mirror(const CoordinateSet<Device>& input, const Geometry& geometry,
                   const CoordinateSet<Device>& output) {
  return same_coords(input, output) && is_centred(geometry);
}

/// Throws InvalidArgument unless a convolution can go from one set to the other.
template <class Device>
void check_target(const char* operation, const CoordinateSet<Device>& input,
                  const Geometry& geometry, const CoordinateSet<Device>& output);

/// Neighbors by hash lookup, valid while both sets live. They know neither a fourth axis nor tap
/// sets, so a geometry that steps along one or has one needs a table.
template <class Device>
Neighbors hashed_neighbors(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const Geometry& geometry, const CoordinateSet<Device>& output);

struct Bricks;

/// Ways to build a table. All give the same neighbours.
struct TableMethod {
  bool is_mirrored = false;  ///< needs is_own_mirror()
  bool uses_bricks = false;  ///< needs Bricks::suits()
  bool sorts_rows = false;
  bool reads_index = true;                 ///< the input's hash table
  const Bricks* settled_bricks = nullptr;  ///< the input's, if it has them already
};

template <class Device>
TableMethod choose_method(const CoordinateSet<Device>& input, const Geometry& geometry,
                          const CoordinateSet<Device>& output);

/// Stores what `hashed` would find, at each tap of `fourth`. If `geometry` has a tap set, the
/// table has only those taps.
template <class Device>
std::shared_ptr<const NeighborTable<Device>> build_table(
    const Exec<Device>& exec, const Neighbors& hashed, RowCount input_rows, TableMethod method,
    const FourthRelation& fourth = {}, const Geometry& geometry = Geometry::submanifold(1));

/// The table from the input set's cache, built if need be, and safe to read on `exec`.
template <class Device>
std::shared_ptr<const NeighborTable<Device>> cached_table(const Exec<Device>& exec,
                                                          const CoordinateSet<Device>& input,
                                                          const Geometry& geometry,
                                                          const CoordinateSet<Device>& output);

}  // namespace lacuna::detail
