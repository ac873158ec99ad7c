#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include "coords/hash_build.hpp"
#include "coords/set_access.hpp"
#include "coords/set_status.hpp"
#include "coords/target_cache.hpp"
#include "core/execution.hpp"
#include "core/origin.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

namespace lacuna::detail {

template <class Device>
struct NeighborTable;
template <class Device>
struct Halo;
template <class Device>
struct RowMapState;
template <class Device>
struct Padding;
template <class Device>
struct Territory;
struct Placement;

/// How the active rows of a distributed set lie.
struct RowsOfRanks {
  std::int64_t first = 0;
  std::int64_t total = 0;
  std::uint64_t digest = 0;  ///< tells sets apart, and is the same on all ranks
  bool has_spare_rows = false;
};

/// Collective.
RowsOfRanks count_rows(const Communicator& ranks, std::int32_t rows, std::int32_t capacity);

/// What the copies of a CoordinateSet share. A set owns the sets derived from it and refers to any
/// other only weakly, so there are no cycles.
template <class Device>
struct SetState {
  static constexpr std::int32_t unknown = -1;

  struct Derived {
    Geometry geometry;
    std::optional<std::int32_t> capacity;
    bool is_window;  ///< window_coords() made it
    Domain domain = {};
    std::weak_ptr<SetState> set = {};
    std::shared_ptr<SetState> owned = {};  ///< the same, until the chain below it grows too long
  };

  /// How a set was made that this one joins, or is a subset of.
  struct Ancestor {
    Geometry geometry;
    std::weak_ptr<SetState> source;  ///< empty if there were several
  };

  struct Sample {
    std::shared_ptr<SetState> set;
    Vector<std::int32_t, Device> rows;  ///< in the whole batch, ascending
  };

  // Fixed once the set is built.
  CoordinateView<Device> coordinates;
  SetOptions options;
  Vector<std::int32_t, Device> status;
  Origin origin;
  bool is_list = false;             ///< its coordinates only number its rows
  std::optional<Geometry> made_by;  ///< if output_coords() derived it from `source`
  std::weak_ptr<SetState> source;
  std::weak_ptr<SetState> owner;  ///< the set in whose cache it was put
  std::vector<Ancestor> ancestors;
  std::shared_ptr<const Padding<Device>> padding;  ///< if padded_coords() made it
  Stamp stamp;                                     ///< for the caches that hold it

  // For a distributed set. Only the thread that uses its communicator changes these.
  RowsOfRanks ranks;
  /// Empty while it is not known that each cell has one owner. `ranks` then has only its digest.
  std::optional<Stamp> owners_checked = Stamp();
  std::shared_ptr<const Placement> placement;
  bool is_in_blocks = false;  ///< see sharding/blocks.hpp

  bool is_watched = false;             ///< see is_watched()
  std::int32_t* fault_flag = nullptr;  ///< see fault_flag()
  std::atomic<std::int32_t> known_rows{unknown};

  // Guarded by `mutex`, which is never held together with another set's.
  std::recursive_mutex mutex;
  std::shared_ptr<const PendingCheck<Device>> pending;
  std::optional<OwnedIndex<Device>> hash;
  Origin hash_origin;
  std::optional<CoordinateView<Device>> by_sample;  ///< see samples_of()
  Origin by_sample_origin;
  std::vector<Derived> derived;
  TargetCache<const NeighborTable<Device>> maps;
  TargetCache<Halo<Device>> halos;
  TargetCache<RowMapState<Device>> row_maps;
  TargetCache<SetState> padded;
  std::shared_ptr<const Territory<Device>> territory;
  std::map<std::int32_t, Sample> samples;
  std::tuple<std::weak_ptr<SetState<HostDevice>>, std::weak_ptr<SetState<DefaultDevice>>> mirrors;

  /// This set's copy on a device, if one lives.
  template <class To>
  std::weak_ptr<SetState<To>>& mirror() {
    return std::get < std::is_same_v<To, HostDevice> ? 0 : 1 > (mirrors);
  }

  [[nodiscard]] std::int32_t capacity() const {
    return static_cast<std::int32_t>(coordinates.extent(0));
  }
  [[nodiscard]] bool is_row_list() const { return is_list && options.batch_size == 1; }
  [[nodiscard]] const Coordinate* rows() const { return as_rows(coordinates.data()); }
  [[nodiscard]] RowCount row_count() const {
    const std::int32_t known = known_rows;
    return known == unknown ? RowCount{capacity(), status.data()} : RowCount{known, nullptr};
  }
};

struct Access {
  template <class Device>
  static const std::shared_ptr<SetState<Device>>& state(const CoordinateSet<Device>& set) {
    return set.state_;
  }
  template <class Device>
  static CoordinateSet<Device> handle(std::shared_ptr<SetState<Device>> state) {
    return CoordinateSet<Device>(std::move(state));
  }
  template <class Device>
  static CoordinateSet<Device> create(const Exec<Device>& exec, const CoordinateView<Device>& cells,
                                      const std::optional<DeviceCount<Device>>& active_rows,
                                      const SetOptions& options) {
    return handle(CoordinateSet<Device>::create(exec, cells, active_rows, options));
  }
};

/// A set's state, with its rows and count safe to read on `exec`.
template <class Device>
SetState<Device>& state_on(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  SetState<Device>& state = *Access::state(set);
  state.origin.make_visible_to(exec);
  return state;
}

/// The set's hash table, built on first use, and safe to read on `exec`.
template <class Device>
HashIndex hash_index(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// A set of rows that are valid and distinct by construction, and all active unless `rows` is
/// given. Does not wait, but is collective.
template <class Device>
CoordinateSet<Device> trusted_set(const Exec<Device>& exec,
                                  const CoordinateView<Device>& coordinates,
                                  const SetOptions& options, std::optional<std::int32_t> rows = {});

/// For a distributed set whose checks were deferred, this is collective until they have passed.
template <class Device>
void finish_checks(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// A set on this rank alone, checked for everything but repeats, whose hash table finds the first
/// of equal rows. It may be handed out only if there turn out to be none. Waits for `exec`.
template <class Device>
CoordinateSet<Device> set_with_repeats(const Exec<Device>& exec,
                                       const CoordinateView<Device>& coordinates,
                                       const SetOptions& options);

/// Throws InvalidArgument for an extent, batch size or stride below 1, and for a fourth axis that
/// does not fit beside the batch index.
void check_options(const char* operation, const SetOptions& options);

/// As compare(): all ranks must have the same.
void agree_on(const char* operation, const SetOptions& options);
void agree_on(const Communicator& ranks, const char* operation, const Geometry& geometry);

}  // namespace lacuna::detail
