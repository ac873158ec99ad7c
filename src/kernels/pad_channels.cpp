#include "kernels/pad_channels.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

/// A line is one group's input channels, of an input row or of a filter's tap.
struct Lines {
  const void* source;
  std::int64_t count;
};

template <class Unit, class Space>
void copy_lines(const Space& exec, Lines weights, Lines input, RowCount input_rows, int groups,
                int line_bytes, int line_chunks, char* padded) {
  constexpr int chunk_units = chunk_bytes / sizeof(Unit);
  using Chunk = Pack<Unit, chunk_units>;
  const int line_units = line_bytes / sizeof(Unit);

  for_each_index(
      exec, "lacuna::convolve::pad_channels", (weights.count + input.count) * line_chunks,
      KOKKOS_LAMBDA(std::int64_t i) {
        std::int64_t line = i / line_chunks;
        const int first = static_cast<int>(i - line * line_chunks) * chunk_units;
        const bool is_input = line >= weights.count;
        if (is_input) line -= weights.count;
        if (is_input && line >= std::int64_t{input_rows.get()} * groups) return;
        const Unit* const source =
            static_cast<const Unit*>(is_input ? input.source : weights.source) + line * line_units;
        Chunk chunk;
        for (int u = 0; u < chunk_units; ++u) {
          chunk.values[u] = first + u < line_units ? source[first + u] : Unit{0};
        }
        reinterpret_cast<Chunk*>(padded)[i] = chunk;
      });
}

}  // namespace

template <class Device>
Owner pad_channels(const Exec<Device>& exec, ConvProblem& problem) {
  const int line_bytes = problem.in_channels * size_of(problem.scalar);
  const auto lines_to_copy = [&](const void* source, std::int64_t count) {
    const bool is_whole = line_bytes % chunk_bytes == 0 && is_aligned(source, chunk_bytes);
    return Lines{source, is_whole ? 0 : count * problem.groups};
  };
  const Lines weights =
      lines_to_copy(problem.weights, std::int64_t{problem.out_channels} * problem.neighbors.taps);
  const Lines input = lines_to_copy(problem.input, problem.input_rows.bound);
  // A GPU fetches whole sectors of two chunks, so longer lines are padded to those.
  int line_chunks = ceil_divide(line_bytes, chunk_bytes);
  if (line_bytes % chunk_bytes != 0 && line_chunks > 1) line_chunks = round_up(line_chunks, 2);
  problem.in_channels = line_chunks * chunk_bytes / size_of(problem.scalar);
  if (weights.count + input.count == 0) return {};

  const std::int64_t padded_bytes = std::int64_t{line_chunks} * chunk_bytes;
  const auto storage =
      allocate_bytes<Device>(exec, "convolve", (weights.count + input.count) * padded_bytes);
  // Every scalar but int8 is a whole number of 16-bit units, so two kernels serve all.
  const auto copy = problem.scalar == ScalarType::i8 ? copy_lines<std::uint8_t, Exec<Device>>
                                                     : copy_lines<std::uint16_t, Exec<Device>>;
  copy(exec, weights, input, problem.input_rows, problem.groups, line_bytes, line_chunks,
       storage.data);

  if (weights.count > 0) problem.weights = storage.data;
  if (input.count > 0) problem.input = storage.data + weights.count * padded_bytes;
  return storage.owner;
}

template <class Device>
Owner pad_rows(const Exec<Device>& exec, ScalarType scalar, RowCount rows, int groups,
               const void*& values, std::int32_t& pitch) {
  ConvProblem without_weights;
  without_weights.scalar = scalar;
  without_weights.groups = groups;
  without_weights.in_channels = pitch;
  without_weights.input = values;
  without_weights.input_rows = rows;
  Owner copy = pad_channels<Device>(exec, without_weights);
  values = without_weights.input;
  pitch = without_weights.in_channels;
  return copy;
}

#define INSTANTIATE(Device)            \
  LACUNA_COMPILE(pad_channels<Device>) \
  LACUNA_COMPILE(pad_rows<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
