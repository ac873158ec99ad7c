// Space is cut into regions, and a hash gives each a *keeper*. Ranks tell the keepers the hulls of
// what they have and of what they want there, and each keeper introduces those whose hulls meet. So
// ownership may have any shape, and no rank holds anything that grows with the number of ranks.

#include "coords/sharding/neighborhood.hpp"

#include "core/draw.hpp"
#include "distributed/collectives.hpp"
#include "distributed/transport.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace lacuna::detail {

struct Neighborhood {
  /// The hull of some cells of another rank, or none if that rank is only asking.
  struct Contact {
    Box hull;
    int rank;
    bool is_asking;
    std::int64_t gap;  ///< the least between the hulls that met
  };

  Topology topology;
  BoxTree own_hulls;
  BoxTree near_hulls = {};
  std::vector<Contact> owners = {};  ///< beside `near_hulls`
  std::vector<Contact> askers = {};
};

namespace {

using Contact = Neighborhood::Contact;
using Region = std::array<std::int64_t, Box::places>;
/// The base 2 logarithms of a region's sides.
using Shifts = std::array<int, Box::places>;

constexpr int usual_shift = 7;
/// It covers a 3x3x3 kernel at a stride of 16.
constexpr std::int64_t margin = 64;
/// More would make more ranks neighbours than need be.
constexpr std::int64_t most_drift = 8;

Region region_of(Region corner, const Shifts& shifts) {
  for (int i = 0; i < Box::places; ++i) corner[i] >>= shifts[i];
  return corner;
}

std::vector<Box> hulls_by_region(const std::vector<Box>& boxes, const Shifts& shifts) {
  std::map<Region, Box> by_region;
  auto last = by_region.end();  // adjacent boxes mostly share a region
  for (const Box& box : boxes) {
    const Region region = region_of(box.low, shifts);
    if (last == by_region.end() || last->first != region)
      last = by_region.try_emplace(region, box).first;
    last->second = hull(last->second, box);
  }
  std::vector<Box> hulls;
  hulls.reserve(by_region.size());
  for (const auto& entry : by_region) hulls.push_back(entry.second);
  return hulls;
}

void add_keepers(const Box& box, const Shifts& shifts, int ranks, std::set<int>& keepers) {
  const Region first = region_of(box.low, shifts);
  const Region last = region_of(box.high, shifts);
  Region region = first;
  for (int carry = 0; carry < Box::places && static_cast<int>(keepers.size()) < ranks;) {
    std::uint64_t hash = 0;
    for (const std::int64_t index : region) hash = draw(hash, index);
    keepers.insert(static_cast<int>(hash % ranks));
    for (carry = 0; carry < Box::places && region[carry]++ == last[carry]; ++carry) {
      region[carry] = first[carry];
    }
  }
}

/// A keeper's answers to the ranks that have written to it.
ByRank<Contact> introduce(const ByRank<Contact>& reports, const Topology& topology,
                          std::int64_t reach) {
  // A tree for each owner, since most of the hulls near an asker's are its own.
  std::vector<int> owners;
  std::vector<BoxTree> held;
  std::vector<Box> bounds;
  for (const auto& [rank, own_reports] : reports) {
    std::vector<Box> hulls;
    for (const Contact& report : own_reports) {
      if (!report.is_asking) hulls.push_back(report.hull);
    }
    if (hulls.empty()) continue;
    owners.push_back(rank);
    bounds.push_back(std::accumulate(hulls.begin(), hulls.end(), hulls.front(), hull));
    held.emplace_back(std::move(hulls), BoxTree::Order::sorted);
  }
  const BoxTree all(std::move(bounds));
  ByRank<Contact> answers;
  for (const auto& [asker, own_reports] : reports) {
    std::map<std::pair<std::size_t, std::size_t>, std::int64_t> gaps;  // by owner and hull
    for (const Contact& report : own_reports) {
      if (!report.is_asking) continue;
      topology.for_each_wrapped(topology.widened(report.hull, reach), [&](const Box& piece) {
        all.for_each_overlap(piece, [&](std::size_t owner) {
          if (owners[owner] == report.rank) return;
          held[owner].for_each_overlap(piece, [&](std::size_t i) {
            const std::int64_t gap = topology.gap(report.hull, held[owner].boxes()[i]);
            std::int64_t& least = gaps.try_emplace({owner, i}, gap).first->second;
            least = std::min(least, gap);
          });
        });
      });
    }
    std::vector<Contact>& found = answers[asker];
    for (const auto& [place, gap] : gaps) {
      const auto [owner, i] = place;
      found.push_back({held[owner].boxes()[i], owners[owner], false, gap});
      answers[owners[owner]].push_back({{}, asker, true, gap});
    }
  }
  return answers;
}

/// Collective. Finds the hulls of others within `reach` of `wanted`.
std::shared_ptr<const Neighborhood> meet(const Communicator& ranks, const char* operation,
                                         const Topology& topology, const std::vector<Box>& held,
                                         const std::vector<Box>& wanted, std::int64_t reach,
                                         const Shifts& shifts) {
  Neighborhood met{topology, BoxTree(hulls_by_region(held, shifts))};
  ByRank<Contact> reports;
  const auto report = [&](const Box& box, bool is_asking) {
    std::set<int> keepers;
    topology.for_each_wrapped(topology.widened(box, is_asking ? reach : 0), [&](const Box& piece) {
      add_keepers(piece, shifts, ranks.size(), keepers);
    });
    for (const int keeper : keepers) reports[keeper].push_back({box, ranks.rank(), is_asking, 0});
  };
  for (const Box& box : met.own_hulls.boxes()) report(box, false);
  for (const Box& box : &wanted == &held ? met.own_hulls.boxes() : hulls_by_region(wanted, shifts))
    report(box, true);

  const std::vector<int> keepers = ranks_in(reports);
  const auto answers =
      introduce(exchange_with_anyone(ranks, operation, std::move(reports)), topology, reach);
  std::vector<Box> near;
  for (const Contact& contact : joined(exchange_with(ranks, operation, answers, keepers))) {
    (contact.is_asking ? met.askers : met.owners).push_back(contact);
    if (!contact.is_asking) near.push_back(contact.hull);
  }
  met.near_hulls = BoxTree(std::move(near));
  return std::make_shared<const Neighborhood>(std::move(met));
}

/// How far the boxes lie outside the hulls for which a neighbourhood was found.
std::int64_t drift_of(const std::vector<Box>& boxes, const BoxTree& hulls) {
  std::int64_t drift = 0;
  const Box* last = nullptr;  // adjacent boxes mostly lie in one hull
  for (const Box& box : boxes) {
    if (last != nullptr && overlap(box, *last) && overhang(box, *last) <= drift) continue;
    Box around = box;
    for (int axis = 0; axis < 4; ++axis) {
      around.low[axis] -= most_drift;
      around.high[axis] += most_drift;
    }
    std::int64_t least = most_drift + 1;
    hulls.for_each_overlap(around, [&](std::size_t i) {
      const std::int64_t own = overhang(box, hulls.boxes()[i]);
      if (own < least) last = &hulls.boxes()[i];
      least = std::min(least, own);
    });
    drift = std::max(drift, least);
  }
  return drift;
}

std::int64_t span_of(const Geometry& geometry, int axis) {
  return std::int64_t{geometry.kernel_4d()[axis] - 1} * geometry.dilation_4d()[axis];
}

/// The units of a geometry's outputs, and how far it reaches in the neighbourhood's cells.
std::pair<std::array<double, 4>, double> follow(std::array<double, 4> unit,
                                                const Geometry& geometry) {
  double farthest = 0;
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    const std::int64_t stride = geometry.stride_4d()[axis];
    const std::int64_t padding = geometry.padding_4d()[axis];
    const std::int64_t cells =
        std::max({std::abs(padding), std::abs(span_of(geometry, axis) - padding), stride - 1});
    const double fine = unit[axis] / static_cast<double>(geometry.is_transposed() ? stride : 1);
    farthest = std::max(farthest, fine * static_cast<double>(cells));
    unit[axis] = geometry.is_transposed() ? fine : fine * static_cast<double>(stride);
  }
  return {unit, farthest};
}

