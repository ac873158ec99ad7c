#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "graph/markers.hpp"

namespace lacuna::detail {

/// For the cells of a model's input, which have the stride tag that they were traced with.
inline SetOptions set_options(const InputOp& input, const Domain& domain, std::int32_t batch_size,
                              const Communicator& ranks) {
  SetOptions options{domain, input.is_list ? 1 : batch_size, input.stride.first_three()};
  options.communicator = ranks;
  options.refinement = input.refinement.first_three();
  options.fourth_stride = input.stride[3];
  options.fourth_refinement = input.refinement[3];
  return options;
}

}  // namespace lacuna::detail
