#include <lacuna/nn/activations.hpp>
#include <lacuna/nn/blocks.hpp>

#include "core/instantiate.hpp"

namespace lacuna::nn {

template <class T, class Device>
ConvBlock<T, Device>::ConvBlock(std::int32_t inputs, std::int32_t outputs, const Geometry& geometry,
                                const BatchNormConfig& norm) {
  this->append(Convolution<T, Device>(inputs, outputs, geometry, no_bias));
  this->append(BatchNorm<T, Device>(outputs, norm));
  this->append(ReLU<T, Device>());
}

template <class T, class Device>
ResidualBlock<T, Device>::ResidualBlock(std::int32_t inputs, std::int32_t outputs, Index3 kernel,
                                        const ConvConfig& convolution,
                                        const BatchNormConfig& norm) {
  this->append("conv1", SubMConv3D<T, Device>(inputs, outputs, kernel, convolution));
  this->append("bn1", BatchNorm<T, Device>(outputs, norm));
  this->append("relu", ReLU<T, Device>());
  this->append("conv2", SubMConv3D<T, Device>(outputs, outputs, kernel, convolution));
  this->append("bn2", BatchNorm<T, Device>(outputs, norm));
  if (inputs == outputs) return;
  auto& shortcut = this->add("downsample", Sequential<T, Device>());
  shortcut.append(SubMConv3D<T, Device>(inputs, outputs, 1, no_bias));
  shortcut.append(BatchNorm<T, Device>(outputs, norm));
  shortcut_ = &shortcut;
}

template <class T, class Device>
Variable<T, Device> ResidualBlock<T, Device>::forward(const Exec<Device>& exec,
                                                      const Variable<T, Device>& x) {
  return this->as_layer(exec, x.coords().communicator(), [&] {
    return this->run(exec, x, shortcut_ != nullptr ? (*shortcut_)(exec, x) : x, Activation::relu());
  });
}

#define INSTANTIATE(T, Device)         \
  template class ConvBlock<T, Device>; \
  template class ResidualBlock<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn
