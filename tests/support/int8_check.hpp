#pragma once

#include "support/conv_case.hpp"

namespace lacuna::test {

/// Runs a case in int8 on every kernel and tile. Its sums must equal the reference's exactly, and
/// each way of rescaling them must round rightly. With `is_2_4` the weights are pruned, and sparse
/// tensor cores take part where they can.
void check_every_int8_kernel(const ConvCase& test, bool is_2_4 = false);

}  // namespace lacuna::test
