#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/simd/narrow_routines_for.hpp"
#include "kernels/simd/routines.hpp"

#if defined(__F16C__)
#include <immintrin.h>
#endif

namespace lacuna::detail {

/// The positions of each byte's set bits. AVX2 has no instruction to compress a vector.
struct SetBits {
  std::uint8_t of[256][8] = {};

  constexpr SetBits() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, count = 0; bit < 8; ++bit) {
        if ((byte >> bit & 1) != 0) of[byte][count++] = static_cast<std::uint8_t>(bit);
      }
    }
  }
};
inline constexpr SetBits set_bits;

/// The routines in the compiler's own vector types. `Isa` gives `vector_bytes`, `most_vectors`, and
/// `rows_for(vectors)`, the height of a register tile. It must be local to its source file, which
/// keeps code compiled for one instruction set from being linked into another's.
template <class T, class Isa>
class RoutinesFor {
 public:
  static SimdRoutines<T> table() {
    return {lanes,     Isa::most_vectors,
            list,      multiply<Isa::most_vectors>,
            scale,     widen,
            finish,    add_outer<Isa::most_vectors>,
            correlate, NarrowRoutinesFor<Sum, Isa>::table()};
  }

  /// For words of int8 or bfloat16, whose `Isa` also gives `dot(sums, word, weights)`.
  static SimdRoutines<T> word_table() {
    return {lanes,   Isa::most_vectors, list, multiply<Isa::most_vectors>, nullptr, widen, nullptr,
            nullptr, nullptr,           {}};
  }

 private:
  template <class>
  friend class Int8Finish;

  using Sum = SumOf<T>;
  static constexpr int lanes = Isa::vector_bytes / sizeof(Sum);
  static constexpr int strip_vectors = 6;
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Sum Vec __attribute__((vector_size(Isa::vector_bytes), may_alias));
  // NOLINTNEXTLINE(modernize-use-using)
  typedef Sum LooseVec __attribute__((vector_size(Isa::vector_bytes), may_alias, aligned(4)));

  /// The first `count` values, up to a whole vector, and zeros. It reads no others.
  static LACUNA_INLINE Vec load_first(const Sum* values, int count) {
    [[maybe_unused]] const int words = count * static_cast<int>(sizeof(Sum) / 4);
    // The macros alone do not tell, since a user's -march may allow wider vectors than these.
#if defined(__AVX512F__)
    if constexpr (Isa::vector_bytes == 64)
      return reinterpret_cast<Vec>(_mm512_maskz_loadu_epi32((1U << words) - 1, values));
#endif
#if defined(__AVX2__)
    if constexpr (Isa::vector_bytes == 32) {
      const __m256i mask =
          _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
      return reinterpret_cast<Vec>(
          _mm256_maskload_ps(reinterpret_cast<const float*>(values), mask));
    }
#endif
    if (count == lanes) return *reinterpret_cast<const LooseVec*>(values);
    Vec vector{};
    for (int i = 0; i < lanes; ++i) vector[i] = i < count ? values[i] : 0;
    return vector;
  }

