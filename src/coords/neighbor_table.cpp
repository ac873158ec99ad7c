// Lookups fill a row-major list, which sorting can read a row at a time; a last pass turns that
// into the tap-major table that the kernels read.

#include "coords/neighbor_table.hpp"

#include "coords/row_order.hpp"
#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// One thread takes a line of taps along the last axis, whose hash slots are adjacent.
template <class Space>
void look_up_rows(const Space& exec, Neighbors hashed, bool is_mirrored, std::int32_t* found) {
  const int taps = hashed.taps;
  const int line_taps = hashed.relation.axes[2].taps;
  const int searched_taps = is_mirrored ? taps / 2 : taps;
  const int lines = larger(ceil_divide(searched_taps, line_taps), 1);
  for_each_index(
      exec, "lacuna::KernelMap::look_up", std::int64_t{hashed.rows.bound} * lines,
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t row = i / lines;
        if (row >= hashed.rows.get()) return;
        const auto line = static_cast<int>(i - row * lines);
        if (is_mirrored && line == 0) found[row * taps + taps / 2] = static_cast<std::int32_t>(row);

        const TapRelation& relation = hashed.relation;
        const Coordinate output = hashed.output_cells[row];
        Coordinate input = output;
        const int across = relation.axes[1].taps;
        const bool line_exists =
            relation.input_position(0, output.position[0], line / across, input.position[0]) &&
            relation.input_position(1, output.position[1], line % across, input.position[1]);
        const int first_tap = line * line_taps;
        for (int tap = first_tap; tap < smaller(first_tap + line_taps, searched_taps); ++tap) {
          const bool exists =
              line_exists &&
              relation.input_position(2, output.position[2], tap - first_tap, input.position[2]);
          const std::int32_t source = exists ? hashed.input_index.find(input) : not_found;
          found[row * taps + tap] = source;
          if (is_mirrored && source != not_found) {
            found[std::int64_t{source} * taps + taps - 1 - tap] = static_cast<std::int32_t>(row);
          }
        }
      });
}

template <class Space>
void transpose_rows(const Space& exec, const std::int32_t* found, Neighbors stored,
                    std::int32_t* table, std::uint32_t* masks) {
  constexpr int group = Neighbors::group;
  constexpr int burst = 8;  // loads in flight before the first store
  for_each_index(
      exec, "lacuna::KernelMap::transpose", stored.pitch, KOKKOS_LAMBDA(std::int64_t slot) {
        const std::int32_t rows = stored.rows.get();
        if (slot >= std::int64_t{rows} + Neighbors::overhang) return;
        const std::int64_t row =
            slot < rows ? stored.output_row(static_cast<std::int32_t>(slot)) : not_found;
        for (int first_tap = 0; first_tap < stored.taps; first_tap += group) {
          const int taps = smaller(+group, stored.taps - first_tap);
          std::uint32_t mask = 0;
          for (int first = 0; first < taps; first += burst) {
            std::int32_t sources[burst];
            for (int i = 0; i < burst; ++i) {
              const bool exists = row != not_found && first + i < taps;
              sources[i] = exists ? found[row * stored.taps + first_tap + first + i] : not_found;
            }
            for (int i = 0; i < burst; ++i) {
              if (first + i < taps)
                table[(first_tap + first + i) * stored.pitch + slot] = sources[i];
              if (sources[i] != not_found) mask |= 1U << (first + i);
            }
          }
          if (mask == 0) continue;
          Kokkos::atomic_fetch_or(masks + first_tap / group * (stored.pitch / group) + slot / group,
                                  mask);
        }
      });
}

}  // namespace

template <class Device>
std::shared_ptr<const NeighborTable<Device>> build_table(const Exec<Device>& exec,
                                                         const Neighbors& hashed, bool is_mirrored,
                                                         bool sorts_rows) {
  constexpr int group = Neighbors::group;
  const Region region("lacuna::KernelMap");
  const std::int64_t rows = hashed.rows.bound;
  const std::int64_t taps = hashed.taps;

  auto map = std::make_shared<NeighborTable<Device>>();
  map->pitch = round_up(rows, group) + Neighbors::overhang;
  map->table = allocate_vector<std::int32_t, Device>(exec, name, taps * map->pitch);
  map->masks = allocate_vector<std::uint32_t, Device>(
      exec, name, ceil_divide(taps, group) * (map->pitch / group));
  const auto found = allocate_vector<std::int32_t, Device>(exec, name, rows * taps);

  fill<Device>(exec, {with_zeros(map->masks), is_mirrored ? with_ones(found) : Fill()});
  look_up_rows(exec, hashed, is_mirrored, found.data());
  if (sorts_rows) {
    map->order = order_by_taps<Device>(exec, found.data(), hashed.rows, hashed.relation);
  }
  transpose_rows(exec, found.data(), map->neighbors(hashed.rows, hashed.taps), map->table.data(),
                 map->masks.data());
  map->origin.record(exec);
  return map;
}

#define INSTANTIATE(Device)                                                  \
  template std::shared_ptr<const NeighborTable<Device>> build_table<Device>( \
      const Exec<Device>&, const Neighbors&, bool, bool);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
