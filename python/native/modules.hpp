// Looks into PyTorch's modules for a block of a convolution, a batch norm and a ReLU. An eager
// network asks at every layer, and in Python that would take as long as launching the block.

#pragma once

#include "batch_norm.hpp"
#include "tensors.hpp"

namespace lacuna::python {

/// How many of `layers`, from `first` on, do just what their classes were written to do: 3 with a
/// ReLU, 2 without, or else 0. `parts` has a dict for each part of a block, which gives the classes
/// that may play it the `forward` that they were written with.
int block_length(const nb::list& layers, std::size_t first, const nb::tuple& parts);

/// Null unless this BatchNorm1d is the usual kind, with weights and running statistics that suit
/// features like `x`. The result is valid as long as the module keeps its tensors.
std::optional<BatchNorm> norm_of(nb::handle module, nb::handle x, bool is_rectified);

}  // namespace lacuna::python
