#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

template <class T>
constexpr int mantissa_bits = std::is_same_v<T, half> ? 10 : 7;
template <class T>
constexpr int infinity_bits = 0x7fff >> mantissa_bits<T> << mantissa_bits<T>;

/// From the definition of the format. At the bits of infinity it gives the next power of two.
template <class T>
double value_of(int bits) {
  constexpr int m = mantissa_bits<T>;
  const int bias = (1 << (14 - m)) - 1;
  const int exponent = bits >> m;
  const int mantissa = bits % (1 << m) + (exponent > 0 ? 1 << m : 0);
  return std::ldexp(mantissa, std::max(exponent, 1) - bias - m);
}

}  // namespace

TEMPLATE_TEST_CASE("every 16-bit value decodes and rounds to nearest even", "", half, bfloat16) {
  using T = TestType;
  static_assert(sizeof(T) == 2 && std::is_trivial_v<T>);
  int wrong = 0;
  for (int bits = 0; bits < infinity_bits<T>; ++bits) {
    const double value = value_of<T>(bits);
    const double middle = (value + value_of<T>(bits + 1)) / 2;
    const bool is_right = static_cast<float>(T::from_bits(bits)) == value &&
                          T(value).bits() == bits && T(-value).bits() == (bits | 0x8000) &&
                          T(middle).bits() == bits + bits % 2 &&
                          T(std::nextafter(middle, 0.0)).bits() == bits &&
                          T(std::nextafter(middle, 1e300)).bits() == bits + 1 &&
                          T(-std::nextafter(middle, 0.0)).bits() == (bits | 0x8000);
    wrong += is_right ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(T(1e300).bits() == infinity_bits<T>);
  CHECK(static_cast<float>(T(-INFINITY)) == -INFINITY);
  CHECK(std::isnan(static_cast<float>(T(NAN))));
  CHECK(std::isnan(static_cast<float>(T(detail::bit_cast<float>(0x7f800001)))));
}

TEST_CASE("the 16-bit types have limits and compound assignment") {
  using Half = std::numeric_limits<half>;
  CHECK(Values{Half::lowest(), Half::max(), Half::min(), Half::epsilon(), Half::infinity()} ==
        Values{-65504, 65504, 0x1p-14, 0x1p-10, HUGE_VAL});
  using Brain = std::numeric_limits<bfloat16>;
  CHECK(Values{Brain::lowest(), Brain::min(), Brain::epsilon()} ==
        Values{-0x1.fep127, 0x1p-126, 0x1p-7});
  half value = 3;
  (((value += 5) -= 2) *= 3) /= 4;
  CHECK(value == 4.5F);
}

TEMPLATE_TEST_CASE("the device converts as the host does", "", half, bfloat16) {
  const auto wide = random_tensor<double>(Instance(), 301, 7, {Domain::bounded(9)}, 3);
  Values expected = values_of(wide);
  for (double& value : expected) value = TestType(value);
  const auto narrow = convert<TestType>(Instance(), wide);
  CHECK(same_coords(narrow, wide));
  CHECK(values_of(narrow) == expected);
  CHECK(values_of(convert<float>(Instance(), narrow)) == expected);
}

}  // namespace lacuna::test
