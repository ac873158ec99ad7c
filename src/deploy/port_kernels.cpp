#include "deploy/port_kernels.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "kernels/overflow.hpp"

#include <cstring>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Engine";
constexpr bool on_host = runs_on_host<Instance>;
/// The bytes that one thread moves.
constexpr std::int64_t piece = on_host ? 4096 : 16;
using Chunk = Pack<std::uint32_t, 4>;

/// Without a source it writes zeros.
KOKKOS_INLINE_FUNCTION void move_piece(std::int64_t index, const void* source, void* destination,
                                       std::int64_t bytes) {
  const std::int64_t length = smaller(bytes - index * piece, +piece);
  if (length <= 0) return;
  const char* const from =
      source != nullptr ? static_cast<const char*>(source) + index * piece : nullptr;
  char* const to = static_cast<char*>(destination) + index * piece;
  if (!on_host && length == piece && is_aligned(from, piece) && is_aligned(to, piece)) {
    *reinterpret_cast<Chunk*>(to) =
        from != nullptr ? *reinterpret_cast<const Chunk*>(from) : Chunk{};
  } else if (from != nullptr) {
    memcpy(to, from, length);
  } else {
    memset(to, 0, length);
  }
}

template <class Unit>
struct Scatter {
  RowCount rows;
  const Coordinate* cells;
  const Unit* features;
  std::int32_t channels;
  const Port* port;
  DenseLayout layout;

  /// A thread takes a few channels of one row, and its neighbours the next rows, which often lie
  /// next to it in the grid too.
  static constexpr int own_channels = on_host ? 16 : 8;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = i % rows.bound;
    if (row >= rows.get()) return;
    const Coordinate cell = cells[row];
    if (!layout.contains(cell)) return;
    Unit* const dense = static_cast<Unit*>(port->values);
    const auto first = static_cast<int>(i / rows.bound) * own_channels;
    Unit values[own_channels];
    LACUNA_UNROLL
    for (int c = 0; c < own_channels; ++c) {
      values[c] = first + c < channels ? features[row * channels + first + c] : 0;
    }
    LACUNA_UNROLL
    for (int c = 0; c < own_channels; ++c) {
      if (first + c < channels) dense[layout.offset(cell, first + c)] = values[c];
    }
  }
};

template <class Unit>
void scatter_units(const Instance& exec, const CoordinateSet<>& set, const Buffer<char>& features,
                   std::int32_t channels, const DenseLayout& layout, const Port* port) {
  const RowCount rows = row_count(exec, set);
  for_each_index(
      exec, "lacuna::Engine::scatter",
      std::int64_t{rows.bound} * ceil_divide(channels, +Scatter<Unit>::own_channels),
      Scatter<Unit>{rows, cells_of(exec, set), reinterpret_cast<const Unit*>(features.data),
                    channels, port, layout});
}

}  // namespace

void load_ports(const Instance& exec, const Port* pinned, int count, Port* ports,
                std::int32_t* mismatch) {
  for_each_index(
      exec, "lacuna::Engine::load_ports", count, KOKKOS_LAMBDA(std::int64_t i) {
        ports[i] = pinned[i];
        if (i == 0) *mismatch = 0;
      });
}

StagedInput stage_input(const Instance& exec, const Port* port, std::int32_t capacity,
                        std::int64_t row_bytes, std::int32_t* non_finite) {
  StagedInput staged{allocate_matrix<std::int32_t, DefaultDevice>(exec, name, capacity, 4),
                     allocate_bytes<DefaultDevice>(exec, name, capacity * row_bytes),
                     allocate_buffer<std::int32_t, DefaultDevice>(exec, name, 1)};
  Coordinate* const cells = as_rows(staged.coordinates.data());
  char* const features = staged.features.data;
  std::int32_t* const count = staged.rows.data;
  // Pieces of features are spread over the threads, so that a CPU's share them evenly.
  const std::int64_t pieces = ceil_divide(capacity * row_bytes, +piece);
  const std::int64_t threads = larger<std::int64_t>(larger<std::int64_t>(pieces, capacity), 1);
  const std::int64_t spacing = on_host ? threads / larger<std::int64_t>(pieces, 1) : 1;
  for_each_index(
      exec, "lacuna::Engine::stage", threads, KOKKOS_LAMBDA(std::int64_t i) {
        const Port from = *port;
        std::int32_t rows = from.count != nullptr ? *from.count : from.rows;
        if (rows < 0 || rows > from.rows) rows = -1;
        if (i == 0) *count = rows;
        rows = smaller(rows, capacity);
        const std::int64_t start = i / spacing * piece;
        if (i % spacing == 0 && start < rows * row_bytes) {
          move_piece(i / spacing, from.values, features, rows * row_bytes);
          flag_non_finite(non_finite, static_cast<const half*>(from.values) + start / 2,
                          static_cast<int>(smaller(rows * row_bytes - start, +piece) / 2));
        }
        if (i >= rows) return;
        const std::int32_t* const row = from.coordinates + i * from.columns;
        cells[i] = {row[0],
                    {from.columns == 4 ? row[1] : 0, row[from.columns - 2], row[from.columns - 1]}};
      });
  return staged;
}

