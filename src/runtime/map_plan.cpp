#include "runtime/map_plan.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"

#include <algorithm>

namespace lacuna::detail {

std::int32_t with_headroom(std::int64_t rows, double headroom) {
  constexpr double spare_rows = 256;
  return static_cast<std::int32_t>(std::min(static_cast<double>(rows) * (1 + headroom) + spare_rows,
                                            double{CoordinateSet<>::max_rows}));
}

MapPlan::MapPlan(const CoordinateSet<>& input, double headroom, const MapPlan& earlier) {
  std::vector<const SetState<DefaultDevice>*> states;
  const auto add = [&](const SetState<DefaultDevice>& state, int source, const Geometry& geometry) {
    Set set{source, geometry, with_headroom(state.capacity(), headroom)};
    if (sets.size() < earlier.sets.size()) {
      const Set& old = earlier.sets[sets.size()];
      if (old.source == source && old.geometry == geometry)
        set.capacity = std::max(set.capacity, old.capacity);
    }
    sets.push_back(set);
    states.push_back(&state);
  };
  add(*Access::state(input), -1, Geometry::submanifold(1));
  for (std::size_t source = 0; source < states.size(); ++source) {
    for (const auto& derived : states[source]->derived) {
      if (derived.owned && !derived.capacity && !derived.is_window)
        add(*derived.owned, static_cast<int>(source), derived.geometry);
    }
  }
  for (std::size_t from = 0; from < states.size(); ++from) {
    states[from]->maps.for_each([&](const Geometry& geometry, const void* target, const auto& map) {
      const auto onto = std::find(states.begin(), states.end(), target);
      if (onto == states.end()) return;
      tables.push_back({static_cast<int>(from), static_cast<int>(onto - states.begin()), geometry,
                        map.has_pairs()});
    });
  }
  const auto place = [](const Table& table) {
    const bool goes_back = table.onto < table.from;
    return std::tuple(goes_back, goes_back ? -table.onto : table.onto, table.from);
  };
  std::stable_sort(tables.begin(), tables.end(),
                   [&](const Table& a, const Table& b) { return place(a) < place(b); });
}

PlannedMaps::PlannedMaps(const MapPlan& plan, const CoordinateSet<>& input, std::int32_t* fault,
                         Streams& streams)
    : streams_(streams),
      ordered_([this](const Origin& origin, std::uintptr_t queue) { await(origin, queue); }) {
  const auto watch = [&](const CoordinateSet<>& set) {
    Access::state(set)->is_watched = true;
    Access::state(set)->fault_flag = fault;
    sets_.push_back(set);
  };
  watch(input);
  const Streams::Event start = streams.record(main_stream);
  for (int stream = set_stream; stream < Streams::count; ++stream) streams.wait(stream, start);

  for (std::size_t i = 1; i < plan.sets.size(); ++i) {
    const MapPlan::Set& set = plan.sets[i];
    watch(output_coords(streams[set_stream], sets_[set.source], set.geometry, set.capacity));
    // The work will ask for it without a capacity.
    Access::state(sets_[set.source])->derived.back().capacity.reset();
    made_[&Access::state(sets_.back())->origin] = streams.record(set_stream);
  }

  std::vector<std::shared_ptr<const NeighborTable<DefaultDevice>>> tables;
  for (const MapPlan::Table& table : plan.tables) {
    const int stream = Streams::of_table(tables.size());
    const CoordinateSet<>& from = sets_[table.from];
    const CoordinateSet<>& onto = sets_[table.onto];
    if (!Access::state(from)->hash && choose_method(from, table.geometry, onto).reads_index) {
      hash_index(streams[stream], from);
      made_[&Access::state(from)->hash_origin] = streams.record(stream);
    }
    tables.push_back(cached_table(streams[stream], from, table.geometry, onto));
    made_[&tables.back()->origin] = streams.record(stream);
  }

  for (std::size_t i = 0; i < tables.size(); ++i) {
    const MapPlan::Table& table = plan.tables[i];
    if (!table.has_pairs) continue;
    const auto& exec = streams[Streams::of_table(i)];
    static_cast<void>(tables[i]->pairs(
        exec, tables[i]->neighbors(row_count(exec, sets_[table.onto]), table.geometry.taps())));
  }
}

void PlannedMaps::join() {
  for (int stream = set_stream; stream < Streams::count; ++stream)
    streams_.wait(main_stream, streams_.record(stream));
}

void PlannedMaps::await(const Origin& origin, std::uintptr_t queue) {
  const auto made = made_.find(&origin);
  if (made == made_.end() || !awaited_.emplace(&origin, queue).second) return;
  for (int stream = 0; stream < Streams::count; ++stream) {
    if (queue_key(streams_[stream]) == queue) streams_.wait(stream, made->second);
  }
}

}  // namespace lacuna::detail
