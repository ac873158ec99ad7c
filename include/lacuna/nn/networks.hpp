#pragma once

#include <lacuna/nn/sequential.hpp>

#include <cstdint>
#include <memory>
#include <vector>

/// Ready-made networks. Each describes itself by architecture(), so a checkpoint can rebuild it. A
/// list of widths has 1 to 16 entries of up to 4096 channels, and a stage has up to 64 blocks.
namespace lacuna::nn {

struct ResNetConfig {
  std::int32_t inputs = 0;
  std::int32_t classes = 0;
  std::vector<std::int32_t> widths = {64, 128, 256, 512};
  std::int32_t blocks = 2;  ///< in each stage
};

/// Classifies whole samples: a ConvBlock; for each width a ConvBlock of stride 2 and residual
/// blocks; global average pooling; and a linear layer. The result has one row for each sample.
template <class T, class Device = DefaultDevice>
class ResNet : public Sequential<T, Device> {
 public:
  explicit ResNet(const ResNetConfig& config);
  [[nodiscard]] std::string description() const override { return "ResNet"; }
  [[nodiscard]] Architecture architecture() const override;

 private:
  ResNetConfig config_;
};

struct UNetConfig {
  std::int32_t inputs = 0;
  std::int32_t outputs = 0;
  /// The width at full resolution, and then after each halving.
  std::vector<std::int32_t> encoder = {32, 32, 64, 128, 256};
  /// The width after each doubling; one entry fewer.
  std::vector<std::int32_t> decoder = {256, 128, 96, 96};
  std::int32_t blocks = 2;  ///< in each stage
};

/// MinkUNet: two ConvBlocks; stages that halve the resolution with kernel 2; stages that double it
/// again and concatenate the encoder's features; and a linear layer. The result is on the input's
/// set.
template <class T, class Device = DefaultDevice>
class UNet : public Module<T, Device> {
 public:
  explicit UNet(const UNetConfig& config);
  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] std::string description() const override { return "UNet"; }
  [[nodiscard]] Architecture architecture() const override;

 private:
  using Stage = Sequential<T, Device>*;

  UNetConfig config_;
  std::vector<Stage> down_;
  std::vector<Stage> up_;
  std::vector<Stage> merge_;
  Stage head_;
};

/// The backbone of CenterPoint and BEVFusion, with CenterPoint's names and axes: z, y, x, on a grid
/// of 41 x 1440 x 1440 for nuScenes. to_dense() of its 128 channels feeds the detector.
template <class T, class Device = DefaultDevice>
class CenterPointBackbone : public Sequential<T, Device> {
 public:
  explicit CenterPointBackbone(std::int32_t inputs = 5);
  [[nodiscard]] std::string description() const override { return "CenterPointBackbone"; }
  [[nodiscard]] Architecture architecture() const override;

 private:
  std::int32_t inputs_;
};

/// The 19 sparse convolutions of PillarNet-18, `conv1` to `conv4` in OpenPCDet's names: from 32 to
/// 256 channels, on a grid of 1 x y x x. The dense `conv5` is not part of it.
template <class T, class Device = DefaultDevice>
class PillarNetBackbone : public Sequential<T, Device> {
 public:
  PillarNetBackbone();
  [[nodiscard]] std::string description() const override { return "PillarNetBackbone"; }
  [[nodiscard]] Architecture architecture() const override { return {"PillarNetBackbone", {}}; }
};

/// A new network of that kind. Throws InvalidArgument for an unknown name or a bad setting, or
/// before allocating a network that clearly has more than `most_parameters`.
template <class T, class Device = DefaultDevice>
std::unique_ptr<Module<T, Device>> make_network(const Architecture& architecture,
                                                double most_parameters = 0x1p60);

}  // namespace lacuna::nn