/// How far apart two ranks may be in their neighbourhood, if one reads the other's cells.
std::optional<double> reach_within(const Placement& input, const Geometry& geometry,
                                   const Placement& output) {
  if (!input.holds() || !output.holds() || input.neighborhood != output.neighborhood) return {};
  const auto [unit, farthest] = follow(input.unit, geometry);
  // Thirds of a cell may add up to just under a whole one.
  const double reach = input.slack + farthest + output.slack + 1e-6;
  return unit == output.unit && reach < margin + 1 ? std::optional(reach) : std::nullopt;
}

/// Regions that are large enough for a wanted box to lie in a few.
Shifts shifts_for(const Geometry& geometry) {
  Shifts shifts = {};
  for (int axis = 0; axis < 4; ++axis) {
    const std::int64_t stride = geometry.is_transposed() ? 1 : geometry.stride_4d()[axis];
    const std::int64_t side = std::max(stride << usual_shift, span_of(geometry, axis));
    while (shifts[axis] < 32 && std::int64_t{1} << shifts[axis] < side) ++shifts[axis];
  }
  return shifts;
}

/// Where the ranks that own cells in a box had cells when the neighbourhood was found.
Box in_neighborhood(Box box, const Placement& placement) {
  for (int axis = 0; axis < placement.neighborhood->topology.axes; ++axis) {
    const double unit = placement.unit[axis];
    const double low = static_cast<double>(box.low[axis]) * unit - placement.slack;
    const double high = static_cast<double>(box.high[axis]) * unit + placement.slack;
    box.low[axis] = static_cast<std::int64_t>(std::floor(low));
    box.high[axis] = static_cast<std::int64_t>(std::ceil(high));
  }
  return box;
}

