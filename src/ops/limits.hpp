#pragma once

#include "core/fail.hpp"

#include <cstdint>

namespace lacuna::detail {

// Within these, kernels can keep the bytes of one row or one filter in 32 bits.
constexpr std::int64_t max_channels = 1 << 20;
constexpr std::int64_t max_filter_values = 1 << 27;

inline void check_channels(const char* operation, std::int64_t channels) {
  if (channels < 1 || channels > max_channels) {
    fail(operation, "got ", channels, " channels, expected 1 to ", max_channels);
  }
}

/// `values` are the weights of one output channel.
inline void check_filter_size(const char* operation, std::int64_t values) {
  if (values > max_filter_values) {
    fail(operation, "got ", values, " weights per output channel, expected at most ",
         max_filter_values);
  }
}

inline void check_groups(const char* operation, std::int32_t groups, std::int64_t inputs,
                         std::int64_t outputs) {
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    fail(operation, "got ", groups, " groups, expected a divisor of both ", inputs, " input and ",
         outputs, " output channels");
  }
}

}  // namespace lacuna::detail
