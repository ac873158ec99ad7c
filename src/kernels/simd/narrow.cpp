// With a few channels, listing pairs and moving sums costs more than the arithmetic. So here a
// row's sums stay in registers through all its taps, and a missing neighbour reads a row of zeros.

#include "kernels/simd/narrow.hpp"

#include "core/uneven_work.hpp"
#include "kernels/overflow.hpp"
#include "kernels/simd/blocks.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail {
namespace {

/// The sums of a block, which stay in the first-level cache.
constexpr int block_sums = 4096;
/// The routines may read this many values past the last row.
constexpr int spare_values = 16;

template <class T>
void widen_values(const SimdRoutines<T>& routines, const T* values, std::int64_t count,
                  Accumulator<T>* widened) {
  routines.widen(values, 0, adjacent_rows(), 1, static_cast<int>(count), widened, 0);
}

/// A copy in the type of the sums, with zeros before its first row and after its last.
template <class T>
Buffer<Accumulator<T>> widen_input(const Exec<HostDevice>& exec, const SimdRoutines<T>& routines,
                                   const void* input, std::int64_t count) {
  constexpr std::int64_t piece = 1 << 14;
  auto copy = allocate_lines<Accumulator<T>>(exec, "convolve", count + 2 * spare_values);
  std::fill_n(copy.data, spare_values, 0);
  copy.data += spare_values;
  std::fill_n(copy.data + count, spare_values, 0);
  for_each_index(exec, "lacuna::convolve::widen", ceil_divide(count, piece), [&](std::int64_t i) {
    widen_values(routines, static_cast<const T*>(input) + i * piece,
                 std::min(piece, count - i * piece), copy.data + i * piece);
  });
  return copy;
}

/// The copy that an OffsetTable refers to.
template <class T>
Buffer<Accumulator<T>> space_input(const Exec<HostDevice>& exec, const SimdRoutines<T>& routines,
                                   const void* input, std::int64_t rows) {
  constexpr std::int64_t stretch = OffsetTable::stretch_rows;
  const std::int64_t stretches = rows / stretch + 1;
  auto copy = allocate_buffer<Accumulator<T>, HostDevice>(exec, "convolve", rows + stretches);
  for_each_index(exec, "lacuna::convolve::widen", stretches, [&](std::int64_t i) {
    Accumulator<T>* const first = copy.data + OffsetTable::place_of(i * stretch);
    first[-1] = 0;
    widen_values(routines, static_cast<const T*>(input) + i * stretch,
                 std::min(stretch, rows - i * stretch), first);
  });
  return copy;
}

/// Whether enough taps have a neighbour, by a sample of the table.
bool is_dense_enough(const ConvProblem& problem, int width, int lanes) {
  constexpr int samples = 16;
  const Neighbors& stored = problem.neighbors;
  const std::int64_t rows = stored.rows.get();
  const int step = ceil_divide(stored.taps, 32);
  int seen = 0;
  int pairs = 0;
  for (int tap = 0; tap < stored.taps; tap += step) {
    for (int i = 0; i < samples; ++i, ++seen)
      pairs += stored.table[tap * stored.pitch + rows * (2 * i + 1) / (2 * samples)] != not_found
                   ? 1
                   : 0;
  }
  // In multiply-adds: what a tap costs here, and what a tap and a pair cost in a list.
  const int products = ceil_divide(problem.in_channels * width, lanes);
  const int listed_products = problem.in_channels * ceil_divide(width, lanes);
  return rows * stored.taps >= std::int64_t{2} * problem.input_rows.get() &&
         seen * (products + 1) <= seen * 2 + pairs * (listed_products + 14);
}

template <class T>
std::optional<Tile> convolve_rows(const Exec<HostDevice>& exec, const SimdRoutines<T>& routines,
                                  const ConvProblem& problem, const KernelPlan& plan) {
  using Sum = Accumulator<T>;
  const Neighbors& stored = problem.neighbors;
  const int in = problem.in_channels;
  const int out = problem.out_channels;
  const int width = narrow_width<Sum>(in, out);
  if (width > 2 * routines.lanes || !is_dense_enough(problem, width, routines.lanes))
    return std::nullopt;

  const std::int64_t filter_size = std::int64_t{stored.taps} * in;
  const auto weights = allocate_lines<Sum>(exec, "convolve", filter_size * width);
  std::fill_n(weights.data, filter_size * width, 0);
  for (int o = 0; o < out; ++o) {
    for (std::int64_t k = 0; k < filter_size; ++k) {
      const auto weight =
          static_cast<Sum>(static_cast<const T*>(problem.weights)[o * filter_size + k]);
      if (!std::isfinite(weight)) return std::nullopt;  // it would spoil the zeros
      weights.data[k * width + o] = weight;
    }
  }
  const OffsetTable compact = width == 1 && plan.offset_table ? plan.offset_table() : OffsetTable();
  const std::int64_t input_rows = problem.input_rows.get();
  Buffer<Sum> input;
  Buffer<Sum> spaced;
  if (compact.offsets != nullptr) spaced = space_input(exec, routines, problem.input, input_rows);
  if (compact.offsets == nullptr || compact.has_far_blocks)
    input = widen_input(exec, routines, problem.input, input_rows * in);
  const auto add_block = [&](std::int64_t first, int count, Sum* sums) {
    const std::int64_t base = first / OffsetTable::block_rows * stored.taps;
    if (compact.offsets != nullptr && compact.bases[base] != OffsetTable::far) {
      routines.narrow.convolve_offsets({compact.offsets + first * stored.taps, compact.bases + base,
                                        stored.taps, count, spaced.data, weights.data, sums});
    } else {
      routines.narrow.convolve({stored.table + first, stored.pitch, stored.taps, count, in, out,
                                input.data, weights.data, sums});
    }
  };
  // A block is finished as one long row.
  const int block_rows = std::min(block_sums / width, +OffsetTable::block_rows);
  T bias[block_sums];
  for (int r = 0; problem.bias != nullptr && r < block_rows; ++r)
    std::copy_n(static_cast<const T*>(problem.bias), out, bias + r * out);

  constexpr std::int64_t item_rows = std::int64_t{2} * OffsetTable::block_rows;
  const std::int64_t rows = stored.rows.get();
  const std::int64_t items = ceil_divide(rows, item_rows);
  const BetweenBlocks between_blocks(plan.between_blocks);
  for_each_index(exec, "lacuna::convolve::simd", items, [&](std::int64_t item) {
    alignas(cache_line) Sum sums[block_sums];
    const std::int64_t end = std::min(rows, (item + 1) * item_rows);
    for (std::int64_t first = item * item_rows; first < end; first += block_rows) {
      const auto count = static_cast<int>(std::min<std::int64_t>(block_rows, end - first));
      add_block(first, count, sums);
      const auto* const residual = static_cast<const T*>(problem.residual);
      T* const output = static_cast<T*>(problem.output) + first * out;
      routines.finish(sums, count * out, problem.bias != nullptr ? bias : nullptr,
                      residual != nullptr ? residual + first * out : nullptr, problem.activation,
                      output);
      if constexpr (std::is_same_v<T, half>) flag_non_finite(problem.overflow, output, count * out);
    }
    between_blocks();
  });
  return Tile{block_rows, width};
}

/// The wider of the two sides lies in the vector lanes.
template <class T>
void correlate_splits(const Exec<HostDevice>& exec, const SimdRoutines<T>& routines,
                      const GradientProblem& problem, const KernelPlan& plan) {
  using Sum = Accumulator<T>;
  constexpr int side = most_correlated_channels;
  constexpr int block_rows = most_block_rows;
  constexpr int item_taps = 32;
  const Neighbors& neighbors = problem.neighbors;
  const int in = problem.in_channels;
  const int out = problem.out_channels;
  const auto input =
      widen_input(exec, routines, problem.input, std::int64_t{problem.input_rows.get()} * in);
  const std::int64_t parts = ceil_divide(neighbors.taps, item_taps);
  const std::int64_t items = problem.splits * parts;
  const BetweenBlocks between_blocks(plan.between_blocks);

  const auto run_item = [&](int split, int first_tap) {
    const int taps = std::min(item_taps, neighbors.taps - first_tap);
    Sum sums[item_taps][side * side] = {};
    Sum upstream[block_rows * side + spare_values] = {};
    std::int32_t input_rows[block_rows];
    std::int32_t places[block_rows];
    const NarrowRows<Sum> inputs{input.data, input_rows, in};
    const NarrowRows<Sum> slopes{upstream, places, out};
    const std::int64_t start = std::int64_t{split} * problem.split_rows;
    const std::int64_t end =
        std::min<std::int64_t>(start + problem.split_rows, neighbors.rows.get());
    for (std::int64_t first = start; first < end; first += block_rows) {
      const auto rows = static_cast<int>(std::min<std::int64_t>(block_rows, end - first));
      widen_values(routines, static_cast<const T*>(problem.upstream) + first * out, rows * out,
                   upstream);
      for (int t = 0; t < taps; ++t) {
        const int count =
            list_block_pairs(routines, neighbors, first, rows, first_tap + t, input_rows, places);
        routines.narrow.correlate(
            {count, in >= out ? inputs : slopes, in >= out ? slopes : inputs, sums[t]});
      }
    }
    for (int i = 0; i < taps * out; ++i) {
      const int t = i / out;
      const int o = i % out;
      Sum* const line = static_cast<Sum*>(problem.sums) + problem.line(split, 0, o, first_tap + t);
      for (int c = 0; c < in; ++c) line[c] = sums[t][in >= out ? o * side + c : c * side + o];
    }
  };
  for_each_uneven(exec, "lacuna::weight_gradient::simd", items, [&](std::int64_t i, int) {
    run_item(static_cast<int>(i / parts), static_cast<int>(i % parts) * item_taps);
    between_blocks();
  });
}

}  // namespace

std::optional<Tile> try_simd_narrow(const Exec<HostDevice>& exec,
                                    const InstructionSet& instructions, const ConvProblem& problem,
                                    const KernelPlan& plan) {
  const Neighbors& stored = problem.neighbors;
  if (problem.groups != 1 || stored.table == nullptr || stored.order != nullptr ||
      larger(problem.in_channels, problem.out_channels) > most_narrow_channels) {
    return std::nullopt;
  }
  return with_scalar(problem.scalar, [&](auto scalar) {
    return convolve_rows(exec, instructions.routines<decltype(scalar)>(), problem, plan);
  });
}

GradientTile run_simd_narrow_gradient(const Exec<HostDevice>& exec,
                                      const InstructionSet& instructions,
                                      const GradientProblem& problem, const KernelPlan& plan) {
  with_scalar(problem.scalar, [&](auto scalar) {
    correlate_splits(exec, instructions.routines<decltype(scalar)>(), problem, plan);
  });
  return {problem.out_channels, problem.in_channels};
}

}  // namespace lacuna::detail