Buffer<char> gather_first_rows(const Instance& exec, const CoordinateSet<>& all,
                               const CoordinateSet<>& distinct, const Buffer<char>& features,
                               std::int64_t row_bytes) {
  const RowCount rows = row_count(exec, distinct);
  auto gathered = allocate_bytes<DefaultDevice>(exec, name, distinct.capacity() * row_bytes);
  const HashIndex index = hash_index(exec, all);
  const Coordinate* const cells = cells_of(exec, distinct);
  const char* const from = features.data;
  char* const to = gathered.data;
  const std::int64_t pieces = ceil_divide(row_bytes, +piece);
  for_each_index(
      exec, "lacuna::Engine::merge_repeats", rows.bound * pieces, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t row = i / pieces;
        if (row >= rows.get()) return;
        move_piece(i % pieces, from + index.find(cells[row]) * row_bytes, to + row * row_bytes,
                   row_bytes);
      });
  return gathered;
}

void flag_other_sites(const Instance& exec, const CoordinateSet<>& from,
                      const CoordinateSet<>& onto, std::int32_t* mismatch) {
  const RowCount sources = row_count(exec, from);
  const RowCount rows = row_count(exec, onto);
  const std::int32_t* const table =
      cached_table(exec, from, Geometry::submanifold(1), onto)->table.data();
  for_each_index(
      exec, "lacuna::Engine::compare_sites", larger(rows.bound, 1),
      KOKKOS_LAMBDA(std::int64_t slot) {
        if ((slot == 0 && rows.get() != sources.get()) ||
            (slot < rows.get() && table[slot] == not_found)) {
          Kokkos::atomic_fetch_or(mismatch, 1);
        }
      });
}

void clear_dense(const Instance& exec, const Port* port, std::int64_t bytes) {
  for_each_index(
      exec, "lacuna::Engine::clear", ceil_divide(bytes, +piece),
      KOKKOS_LAMBDA(std::int64_t i) { move_piece(i, nullptr, port->values, bytes); });
}

void scatter_dense(const Instance& exec, const CoordinateSet<>& set, const Buffer<char>& features,
                   const Plan::Value& form, const DenseLayout& layout, const Port* port) {
  const int bytes = size_of(form.type);
  const auto scatter =
      bytes <= 2 ? (bytes == 1 ? scatter_units<std::uint8_t> : scatter_units<std::uint16_t>)
                 : (bytes == 4 ? scatter_units<std::uint32_t> : scatter_units<std::uint64_t>);
  scatter(exec, set, features, form.channels, layout, port);
}

void export_sparse(const Instance& exec, const CoordinateSet<>& set, const Buffer<char>& features,
                   std::int64_t row_bytes, const Port* port) {
  constexpr std::int64_t cell_bytes = sizeof(Coordinate);
  const RowCount count = row_count(exec, set);
  const Coordinate* const cells = cells_of(exec, set);
  const char* const values = features.data;
  for_each_index(
      exec, "lacuna::Engine::export",
      ceil_divide(count.bound * larger(row_bytes, cell_bytes), +piece),
      KOKKOS_LAMBDA(std::int64_t i) {
        const Port to = *port;
        const std::int64_t rows = smaller(count.get(), to.rows);
        move_piece(i, values, to.values, rows * row_bytes);
        if (to.coordinates != nullptr) move_piece(i, cells, to.coordinates, rows * cell_bytes);
      });
}

void report_statuses(const Instance& exec, const Sets& sets, const std::int32_t* mismatch,
                     SetStatus* pinned) {
  constexpr std::size_t batch = 32;
  const std::size_t count = sets.size();
  for (std::size_t first = 0; first <= count; first += batch) {
    Kokkos::Array<const SetStatus*, batch> sources{};
    for (std::size_t i = first; i < smaller(first + batch, count); ++i) {
      sources[i - first] = as_status(Access::state(sets[i])->status);
    }
    for_each_index(
        exec, "lacuna::Engine::report",
        static_cast<std::int64_t>(smaller(+batch, count + 1 - first)),
        KOKKOS_LAMBDA(std::int64_t i) {
          SetStatus status = sources[i] != nullptr ? *sources[i] : SetStatus();
          status.inherits_fault = sources[i] != nullptr ? 0 : *mismatch;
          pinned[first + i] = status;
        });
  }
}

}  // namespace lacuna::detail
