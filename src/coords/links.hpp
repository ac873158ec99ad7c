#pragma once

#include <lacuna/coords/row_map.hpp>

#include "coords/row_count.hpp"
#include "core/arithmetic.hpp"
#include "core/buffer.hpp"
#include "core/execution.hpp"
#include "core/origin.hpp"
#include "distributed/route.hpp"

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace lacuna::detail {

/// One direction of a RowMap, as kernels see it. Each slot stands for one output row, and has a run
/// of links, each to an input row or to `not_found`.
struct Links {
  RowCount rows;
  /// Each row is the sum of a whole sample, and there are no links.
  bool sums_samples = false;
  /// Whether one row can have two links to the same input.
  bool may_repeat = false;

  const std::int32_t* sources = nullptr;
  const double* weights = nullptr;       ///< beside `sources`; null if all are 1
  const std::int32_t* order = nullptr;   ///< [slot]: an output row; null if slots are rows
  const std::int32_t* starts = nullptr;  ///< [slot] and one more; null if links lie at fixed steps
  std::int32_t most_links = 1;           ///< per slot
  std::int64_t slot_step = 1;
  std::int64_t link_step = 1;

  const std::int64_t* row_divisors = nullptr;
  const std::int64_t* source_divisors = nullptr;
  std::int32_t divisor = 1;

  /// The slots that read a ghost, or that write one.
  const std::int32_t* rim = nullptr;
  std::int32_t rim_size = 0;
  bool is_only_rim = false;

  /// For a launch over those slots alone.
  [[nodiscard]] Links only_rim() const {
    Links part = *this;
    part.rows = {rim_size};
    part.is_only_rim = true;
    return part;
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t slot_at(std::int64_t index) const {
    return is_only_rim ? rim[index] : index;
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t output_row(std::int64_t slot) const {
    return order != nullptr ? order[slot] : slot;
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t first(std::int64_t slot) const {
    return starts != nullptr ? starts[slot] : slot * slot_step;
  }
  [[nodiscard]] LACUNA_INLINE int count(std::int64_t slot) const {
    return starts != nullptr ? smaller(starts[slot + 1] - starts[slot], most_links) : most_links;
  }
};

struct OwnedLinks : Links {
  std::vector<Owner> owners;

  template <class Value>
  Value* keep(const Buffer<Value>& buffer) {
    owners.push_back(buffer.owner);
    return buffer.data;
  }
};

/// At most one link for each row.
inline OwnedLinks single_links(RowCount rows, const Buffer<std::int32_t>& sources) {
  OwnedLinks links;
  links.rows = rows;
  links.sources = links.keep(sources);
  return links;
}

/// The reverse of links that lie slot after slot, with each row's links in ascending order.
template <class Device>
OwnedLinks reverse_links(const Exec<Device>& exec, const Links& links, RowCount input_rows);

/// Has each row divide by the number of its links.
template <class Device>
void divide_by_links(const Exec<Device>& exec, OwnedLinks& links);

enum class MapKind { windows, equal_cells, finer_cells, ghosts, parents };

template <class Device>
struct RowMapState {
  using Reverse = std::function<OwnedLinks(const Exec<Device>&)>;

  /// `reverse` leaves out the divisors. Without it, reverse_links() serves. With a `route`, the
  /// links lead to its own rows and its ghosts, and the reverse has a row for each of those.
  static RowMap<Device> make(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                             const CoordinateSet<Device>& output, OwnedLinks forward,
                             Reverse reverse = {}, std::shared_ptr<const Route> route = {});

  /// `make()`, or what that gave before if `input` is distributed or the map is of parents: those
  /// cost a wait. Such a map's `reverse` must not keep either set alive. `option` is below 8.
  static RowMap<Device> cached(const CoordinateSet<Device>& input,
                               const CoordinateSet<Device>& output, const Geometry& geometry,
                               MapKind kind, int option,
                               const std::function<RowMap<Device>()>& make);

  /// Safe to read on `exec` while the map lives.
  static Links links(const Exec<Device>& exec, const RowMap<Device>& map);

  static bool is_transposed(const RowMap<Device>& map) { return map.is_transposed_; }

  /// Ghosts are fetched before a map's links run, and returned after those of its transpose.
  static const Route* route_before(const RowMap<Device>& map) {
    return map.is_transposed_ ? nullptr : map.state_->route.get();
  }
  static const Route* route_after(const RowMap<Device>& map) {
    return map.is_transposed_ ? map.state_->route.get() : nullptr;
  }

  std::shared_ptr<const Route> route;
  OwnedLinks forward;
  Reverse reverse;
  std::mutex mutex;
  std::optional<OwnedLinks> backward;
  Origin forward_origin;
  Origin backward_origin;
};

}  // namespace lacuna::detail
