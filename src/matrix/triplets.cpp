// Triplets are dealt to their rows by a counting sort, and each row then sorts its own by column
// and position. So the order in which threads raced leaves no trace. A pattern is transposed the
// same way.

#include <lacuna/matrix/batch_build.hpp>

#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "matrix/build_pattern.hpp"

#include <limits>

namespace lacuna::detail {
namespace {

struct Triplets {
  Strided<const std::int32_t> indices;
  /// How many steps of an index make a block.
  std::int32_t row_steps = 1;
  std::int32_t column_steps = 1;

  [[nodiscard]] LACUNA_INLINE std::int64_t size() const { return indices.extents[0]; }
  [[nodiscard]] LACUNA_INLINE std::int32_t matrix(std::int64_t t) const {
    return indices.extents[1] == 3 ? indices(t, 0) : 0;
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t row(std::int64_t t) const {
    return indices(t, indices.extents[1] - 2);
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t column(std::int64_t t) const {
    return indices(t, indices.extents[1] - 1);
  }
};

struct alignas(8) Key {
  std::int32_t column;
  std::int32_t triplet;

  [[nodiscard]] LACUNA_INLINE bool precedes(const Key& other) const {
    return column != other.column ? column < other.column : triplet < other.triplet;
  }
};

/// Shell's sort, which needs no memory and is an insertion sort on short rows.
LACUNA_INLINE void sort_keys(Key* keys, std::int32_t count) {
  std::int32_t gap = 1;
  while (gap < count / 9) gap = 3 * gap + 1;
  for (; gap > 0; gap /= 3) {
    for (std::int32_t i = gap; i < count; ++i) {
      const Key key = keys[i];
      std::int32_t j = i;
      for (; j >= gap && key.precedes(keys[j - gap]); j -= gap) keys[j] = keys[j - gap];
      keys[j] = key;
    }
  }
}

template <class Device>
struct SortedTriplets {
  Pattern<Device> pattern;
  Buffer<std::int32_t> offsets;  ///< of each row's keys
  Buffer<Key> keys;
};

template <class Device>
void check_triplets(const Exec<Device>& exec, const char* operation, const BatchLayout& layout,
                    const Triplets& triplets) {
  const std::int32_t patterns = layout.patterns();
  const std::int32_t rows = layout.rows * triplets.row_steps;
  const std::int32_t columns = layout.columns * triplets.column_steps;
  const auto fault = first_fault<Device>(
      exec, operation, triplets.size(), KOKKOS_LAMBDA(std::int64_t t) {
        return triplets.matrix(t) < 0 || triplets.matrix(t) >= patterns || triplets.row(t) < 0 ||
               triplets.row(t) >= rows || triplets.column(t) < 0 || triplets.column(t) >= columns;
      });
  if (!fault) return;
  const auto read = [&](std::int64_t from_end) {
    const std::int64_t axis = triplets.indices.extents[1] - from_end;
    return axis < 0 ? 0 : download<Device>(exec, &triplets.indices(*fault, axis), 1)[0];
  };
  const std::int32_t matrix = read(3);
  if (matrix < 0 || matrix >= patterns) {
    fail(operation, "triplet ", *fault, " names matrix ", matrix, ", expected one of ", patterns);
  }
  fail(operation, name_matrix(layout, matrix), " gets row ", read(2), " and column ", read(1),
       " from triplet ", *fault, ", expected them within ", rows, "x", columns);
}

template <class Device>
SortedTriplets<Device> sort_triplets(const Exec<Device>& exec, const char* operation,
                                     const batched::Shape& shape, const Triplets& triplets) {
  const BatchLayout layout = empty_layout(operation, shape);
  const std::int32_t rows = layout.rows;
  const auto counts =
      allocate_buffer<std::int32_t, Device>(exec, operation, layout.patterns() * rows);
  fill<Device>(exec, {{counts.data, counts.size * 4}});
  const auto place_buffer = allocate_buffer<std::int32_t, Device>(exec, operation, triplets.size());
  std::int32_t* const lengths = counts.data;
  std::int32_t* const places = place_buffer.data;
  for_each_index(
      exec, "lacuna::batched::triplets::count", triplets.size(), KOKKOS_LAMBDA(std::int64_t t) {
        const std::int32_t row = triplets.matrix(t) * rows + triplets.row(t) / triplets.row_steps;
        places[t] = Kokkos::atomic_fetch_add(lengths + row, 1);
      });

  const auto offset_buffer = offsets_of_counts<Device>(exec, operation, counts).offsets;
  const auto key_buffer = allocate_buffer<Key, Device>(exec, operation, triplets.size());
  const std::int32_t* const offsets = offset_buffer.data;
  Key* const keys = key_buffer.data;
  for_each_index(
      exec, "lacuna::batched::triplets::deal", triplets.size(), KOKKOS_LAMBDA(std::int64_t t) {
        const std::int32_t row = triplets.matrix(t) * rows + triplets.row(t) / triplets.row_steps;
        keys[offsets[row] + places[t]] = {triplets.column(t) / triplets.column_steps,
                                          static_cast<std::int32_t>(t)};
      });
  for_each_index(
      exec, "lacuna::batched::triplets::sort", counts.size,
      KOKKOS_LAMBDA(std::int64_t row) { sort_keys(keys + offsets[row], lengths[row]); });

  const auto pattern = build_pattern<Device>(
      exec, operation, shape,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int32_t* const own = offsets + matrix * rows + row;
        for (std::int32_t k = own[0]; k < own[1]; ++k) {
          if (k == own[0] || keys[k].column != keys[k - 1].column) writer.add(keys[k].column);
        }
      });
  return {pattern, offset_buffer, key_buffer};
}

/// `values` is [triplets, height, width], for each matrix in turn if the pattern is shared.
template <class T, class Space>
void sum_rows(const Space& exec, const Triplets& triplets, const std::int32_t* offsets,
              const Key* keys, const Strided<const T>& values, const BatchData<T>& a) {
  for_each_row(
      exec, "lacuna::batched::triplets::sum", a.matrices, a.rows,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row) {
        const std::int32_t* const own = offsets + (a.is_shared ? 0 : matrix * a.rows) + row;
        const std::int64_t first_value = a.is_shared ? matrix * triplets.size() : 0;
        std::int32_t entry = a.offsets_of(matrix)[row];
        T* block = nullptr;
        for (std::int32_t k = own[0]; k < own[1]; ++k) {
          if (k == own[0] || keys[k].column != keys[k - 1].column) {
            block = a.block(matrix, entry++);
            for (std::int32_t i = 0; i < a.block_size(); ++i) block[i] = 0;
          }
          const std::int32_t t = keys[k].triplet;
          T* const corner = block + triplets.row(t) % triplets.row_steps * a.block_width +
                            triplets.column(t) % triplets.column_steps;
          for (std::int32_t i = 0; i < values.extents[1]; ++i) {
            for (std::int32_t j = 0; j < values.extents[2]; ++j) {
              corner[i * a.block_width + j] += values(first_value + t, i, j);
            }
          }
        }
      });
}

template <class Device>
Transposition<Device> transpose_pattern(const Exec<Device>& exec, const Pattern<Device>& pattern) {
  constexpr const char* name = "batched::transpose";
  const BatchLayout layout = layout_of(pattern);
  const std::int64_t entries = layout.entries;
  const auto index_buffer = allocate_buffer<std::int32_t, Device>(exec, name, 3 * entries);
  const Strided<std::int32_t> swapped{index_buffer.data, {entries, 3, 1}, {3, 1, 1}};
  for_each_row(
      exec, "lacuna::batched::transpose::list", layout.patterns(), layout.rows,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row) {
        const std::int32_t* const own = layout.offsets_of(matrix) + row;
        for (std::int32_t entry = own[0]; entry < own[1]; ++entry) {
          swapped(entry, 0) = matrix;
          swapped(entry, 1) = layout.entry_columns[entry];
          swapped(entry, 2) = row;
        }
      });

