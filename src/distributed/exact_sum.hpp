// A sum of floating-point numbers that does not depend on their order, after the binned sums of
// Demmel and Nguyen. The range of exponents is cut into fixed *bins*, and each term into a whole
// multiple of each bin's unit. Those integers add exactly. Only the bin of the largest term and one
// or two below it are kept, and neither those nor what a term gives them depend on the order.

#pragma once

#include <lacuna/core/scalar.hpp>

#include "core/arithmetic.hpp"

#include <cmath>
#include <cstdint>

namespace lacuna::detail {

/// More could overflow a sum's integers, which makes it NaN.
constexpr std::int64_t most_exact_terms = 1 << 21;

/// Of float or double. It keeps at least 35 or 71 bits from the first of the largest term on.
template <class Real>
class ExactSum {
 public:
  /// Writes `count` sums, at most `width`. Sum j has `term(i, j)` for each i below `terms`.
  template <int width, class Term>
  static LACUNA_INLINE void of_columns(std::int64_t terms, int count, const Term& term,
                                       ExactSum* sums) {
    Real largest[width];
    for (int j = 0; j < count; ++j) largest[j] = 0;
    for (std::int64_t i = 0; i < terms; ++i) {
      for (int j = 0; j < count; ++j) largest[j] = larger<Real>(largest[j], std::fabs(term(i, j)));
    }
    double scales[width];
    for (int j = 0; j < count; ++j) scales[j] = power_of_two(-unit_exponent(bin_of(largest[j])));

    std::int64_t first = 0;
    do {
      const std::int64_t end = smaller(first + most_terms_in_double, terms);
      double parts[bins][width];
      for (auto& part : parts) {
        for (int j = 0; j < count; ++j) part[j] = 0;
      }
      for (std::int64_t i = first; i < end; ++i) {
        for (int j = 0; j < count; ++j) {
          double rest = term(i, j) * scales[j];
          for (int k = 0; k < bins; ++k) {
            const double whole = (rest + 0x1.8p52) - 0x1.8p52;
            parts[k][j] += whole;
            rest = (rest - whole) * 0x1p36;
          }
        }
      }
      for (int j = 0; j < count; ++j) {
        ExactSum sum;
        if (std::fabs(parts[0][j]) < 0x1p53) {
          for (int k = 0; k < bins; ++k)
            sum.words_[k] = static_cast<std::int64_t>(parts[k][j]) * tags;
          sum.words_[0] += bin_of(largest[j]);
        } else {
          for (std::int64_t i = 0; i < terms; ++i) sum.words_[1] |= infinities_in(term(i, j));
        }
        if (first != 0) sum += sums[j];
        sums[j] = sum;
      }
      first = end;
    } while (first < terms);
  }

  LACUNA_INLINE void operator+=(const ExactSum& other) {
    const int top = larger(tag(0), other.tag(0));
    ExactSum sum;
    int infinities = tag(1) | other.tag(1);
    for (int k = 0; k < bins; ++k) {
      const std::int64_t both = in_bin(top - k) + other.in_bin(top - k);
      const bool fits = both <= most_multiple && -both <= most_multiple;
      sum.words_[k] = fits ? both * tags : 0;
      if (!fits) infinities = positive | negative;
    }
    sum.words_[0] += top;
    sum.words_[1] += infinities;
    *this = sum;
  }

  [[nodiscard]] LACUNA_INLINE Real value() const {
    if (tag(1) != 0)
      return static_cast<Real>(tag(1) == positive ? HUGE_VAL
                                                  : (tag(1) == negative ? -HUGE_VAL : NAN));
    double sum = 0;
    for (int k = bins - 1; k >= 0; --k) sum = sum * 0x1p-36 + static_cast<double>(multiple(k));
    return static_cast<Real>(sum * power_of_two(unit_exponent(tag(0))));
  }

 private:
  static constexpr int bins = sizeof(Real) == 4 ? 2 : 3;
  static constexpr int bin_bits = 36;
  static constexpr int lowest_unit = -1008;
  static constexpr std::int64_t most_terms_in_double = 1 << 16;
  static constexpr std::int64_t most_multiple = most_exact_terms << (bin_bits - 1);
  static constexpr int tags = 64;
  /// A NaN counts as both.
  enum Infinity { positive = 1, negative = 2 };

  static LACUNA_INLINE double power_of_two(int exponent) {
    return bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
  }
  static LACUNA_INLINE int unit_exponent(int bin) { return lowest_unit + bin * bin_bits; }
  /// The lowest for which `size` is under half the unit of the next. It gives nothing to those.
  static LACUNA_INLINE int bin_of(double size) {
    const int exponent = static_cast<int>(bit_cast<std::uint64_t>(size) >> 52 & 0x7ff) - 1023;
    return larger(exponent + 1 - lowest_unit, 0) / bin_bits;
  }
  static LACUNA_INLINE int infinities_in(double term) {
    return (term < HUGE_VAL ? 0 : +positive) | (term > -HUGE_VAL ? 0 : +negative);
  }

  [[nodiscard]] LACUNA_INLINE int tag(int k) const {
    return static_cast<int>(words_[k] & (tags - 1));
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t multiple(int k) const { return words_[k] >> 6; }
  [[nodiscard]] LACUNA_INLINE std::int64_t in_bin(int bin) const {
    std::int64_t found = 0;
    for (int k = 0; k < bins; ++k) found = tag(0) - k == bin ? multiple(k) : found;
    return found;
  }

  /// From the highest bin down, the multiple of its unit times `tags`. The first word's tag is that
  /// bin, and the second's has the infinities among the terms.
  std::int64_t words_[bins] = {};
};

}  // namespace lacuna::detail
