#pragma once

#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <cmath>
#include <limits>
#include <random>

namespace lacuna::test {

struct Expected {
  Values values;
  Values tolerances;
};

inline void compare(const Values& got, const Expected& expected, int channels) {
  REQUIRE(got.size() == expected.values.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - expected.values[i]) <= expected.tolerances[i]) continue;
    FAIL("row " << i / channels << ", channel " << i % channels << ": got " << got[i]
                << ", expected " << expected.values[i] << " within " << expected.tolerances[i]);
  }
}

/// Values between two guards of NaN, which spoil any result that reads them.
template <class T>
class Guarded {
 public:
  Guarded(const Values& values, bool is_misaligned)
      : size_(values.size()), guard_(is_misaligned ? 65 : 64) {
    Values padded(size_ + 2 * guard_, std::numeric_limits<double>::quiet_NaN());
    std::copy(values.begin(), values.end(), padded.data() + guard_);
    storage_ = upload<Vector<T>>(padded, padded.size());
  }

  [[nodiscard]] T* data() const { return storage_.data() + guard_; }

  /// Also checks that the guards are whole.
  [[nodiscard]] Values read() const {
    const Values all = download(storage_);
    const double* const first = all.data() + guard_;
    const auto is_nan = [](double value) { return std::isnan(value); };
    REQUIRE(std::all_of(all.data(), first, is_nan));
    REQUIRE(std::all_of(first + size_, all.data() + all.size(), is_nan));
    return {first, first + size_};
  }

 private:
  std::size_t size_;
  std::size_t guard_;
  Vector<T> storage_;
};

template <class T>
Values draw(std::mt19937& random, std::size_t count) {
  Values values(count);
  for (double& value : values) value = static_cast<T>(static_cast<double>(random()) * 0x1p-31 - 1);
  return values;
}

}  // namespace lacuna::test