  static int list(const std::int32_t* sources, int slots, std::int32_t* input_rows,
                  std::int32_t* sum_rows) {
    int count = 0;
#if defined(__AVX512F__)
    __m512i places = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    for (int first = 0; first < slots; first += 16) {
      const __m512i rows = _mm512_loadu_si512(sources + first);
      const __mmask16 exists =
          _mm512_mask_cmpneq_epi32_mask(_mm512_cmplt_epi32_mask(places, _mm512_set1_epi32(slots)),
                                        rows, _mm512_set1_epi32(not_found));
      _mm512_storeu_si512(input_rows + count, _mm512_maskz_compress_epi32(exists, rows));
      _mm512_storeu_si512(sum_rows + count, _mm512_maskz_compress_epi32(exists, places));
      count += __builtin_popcount(exists);
      places = _mm512_add_epi32(places, _mm512_set1_epi32(16));
    }
#elif defined(__AVX2__)
    const auto at = [](std::int32_t* values) { return reinterpret_cast<__m256i*>(values); };
    for (int first = 0; first < slots; first += 8) {
      const __m256i rows = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(sources + first));
      const unsigned missing = _mm256_movemask_ps(
          _mm256_castsi256_ps(_mm256_cmpeq_epi32(rows, _mm256_set1_epi32(not_found))));
      const unsigned exists = ~missing & ((1U << smaller(slots - first, 8)) - 1);
      const __m256i places = _mm256_cvtepu8_epi32(
          _mm_loadl_epi64(reinterpret_cast<const __m128i*>(set_bits.of[exists])));
      _mm256_storeu_si256(at(input_rows + count), _mm256_permutevar8x32_epi32(rows, places));
      _mm256_storeu_si256(at(sum_rows + count), _mm256_add_epi32(places, _mm256_set1_epi32(first)));
      count += __builtin_popcount(exists);
    }
#else
    for (int i = 0; i < slots; ++i) {  // with no branch to mispredict
      const std::int32_t row = sources[i];
      input_rows[count] = row;
      sum_rows[count] = i;
      count += row != not_found ? 1 : 0;
    }
#endif
    return count;
  }

  /// Asks for the input rows of the pairs from `first`, which no hardware prefetcher can guess.
  template <int rows>
  static LACUNA_INLINE void prefetch_inputs(const PairList<Sum>& pairs, int first, int depth) {
    constexpr int line_values = 64 / sizeof(Sum);
    for (int pair = first; pair < smaller(first + rows, pairs.count); ++pair) {
      const Sum* const input = pairs.input + pairs.input_rows[pair] * pairs.input_pitch;
      for (int k = 0; k < depth; k += line_values) __builtin_prefetch(input + k);
    }
  }

  /// Input rows are read where they lie. A tile that runs past the list repeats the last pair, and
  /// so stores the same sums twice.
  template <int rows, int vectors>
  static LACUNA_INLINE void multiply_tile(const PairList<Sum>& pairs, int first, const Sum* weights,
                                          int depth) {
    const Sum* inputs[rows];
    Vec* sums[rows];
    Vec tile[rows][vectors];
#pragma GCC unroll 16
    for (int r = 0; r < rows; ++r) {
      const int pair = smaller(first + r, pairs.count - 1);
      inputs[r] = pairs.input + pairs.input_rows[pair] * pairs.input_pitch;
      sums[r] = reinterpret_cast<Vec*>(pairs.sums + pairs.sum_rows[pair] * pairs.sums_pitch);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) tile[r][v] = sums[r][v];
    }
    const auto* line = reinterpret_cast<const Vec*>(weights);
    std::int64_t k = 0;
    do {
#pragma GCC unroll 16
      for (int r = 0; r < rows; ++r) {
        const Sum input = inputs[r][k];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          if constexpr (std::is_integral_v<T>) {
            tile[r][v] = Isa::dot(tile[r][v], input, line[v]);
          } else {
            tile[r][v] += input * line[v];
          }
        }
      }
      line += vectors;
    } while (++k < depth);
