#include "coords/make_row_table.hpp"

#include "core/fill.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr int segment_rows = RowTable::segment_rows;

template <class Space>
void write_quads(const Space& exec, Neighbors neighbors, RowTable table, Quad* quads) {
  for_each_index(
      exec, "lacuna::RowTable::write", std::int64_t{table.rows} * table.quad_count,
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t line = i / segment_rows;
        const auto quad = static_cast<int>(line % table.quad_count);
        const std::int64_t slot =
            table.first_row + line / table.quad_count * segment_rows + i % segment_rows;
        const int taps = neighbors.taps - 4 * quad;
        Quad found{{not_found, not_found, not_found, not_found}};
        std::int64_t row = slot;
        if (slot < neighbors.rows.get()) {
          row = neighbors.output_row(static_cast<std::int32_t>(slot));
          if (neighbors.table == nullptr) {
            neighbors.look_up(static_cast<std::int32_t>(row), 4 * quad, taps, found.values);
          } else {
            LACUNA_UNROLL
            for (int t = 0; t < 4; ++t) {
              if (t < taps)
                found.values[t] = neighbors.table[(4 * quad + t) * neighbors.pitch + slot];
            }
          }
        }
        row -= table.first_row;
        quads[(row / segment_rows * table.quad_count + quad) * segment_rows + row % segment_rows] =
            found;
      });
}

template <class Space>
void write_distances(const Space& exec, RowTable table, std::int32_t* bases,
                     std::uint32_t* distances, std::int32_t* is_far) {
  const std::int64_t lines = std::int64_t{table.rows} / segment_rows * table.quad_count;
  for_each_index(
      exec, "lacuna::RowTable::find_bases", 4 * lines, KOKKOS_LAMBDA(std::int64_t i) {
        std::uint32_t lowest = ~0U;  // not_found is the largest of all unsigned rows
        std::int32_t highest = not_found;
        LACUNA_UNROLL
        for (int lane = 0; lane < segment_rows; ++lane) {
          const std::int32_t row = table.quads[i / 4 * segment_rows + lane].values[i % 4];
          lowest = smaller(lowest, static_cast<std::uint32_t>(row));
          highest = larger(highest, row);
        }
        const auto base = static_cast<std::int32_t>(lowest);
        bases[i] = base;
        if (highest - base >= RowTable::absent_byte)
          Kokkos::atomic_or(
              is_far + i / 4 / table.quad_count * segment_rows / RowTable::padding_rows, 1);
      });
  for_each_index(
      exec, "lacuna::RowTable::write_distances", lines * segment_rows,
      KOKKOS_LAMBDA(std::int64_t i) {
        const Quad found = table.quads[i];
        const Quad base = table.bases[i / segment_rows];
        std::uint32_t word = 0;
        LACUNA_UNROLL
        for (int t = 0; t < 4; ++t) {
          const std::uint32_t distance =
              found.values[t] == not_found
                  ? +RowTable::absent_byte
                  : static_cast<std::uint32_t>(found.values[t]) - base.values[t];
          word |= (distance & 255U) << 8 * t;
        }
        distances[i] = word;
      });
}

template <class Device>
std::shared_ptr<const OwnedRowTable> make(const Exec<Device>& exec, const Neighbors& neighbors,
                                          std::int32_t first_row, std::int32_t rows,
                                          bool has_distances) {
  const auto owned = std::make_shared<OwnedRowTable>();
  RowTable& table = owned->table;
  table.first_row = first_row;
  table.rows = round_up(rows, +RowTable::padding_rows);
  table.quad_count = ceil_divide(neighbors.taps, 4);
  const std::int64_t count = std::int64_t{table.rows} * table.quad_count;
  const std::int64_t lines = count / segment_rows;
  const std::int64_t flags = table.rows / RowTable::padding_rows;
  const auto storage = allocate_buffer<Quad, Device>(
      exec, "convolve", has_distances ? count + lines + count / 4 + ceil_divide(flags, 4) : count);
  owned->storage = storage.owner;
  table.quads = storage.data;
  write_quads(exec, neighbors, table, storage.data);
  if (has_distances) {
    auto* const distances = reinterpret_cast<std::uint32_t*>(storage.data + count + lines);
    auto* const is_far = reinterpret_cast<std::int32_t*>(distances + count);
    fill<Device>(exec, {{is_far, 4 * flags, 0}});
    table.is_far = is_far;
    table.bases = storage.data + count;
    table.distances = distances;
    write_distances(exec, table, reinterpret_cast<std::int32_t*>(storage.data + count), distances,
                    is_far);
    owned->origin.record(exec);
  }
  return owned;
}

}  // namespace

template <class Device>
std::shared_ptr<const OwnedRowTable> make_row_table(const Exec<Device>& exec,
                                                    const Neighbors& stored) {
  return make<Device>(exec, stored, 0, stored.rows.bound, true);
}

template <class Device>
std::shared_ptr<const OwnedRowTable> look_up_row_table(const Exec<Device>& exec,
                                                       const Neighbors& hashed,
                                                       std::int32_t first_row, std::int32_t rows) {
  return make<Device>(exec, hashed, first_row, rows, false);
}

#define INSTANTIATE(Device)              \
  LACUNA_COMPILE(make_row_table<Device>) \
  LACUNA_COMPILE(look_up_row_table<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