/// Merged, so that no cell is offered twice.
std::vector<Box> parts_of(const BoxTree& own, const std::vector<Box>& wanted) {
  std::map<std::size_t, Box> parts;
  for (const Box& box : wanted) {
    own.for_each_overlap(box, [&](std::size_t i) {
      const Box part = overlap(box, own.boxes()[i]).value();
      Box& known = parts.try_emplace(i, part).first->second;
      known = hull(known, part);
    });
  }
  std::vector<Box> list;
  list.reserve(parts.size());
  for (const auto& entry : parts) list.push_back(entry.second);
  return list;
}

}  // namespace

Placement place_boxes(const Communicator& ranks, const char* operation, const Topology& topology,
                      const std::vector<Box>& boxes) {
  std::shared_ptr<const void>& last = Transport::of(ranks).protocol.neighborhood;
  Placement placement{std::static_pointer_cast<const Neighborhood>(last)};
  std::int64_t drift = most_drift + 1;
  if (placement.neighborhood && placement.neighborhood->topology == topology) {
    drift = all_reduce(ranks, operation, drift_of(boxes, placement.neighborhood->own_hulls),
                       Combine::max);
  }
  if (drift > most_drift) {
    last = placement.neighborhood = meet(ranks, operation, topology, boxes, boxes, margin,
                                         shifts_for(Geometry::submanifold(1)));
    drift = 0;
  }
  placement.slack = static_cast<double>(drift);
  placement.stamp = Stamp(ranks);
  return placement;
}

Placement place_outputs(const Communicator& ranks, Placement input, const Geometry& geometry) {
  const auto [unit, farthest] = follow(input.unit, geometry);
  const double slack = input.slack + farthest;
  if (!input.holds() || 2 * slack + *std::max_element(unit.begin(), unit.end()) > margin) return {};
  return {std::move(input.neighborhood), unit, slack, Stamp(ranks)};
}

Inquiry inquire(const Communicator& ranks, const char* operation, const Topology& input_topology,
                const Footprint& input, const Geometry& geometry, const Footprint& output,
                bool asks_only_lower_ranks) {
  const auto for_each_read = [&](const Box& outputs, const auto& visit) {
    input_topology.for_each_wrapped(read_by(outputs, geometry, input_topology.axes), visit);
  };
  const std::optional<double> known = reach_within(input.placement, geometry, output.placement);
  Placement placement = input.placement;
  if (!known) {
    std::vector<Box> read;
    for (const Box& outputs : output.boxes.boxes())
      for_each_read(outputs, [&](const Box& box) { read.push_back(box); });
    placement = {
        meet(ranks, operation, input_topology, input.boxes.boxes(), read, 0, shifts_for(geometry))};
  }
  const Neighborhood& near = *placement.neighborhood;
  const auto counts = [&](const Contact& contact) {
    const bool has_order = (contact.rank > ranks.rank()) == contact.is_asking;
    return static_cast<double>(contact.gap) <= known.value_or(0) &&
           (has_order || !asks_only_lower_ranks);
  };

  ByRank<Box> questions;
  for (const Contact& owner : near.owners) {
    if (counts(owner)) questions.try_emplace(owner.rank);
  }
  // An owner may come up several times.
  const auto for_each_owner = [&](const Box& box, const auto& visit) {
    near.topology.for_each_wrapped(in_neighborhood(box, placement), [&](const Box& piece) {
      near.near_hulls.for_each_overlap(piece, [&](std::size_t i) {
        if (counts(near.owners[i])) visit(near.owners[i].rank);
      });
    });
  };
  // Most boxes lie far from other ranks, and whole branches of those are passed over at once.
  const auto reaches_others = [&](const Box& outputs) {
    bool reaches = false;
    for_each_read(outputs,
                  [&](const Box& box) { for_each_owner(box, [&](int) { reaches = true; }); });
    return reaches;
  };
  output.boxes.for_each_if(reaches_others, [&](std::size_t i) {
    for_each_read(output.boxes.boxes()[i], [&](const Box& box) {
      for_each_owner(box, [&](int owner) {
        std::vector<Box>& asked = questions[owner];
        if (asked.empty() || asked.back().low != box.low || asked.back().high != box.high)
          asked.push_back(box);
      });
    });
  });
  Inquiry inquiry;
  for (const auto& [owner, boxes] : questions) {
    if (!boxes.empty()) inquiry.asked.push_back(owner);
  }
  std::set<int> askers;
  for (const Contact& asker : near.askers) {
    if (counts(asker)) askers.insert(asker.rank);
  }
  for (const auto& [asker, boxes] :
       exchange_with(ranks, operation, std::move(questions), {askers.begin(), askers.end()})) {
    inquiry.wanted[asker] = parts_of(input.boxes, boxes);
  }
  return inquiry;
}

}  // namespace lacuna::detail
