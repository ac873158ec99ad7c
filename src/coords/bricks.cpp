#include "coords/bricks.hpp"

#include "coords/hash_build.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

/// The owner of a row's brick, which is the row itself if the brick is new.
template <bool is_on_host>
KOKKOS_INLINE_FUNCTION std::int32_t claim_brick(const Bricks& bricks, std::int32_t row) {
  const HashIndex& owners = bricks.owners;
  const Coordinate key = brick_of(owners.keys[row]);
  for (auto probe = owners.first_probe(key);;
       probe.slot = (probe.slot + HashIndex::step) & owners.slot_mask) {
    std::uint32_t* const slot = owners.slots + probe.slot;
    // Most bricks are there already, and a CPU's exchange would take the line from the other cores.
    std::uint32_t entry =
        is_on_host ? *static_cast<volatile std::uint32_t*>(slot) : +HashIndex::empty;
    if (entry == HashIndex::empty) {
      entry = Kokkos::atomic_compare_exchange(slot, +HashIndex::empty,
                                              probe.tag | static_cast<std::uint32_t>(row));
    }
    if (entry == HashIndex::empty) return row;
    if (bricks.holds(entry, probe, key)) return static_cast<std::int32_t>(entry & owners.row_mask);
  }
}

}  // namespace

template <class Device>
OwnedBricks<Device> build_bricks(const Exec<Device>& exec, const Neighbors& hashed,
                                 RowCount input_rows, const Fill (&also)[2]) {
  constexpr const char* name = "KernelMap";
  const std::int64_t bound = input_rows.bound;
  const Coordinate* const cells = hashed.input_index.keys;
  const auto owned = allocate_index<Device>(exec, name, cells, bound, 2 * bound);
  // For each row a Brick, an owner and a member, and one counter after the Bricks.
  const auto storage = allocate_vector<std::uint32_t, Device>(exec, name, 6 * bound + 1);
  auto* const by_owner = reinterpret_cast<Bricks::Brick*>(storage.data());
  auto* const placed = reinterpret_cast<std::int32_t*>(by_owner + bound);
  std::int32_t* const owner_of = placed + 1;
  const Bricks bricks{owned.index,     by_owner,   owner_of + bound, hashed.output_cells,
                      hashed.relation, input_rows, owner_of,         placed};

  fill<Device>(exec, {with_ones(owned.slots), {by_owner, 16 * bound + 4, 0}, also[0], also[1]});
  for_each_index(
      exec, "lacuna::KernelMap::claim_bricks", bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= input_rows.get()) return;
        owner_of[row] =
            claim_brick<runs_on_host<Exec<Device>>>(bricks, static_cast<std::int32_t>(row));
        Kokkos::atomic_fetch_or(&by_owner[owner_of[row]].cells, bit_of(cells[row]));
      });

  return {owned.slots, storage, bricks};
}

#define INSTANTIATE(Device) LACUNA_COMPILE(build_bricks<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
