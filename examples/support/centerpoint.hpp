#pragma once

#include <lacuna/lacuna.hpp>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::examples {

/// The sparse backbone of the CenterPoint lidar detector (SpMiddleResNetFHD), with batch norm taken
/// as folded in, and seeded random weights. Axes are z, y, x.
template <class T>
class CenterPoint {
 public:
  static constexpr int input_channels = 5;
  static constexpr Index3 grid{41, 1440, 1440};

  struct Layer {
    std::string name;
    Geometry geometry;
    Weights<T> weights;
    Vector<T> bias;
    bool ends_block;  ///< adds the input of the layer before it
  };

  explicit CenterPoint(const Exec<DefaultDevice>& exec) {
    const Geometry same = Geometry::submanifold(3);
    add_layer(exec, "input", same, 16);
    for (int stage = 1; stage <= 4; ++stage) {
      const std::string name = "stage" + std::to_string(stage);
      const int channels = 8 << stage;
      if (stage > 1) {
        add_layer(exec, name + ".down", Geometry::strided(3, 2, {stage < 4 ? 1 : 0, 1, 1}),
                  channels);
      }
      for (const char* block : {".block1", ".block2"}) {
        add_layer(exec, name + block + ".a", same, channels);
        add_layer(exec, name + block + ".b", same, channels, true);
      }
    }
    add_layer(exec, "output", Geometry::strided({3, 1, 1}, {2, 1, 1}), 128);
  }

  /// Calls `after_layer(layer, input, output, choice)` once each layer is launched.
  template <class Observer>
  SparseTensor<T> run(const Exec<DefaultDevice>& exec, SparseTensor<T> x,
                      const Observer& after_layer) const {
    std::optional<SparseTensor<T>> block_input;
    for (const Layer& layer : layers_) {
      KernelChoice choice;
      ConvOptions<T> options;
      options.bias = layer.bias;
      options.activation = Activation::relu();
      options.report = &choice;
      if (layer.ends_block) options.residual = block_input;
      const SparseTensor<T> y = convolve(exec, x, layer.weights, layer.geometry, options);
      after_layer(layer, x, y, choice);
      block_input = x;
      x = y;
    }
    return x;
  }

  [[nodiscard]] SparseTensor<T> run(const Exec<DefaultDevice>& exec,
                                    const SparseTensor<T>& x) const {
    return run(exec, x, [](const auto&... /*ignored*/) {});
  }

 private:
  void add_layer(const Exec<DefaultDevice>& exec, const std::string& name, const Geometry& geometry,
                 int channels, bool ends_block = false) {
    const int inputs = layers_.empty() ? input_channels : layers_.back().weights.extent_int(0);
    const Index3 kernel = geometry.kernel();
    const Weights<T> weights(name, channels, kernel[0], kernel[1], kernel[2], inputs);
    const Vector<T> bias(name, channels);
    // Keeps values near 1 from layer to layer.
    fill_random(exec, weights, 2 * layers_.size(), std::sqrt(6.0 / (geometry.taps() * inputs)));
    fill_random(exec, bias, 2 * layers_.size() + 1, 0.1);
    layers_.push_back({name, geometry, weights, bias, ends_block});
  }

  std::vector<Layer> layers_;
};

}  // namespace lacuna::examples