#pragma GCC unroll 16
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[r][v] = tile[r][v];
    }
  }

  template <int vectors>
  static void multiply(const PairList<Sum>& listed, const Sum* weights, int depth, int wanted) {
    if constexpr (vectors > 1) {
      if (wanted < vectors) return multiply<vectors - 1>(listed, weights, depth, wanted);
    }
    constexpr int rows = Isa::rows_for(vectors);
    const PairList<Sum> pairs = listed;  // a copy, which stores to the sums cannot alias
    int first = 0;
    for (; pairs.count - first > rows / 2; first += rows) {
      if (pairs.is_cold) prefetch_inputs<rows>(pairs, first + rows, depth);
      multiply_tile<rows, vectors>(pairs, first, weights, depth);
    }
    if (first < pairs.count) multiply_tile<rows / 2, vectors>(pairs, first, weights, depth);
  }

  /// Calls `strip(first_channel, vectors, last_lanes)` for strips of up to `most` vectors. It gets
  /// `vectors` as a constant, so that it can keep that many in registers.
  template <int most, class Strip>
  static LACUNA_INLINE void for_each_strip(int first, int channels, const Strip& strip) {
    for (; channels - first > (most - 1) * lanes; first += most * lanes) {
      strip(first, std::integral_constant<int, most>(),
            smaller(channels - first - (most - 1) * lanes, +lanes));
    }
    if constexpr (most > 1) for_each_strip<most - 1>(first, channels, strip);
  }

  template <int vectors>
  static LACUNA_INLINE Vec load_in_strip(const Sum* strip, int v, int last_lanes) {
    if (v == vectors - 1) return load_first(strip + v * lanes, last_lanes);
    return reinterpret_cast<const LooseVec*>(strip)[v];
  }

  static void scale(const PairList<Sum>& listed, const Sum* weights, int channels) {
    const PairList<Sum> pairs = listed;  // a copy, which stores to the sums cannot alias
    for_each_strip<strip_vectors>(0, channels, [=](int first, auto width, int last_lanes) {
      constexpr int vectors = decltype(width)::value;
      Vec factors[vectors];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v)
        factors[v] = reinterpret_cast<const Vec*>(weights + first)[v];
      for (int pair = 0; pair < pairs.count; ++pair) {
        const Sum* const input = pairs.input + pairs.input_rows[pair] * pairs.input_pitch + first;
        auto* const sums =
            reinterpret_cast<Vec*>(pairs.sums + pairs.sum_rows[pair] * pairs.sums_pitch + first);
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v)
          sums[v] += load_in_strip<vectors>(input, v, last_lanes) * factors[v];
      }
    });
  }

  template <int rows, int vectors>
  static LACUNA_INLINE void add_outer_tile(const OuterList<Sum>& pairs, int first_output) {
    const auto line = [&](int r) {
      return reinterpret_cast<Vec*>(pairs.sums + (first_output + r) * pairs.sums_pitch);
    };
    Vec tile[rows][vectors];
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i)
      tile[i / vectors][i % vectors] = line(i / vectors)[i % vectors];
    const auto* input = reinterpret_cast<const Vec*>(pairs.inputs);
    const Sum* const column = pairs.upstream + first_output;
    int pair = 0;
    do {
      const Sum* const upstream = column + pairs.upstream_rows[pair] * pairs.upstream_pitch;
#pragma GCC unroll 16
      for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) tile[r][v] += upstream[r] * input[v];
      }
      input += vectors;
    } while (++pair < pairs.count);
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i)
      line(i / vectors)[i % vectors] = tile[i / vectors][i % vectors];
  }

  template <int vectors>
  static void add_outer(const OuterList<Sum>& listed, int outputs, int wanted) {
    if constexpr (vectors > 1) {
      if (wanted < vectors) return add_outer<vectors - 1>(listed, outputs, wanted);
    }
    constexpr int rows = smaller(Isa::rows_for(vectors), spare_outer_lines);
    constexpr int last_rows = 4;
    const OuterList<Sum> pairs = listed;  // a copy, which stores to the sums cannot alias
    int first = 0;
    for (; outputs - first > last_rows; first += rows) add_outer_tile<rows, vectors>(pairs, first);
    if (first < outputs) add_outer_tile<last_rows, vectors>(pairs, first);
  }

  static void correlate(const PairList<Sum>& pairs, int channels, Sum* sums) {
    for_each_strip<strip_vectors>(0, channels, [&](int first, auto width, int last_lanes) {
      constexpr int vectors = decltype(width)::value;
      Vec* const line = reinterpret_cast<Vec*>(sums + first);
      Vec totals[vectors];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) totals[v] = line[v];
      for (int pair = 0; pair < pairs.count; ++pair) {
        const Sum* const input = pairs.input + pairs.input_rows[pair] * pairs.input_pitch + first;
        const auto* const upstream =
            reinterpret_cast<Vec*>(pairs.sums + pairs.sum_rows[pair] * pairs.sums_pitch + first);
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v)
          totals[v] += upstream[v] * load_in_strip<vectors>(input, v, last_lanes);
      }
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) line[v] = totals[v];
    });
  }

  /// widen() for rows that need no conversion, into rows of whole vectors.
  static void gather(const Sum* source, std::int64_t pitch, const std::int32_t* rows, int count,
                     int channels, Sum* destination, std::int64_t destination_pitch) {
    for_each_strip<strip_vectors>(0, channels, [=](int first, auto width, int last_lanes) {
      constexpr int vectors = decltype(width)::value;
      for (std::int64_t i = 0; i < count; ++i) {
        const Sum* const from = source + rows[i] * pitch + first;
        Sum* const to = destination + i * destination_pitch + first;
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v)
          reinterpret_cast<LooseVec*>(to)[v] = load_in_strip<vectors>(from, v, last_lanes);
      }
    });
  }

  /// destination = source, or += if `adds`.
  template <bool adds>
  static LACUNA_INLINE void widen_row(const T* __restrict source, int channels,
                                      Sum* __restrict destination) {
    int c = 0;
    if constexpr (std::is_same_v<T, Sum> && !adds) {
      // Left to itself, the compiler would call memcpy for every short row.
      for (; c + lanes <= channels; c += lanes) {
        *reinterpret_cast<LooseVec*>(destination + c) =
            *reinterpret_cast<const LooseVec*>(source + c);
        asm("");
      }
    }
#if defined(__F16C__)
    if constexpr (std::is_same_v<T, half>) {
      for (; c + 8 <= channels; c += 8) {
        const __m256 wide =
            _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + c)));
        _mm256_storeu_ps(destination + c, adds ? _mm256_loadu_ps(destination + c) + wide : wide);
      }
      for (; c < channels; ++c) {
        const float wide = _cvtsh_ss(source[c].bits());
        destination[c] = adds ? destination[c] + wide : wide;
      }
    }
