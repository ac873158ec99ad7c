#pragma once

#include <lacuna/deploy/model.hpp>
#include <lacuna/nn/module.hpp>

#include <memory>

namespace lacuna {

/// A model as an nn::MultiModule on features of type `T`, which can be differentiated, trained,
/// traced and saved like any other. Waits for `exec`.
///
/// The model's weights become its parameters. Those of a convolution are named `weight` and `bias`
/// after its node. A model has its batch norms folded and no dropout, so the module does the same
/// in training and in evaluation. It uses no int8 ranges, and it gives a dense output as the sparse
/// tensor that this is made from.
template <class T, class Device = DefaultDevice>
std::unique_ptr<nn::Module<T, Device>> to_module(const Exec<Device>& exec, const Model& model);

}  // namespace lacuna
