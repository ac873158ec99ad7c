// Sums of values and of their squares would lose a small variance beside a large mean. So each few
// rows are summed about a centre of their own, and those results are merged by Chan's formula.

#pragma once

#include "ops/stretch.hpp"

#include <cmath>
#include <cstdint>

namespace lacuna::detail {

/// `part / whole`, which are counts. A GPU's exact division has branches, so each would have to end
/// before the next began, and small norms wait for nothing else.
template <class Sum>
LACUNA_INLINE Sum share_of(std::int32_t part, std::int32_t whole) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(Sum) == 4) return part == whole ? 1 : __fdividef(part, whole);
#endif
  return static_cast<Sum>(part) / static_cast<Sum>(whole);
}

/// `1 / sqrt(variance + epsilon)`, likewise without branches.
template <class Sum>
LACUNA_INLINE Sum gain_of(Sum variance, Sum epsilon) {
  const Sum square = variance + epsilon;
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(Sum) == 4) {
    const float first = rsqrtf(square);
    const float refined = fmaf(0.5F * first, fmaf(-square * first, first, 1), first);
    return std::isnan(refined) ? first : refined;
  }
#endif
  return 1 / std::sqrt(square);
}

/// Of some values.
template <class Sum>
struct alignas(16) Scatter {
  std::int32_t count = 0;
  Sum centre = 0;
  Sum offset = 0;   ///< of the mean from the centre, which keeps its low bits
  Sum squares = 0;  ///< of the deviations from the mean

  LACUNA_INLINE void operator+=(const Scatter& other) {
    if (other.count == 0) return;
    if (count == 0) centre = other.centre;
    const Sum gap = (other.centre - centre) + (other.offset - offset);
    const Sum share = share_of<Sum>(other.count, count + other.count);
    offset += gap * share;
    squares += other.squares + gap * share * (gap * static_cast<Sum>(count));
    count += other.count;
  }
  [[nodiscard]] LACUNA_INLINE double mean() const { return double{centre} + offset; }
};

template <class T>
struct ScatterTerms {
  using Sum = Accumulator<T>;
  const T* input;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<Scatter<Sum>> reduce(std::int64_t /*segment*/,
                                                                     const Stretch& stretch) const {
    // A mean of several rows, so that one outlier does not put the centre far from all the rest.
    const Stretch head{stretch.first, smaller(stretch.rows, 8), stretch.channels, stretch.step};
    const Sum share = share_of<Sum>(1, head.rows);
    Run<Sum> centre = {};
    head.read<Sum, T>({input}, [&](RunPlace, const Run<Sum>* x) {
      LACUNA_EACH_LANE(i) centre[i] += x[0][i] * share;
    });
    Run<Sum> sums = {};
    Run<Sum> squares = {};
    stretch.read<Sum, T>({input}, [&](RunPlace, const Run<Sum>* x) {
      LACUNA_EACH_LANE(i) {
        const Sum deviation = x[0][i] - centre[i];
        sums[i] += deviation;
        squares[i] += deviation * deviation;
      }
    });

    const Sum row_share = share_of<Sum>(1, stretch.rows);
    Run<Scatter<Sum>> results;
    LACUNA_EACH_LANE(i) {
      const Sum offset = sums[i] * row_share;
      results[i] = {stretch.rows, centre[i], offset, larger<Sum>(squares[i] - offset * sums[i], 0)};
    }
    return results;
  }
};

}  // namespace lacuna::detail
