#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include "core/origin.hpp"
#include "runtime/streams.hpp"

#include <map>
#include <set>
#include <vector>

namespace lacuna::detail {

/// Rows for a set that may grow by the share `headroom`.
std::int32_t with_headroom(std::int64_t rows, double headroom);

/// The sets and kernel maps that some work has left in the caches of its input set. They can then
/// be made for another input ahead of that work, with capacities, and so with no wait.
struct MapPlan {
  struct Set {
    int source;  ///< an earlier set; the first is the input, and has none
    Geometry geometry;
    std::int32_t capacity;
  };
  struct Table {
    int from;
    int onto;
    Geometry geometry;
    bool has_pairs;
  };
  std::vector<Set> sets;
  std::vector<Table> tables;  ///< in the order in which a U-Net needs them

  MapPlan() = default;
  /// No capacity is less than that of the same set in `earlier`.
  MapPlan(const CoordinateSet<>& input, double headroom, const MapPlan& earlier);
};

/// Launches all that a plan holds on the side streams. While it lives, a stream that is about to
/// read a set or a table first waits for that one alone.
class PlannedMaps {
 public:
  /// `input` was made on stream 0. It and the sets derived from it become watched, with `fault` as
  /// their fault_flag().
  PlannedMaps(const MapPlan& plan, const CoordinateSet<>& input, std::int32_t* fault,
              Streams& streams);

  [[nodiscard]] const std::vector<CoordinateSet<>>& sets() const { return sets_; }
  /// Makes stream 0 wait for all, and so for the lists of pairs too.
  void join();

 private:
  void await(const Origin& origin, std::uintptr_t queue);

  Streams& streams_;
  std::vector<CoordinateSet<>> sets_;
  std::map<const Origin*, Streams::Event> made_;
  std::set<std::pair<const Origin*, std::uintptr_t>> awaited_;
  OrderedByEvents ordered_;
};

}  // namespace lacuna::detail