#endif
    for (; c < channels; ++c) {
      const auto wide = static_cast<Sum>(source[c]);
      destination[c] = adds ? destination[c] + wide : wide;
    }
  }

  static void widen(const T* source, std::int64_t pitch, const std::int32_t* rows, int count,
                    int channels, Sum* destination, std::int64_t destination_pitch) {
    if constexpr (std::is_same_v<T, Sum>) {
      if (destination_pitch >= round_up(channels, +lanes))
        return gather(source, pitch, rows, count, channels, destination, destination_pitch);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      widen_row<false>(source + rows[i] * pitch, channels, destination + i * destination_pitch);
    }
  }

  static void finish(Sum* sums, int channels, const T* bias, const T* residual,
                     const Activation& activation, T* output) {
    if (bias != nullptr) widen_row<true>(bias, channels, sums);
    if (residual != nullptr) widen_row<true>(residual, channels, sums);
    apply_activation(activation, sums, channels);
    int c = 0;
#if defined(__F16C__)
    if constexpr (std::is_same_v<T, half>) {
      for (; c + 8 <= channels; c += 8) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(output + c),
                         _mm256_cvtps_ph(_mm256_loadu_ps(sums + c), _MM_FROUND_TO_NEAREST_INT));
      }
    }
#endif
    for (; c < channels; ++c) output[c] = static_cast<T>(sums[c]);
  }
};

/// Defines `name<T>()` for the local type `Isa`.
#define LACUNA_DEFINE_SIMD_ROUTINES(name, Isa) \
  template <class T>                           \
  SimdRoutines<T> name() {                     \
    return RoutinesFor<T, Isa>::table();       \
  }                                            \
  template SimdRoutines<double> name();        \
  template SimdRoutines<float> name();         \
  template SimdRoutines<half> name();          \
  template SimdRoutines<bfloat16> name();

}  // namespace lacuna::detail
