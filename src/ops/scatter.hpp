// Sums of values and of their squares would lose a small variance beside a large mean. So each few
// rows are summed about a centre of their own, and those results are merged by Chan's formula.

#pragma once

#include "ops/stretch.hpp"

#include <cstdint>

namespace lacuna::detail {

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
    const Sum share = static_cast<Sum>(other.count) / static_cast<Sum>(count + other.count);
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
    const Stretch head{stretch.first, smaller(stretch.rows, 8), stretch.channels};
    const Sum share = 1 / static_cast<Sum>(head.rows);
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

    Run<Scatter<Sum>> results;
    LACUNA_EACH_LANE(i) {
      const Sum offset = sums[i] / static_cast<Sum>(stretch.rows);
      results[i] = {stretch.rows, centre[i], offset, larger<Sum>(squares[i] - offset * sums[i], 0)};
    }
    return results;
  }
};

}  // namespace lacuna::detail