  batched::Shape shape = pattern.shape();
  std::swap(shape.rows, shape.columns);
  std::swap(shape.block.rows, shape.block.columns);
  const auto sorted =
      sort_triplets<Device>(exec, name, shape, {{swapped.data, {entries, 3, 1}, {3, 1, 1}}});
  const auto source_buffer = allocate_buffer<std::int32_t, Device>(exec, name, entries);
  std::int32_t* const sources = source_buffer.data;
  const Key* const keys = sorted.keys.data;
  for_each_index(
      exec, "lacuna::batched::transpose::sources", entries,
      KOKKOS_LAMBDA(std::int64_t entry) { sources[entry] = keys[entry].triplet; });
  wait_for(exec);
  return {sorted.pattern, source_buffer};
}

}  // namespace

template <class T, class Device>
Matrices<T, Device> sum_triplets(const Exec<Device>& exec, const char* operation,
                                 const batched::Shape& shape,
                                 const Strided<const std::int32_t>& indices,
                                 const Strided<const T>& values, TripletUnit unit) {
  const BatchLayout layout = empty_layout(operation, shape);
  const std::int64_t count = indices.extents[0];
  if (indices.extents[1] != (layout.is_shared ? 2 : 3) || !fits_int32(count)) {
    fail(operation, "got indices of [", count, ", ", indices.extents[1], "], expected ",
         layout.is_shared ? "[N, 2] for a shared pattern" : "[N, 3]", ", with N at most ",
         std::numeric_limits<std::int32_t>::max());
  }
  if (layout.is_shared) {
    check_stacked(operation, "the View of values", values.extents[0], shape, count);
  } else if (values.extents[0] != count) {
    fail(operation, "got ", values.extents[0], " values, expected one for each of ", count,
         " triplets");
  }
  const bool has_blocks = unit == TripletUnit::block;
  if (has_blocks &&
      (values.extents[1] != layout.block_height || values.extents[2] != layout.block_width)) {
    fail(operation, "got blocks of ", values.extents[1], "x", values.extents[2], ", expected ",
         layout.block_height, "x", layout.block_width);
  }

  const Triplets triplets{indices, has_blocks ? 1 : layout.block_height,
                          has_blocks ? 1 : layout.block_width};
  check_triplets<Device>(exec, operation, layout, triplets);
  const auto sorted = sort_triplets<Device>(exec, operation, shape, triplets);
  auto a = new_matrices<T>(exec, sorted.pattern);
  sum_rows(exec, triplets, sorted.offsets.data, sorted.keys.data, values, data_of(a));
  wait_for(exec);
  return a;
}

template <class Device>
const Transposition<Device>& transposition_of(const Exec<Device>& exec,
                                              const Pattern<Device>& pattern) {
  const PatternState<Device>& state = BatchAccess::state(pattern);
  const std::lock_guard<std::mutex> lock(state.mutex);
  if (!state.transposition) state.transposition = transpose_pattern(exec, pattern);
  return *state.transposition;
}

#define INSTANTIATE_PATTERN(Device) LACUNA_COMPILE(transposition_of<Device>)
#define INSTANTIATE(T, Device) LACUNA_COMPILE(sum_triplets<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_PATTERN)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
