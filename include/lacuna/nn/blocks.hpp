#pragma once

#include <lacuna/nn/sequential.hpp>

#include <cstdint>

namespace lacuna::nn {

/// A convolution without bias, batch norm and ReLU.
template <class T, class Device = DefaultDevice>
class ConvBlock : public Sequential<T, Device> {
 public:
  ConvBlock(std::int32_t inputs, std::int32_t outputs,
            const Geometry& geometry = Geometry::submanifold(3), const BatchNormConfig& norm = {});
  [[nodiscard]] std::string description() const override { return "ConvBlock"; }
};

/// `relu(x + bn2(conv2(relu(bn1(conv1(x))))))`, with submanifold convolutions. Where the width
/// changes, `x` first passes through `downsample`: a 1x1x1 convolution and a batch norm.
template <class T, class Device = DefaultDevice>
class ResidualBlock : public Sequential<T, Device> {
 public:
  ResidualBlock(std::int32_t inputs, std::int32_t outputs, Index3 kernel = 3,
                const ConvConfig& convolution = no_bias, const BatchNormConfig& norm = {});

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] std::string description() const override { return "ResidualBlock"; }

 private:
  Module<T, Device>* shortcut_ = nullptr;
};

}  // namespace lacuna::nn
