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

using Words = Pack<std::uint32_t, 4>;

/// The first `bytes` from any address, and then zeros. It reads the two chunks around them, which
/// takes a GPU less time than reading each value.
KOKKOS_FORCEINLINE_FUNCTION Words read_across(const char* from, int bytes) {
  const auto late = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % chunk_bytes);
  const auto* const chunks = reinterpret_cast<const Words*>(from - late);
  const Words low = chunks[0];
  const Words high = late + bytes > chunk_bytes ? chunks[1] : Words{};
  std::uint32_t words[8];
  LACUNA_UNROLL
  for (int w = 0; w < 8; ++w) words[w] = w < 4 ? low.values[w] : high.values[w - 4];
  LACUNA_UNROLL
  for (int w = 0; w < 6; ++w) words[w] = (late & 8) != 0 ? words[w + 2] : words[w];
  LACUNA_UNROLL
  for (int w = 0; w < 5; ++w) words[w] = (late & 4) != 0 ? words[w + 1] : words[w];
  Words result;
  LACUNA_UNROLL
  for (int w = 0; w < 4; ++w) {
    const std::uint64_t both = std::uint64_t{words[w + 1]} << 32 | words[w];
    const int kept_bits = 8 * larger(smaller(bytes - 4 * w, 4), 0);
    result.values[w] = static_cast<std::uint32_t>(both >> late % 4 * 8 & ((1ULL << kept_bits) - 1));
  }
  return result;
}

template <class Space>
void copy_lines(const Space& exec, Lines weights, Lines input, RowCount input_rows, int groups,
                int line_bytes, int line_chunks, char* padded) {
  for_each_brief_index(
      exec, "lacuna::convolve::pad_channels", (weights.count + input.count) * line_chunks,
      KOKKOS_LAMBDA(std::int64_t i) {
        std::int64_t line =
            fits_int32(i) ? static_cast<std::uint32_t>(i) / line_chunks : i / line_chunks;
        const int first = static_cast<int>(i - line * line_chunks) * chunk_bytes;
        const bool is_input = line >= weights.count;
        if (is_input) line -= weights.count;
        const std::int64_t lines =
            is_input ? std::int64_t{input_rows.get()} * groups : weights.count;
        if (line >= lines) return;
        const char* const source =
            static_cast<const char*>(is_input ? input.source : weights.source);
        const std::int64_t offset = line * line_bytes + first;
        const int bytes = smaller(line_bytes - first, chunk_bytes);
        auto* const to = reinterpret_cast<Words*>(padded) + i;
        if (bytes > 0 && offset >= chunk_bytes &&
            offset + 2 * std::int64_t{chunk_bytes} <= lines * line_bytes) {
          *to = read_across(source + offset, bytes);
          return;
        }
        *to = {};
        for (int b = 0; b < bytes; ++b) reinterpret_cast<char*>(to)[b] = source[offset + b];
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
  copy_lines(exec, weights, input, problem.input_rows, problem.groups, line_bytes, line_chunks,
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
