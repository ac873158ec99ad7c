#include "coords/sharding/rim_tables.hpp"

#include "coords/neighbor_table.hpp"
#include "core/allocate.hpp"
#include "core/copy_bytes.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// For each slot of the rim's table.
struct ChangeRim {
  Neighbors rim;  ///< without a table, the rows lose their neighbours
  const std::int32_t* output_rows;
  std::int32_t first_ghost_on_rim;
  std::int32_t first_ghost;
  const std::int32_t* slots;  ///< of each row in the whole table; null if slots are rows
  std::int32_t* table;
  std::uint32_t* masks;
  std::int64_t pitch;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    constexpr int group = Neighbors::group;
    const auto rim_slot = static_cast<std::int32_t>(i);
    const std::int32_t row = output_rows[rim.output_row(rim_slot)];
    const std::int32_t slot = slots != nullptr ? slots[row] : row;
    for (int tap = 0; tap < rim.taps; ++tap) {
      std::int32_t& entry = table[tap * pitch + slot];
      if (rim.table == nullptr) {
        entry = not_found;
      } else if (const std::int32_t source = rim.table[tap * rim.pitch + rim_slot];
                 source >= first_ghost_on_rim) {
        entry = source - first_ghost_on_rim + first_ghost;
        Kokkos::atomic_fetch_or(masks + tap / group * (pitch / group) + slot / group,
                                1U << tap % group);
      }
    }
  }
};

template <class Device>
Buffer<std::int32_t> slots_of_rows(const Exec<Device>& exec, const std::int32_t* order,
                                   std::int32_t rows) {
  if (order == nullptr) return {};
  auto storage = allocate_buffer<std::int32_t, Device>(exec, name, rows);
  std::int32_t* const slots = storage.data;
  for_each_index(
      exec, "lacuna::KernelMap::slots", rows,
      KOKKOS_LAMBDA(std::int64_t slot) { slots[order[slot]] = static_cast<std::int32_t>(slot); });
  return storage;
}

template <class Device>
SharedTable<Device> change_rim(const Exec<Device>& exec, Halo<Device>& halo,
                               const CoordinateSet<Device>& input, const Geometry& geometry,
                               const CoordinateSet<Device>& output, bool adds_ghosts) {
  SharedTable<Device>& kept = adds_ghosts ? halo.table_with_ghosts : halo.table_without_rim;
  if (kept) {
    kept->origin.make_visible_to(exec);
    return kept;
  }
  const auto own = cached_table(exec, input, geometry, output);
  const auto copy = std::make_shared<NeighborTable<Device>>();
  copy->table = allocate_vector<std::int32_t, Device>(exec, name, own->table.size());
  copy->masks = allocate_vector<std::uint32_t, Device>(exec, name, own->masks.size());
  copy->order = own->order;
  copy->pitch = own->pitch;
  const ByteCopy regions[] = {
      {own->table.data(), copy->table.data(), 4 * static_cast<std::int64_t>(own->table.size())},
      {own->masks.data(), copy->masks.data(), 4 * static_cast<std::int64_t>(own->masks.size())}};
  copy_bytes<Device>(exec, regions, 2);

  const auto& rim = *rim_of(exec, halo, input, output);
  Neighbors of_rim;
  of_rim.taps = geometry.taps();
  if (adds_ghosts) {
    of_rim = cached_table(exec, rim.inputs, geometry, rim.outputs)
                 ->neighbors({rim.outputs.capacity()}, geometry.taps());
  }
  const auto slots = slots_of_rows<Device>(exec, own->order.data(), output.rows(exec));
  for_each_index(exec, "lacuna::KernelMap::change_rim", rim.output_rows.size,
                 ChangeRim{of_rim, rim.output_rows.data,
                           static_cast<std::int32_t>(rim.input_rows.size), halo.route->own_rows,
                           slots.data, copy->table.data(), copy->masks.data(), copy->pitch});
  copy->origin.record(exec);
  return kept = copy;
}

}  // namespace

template <class Device>
SharedTable<Device> table_without_rim(const Exec<Device>& exec, Halo<Device>& halo,
                                      const CoordinateSet<Device>& input, const Geometry& geometry,
                                      const CoordinateSet<Device>& output) {
  return change_rim(exec, halo, input, geometry, output, false);
}

template <class Device>
SharedTable<Device> table_with_ghosts(const Exec<Device>& exec, Halo<Device>& halo,
                                      const CoordinateSet<Device>& input, const Geometry& geometry,
                                      const CoordinateSet<Device>& output) {
  return change_rim(exec, halo, input, geometry, output, true);
}

#define INSTANTIATE(Device)                 \
  LACUNA_COMPILE(table_without_rim<Device>) \
  LACUNA_COMPILE(table_with_ghosts<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
