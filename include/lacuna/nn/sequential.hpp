#pragma once

#include <lacuna/nn/convolutions.hpp>

#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

namespace lacuna::nn {

/// Runs its layers in order. They are named "0", "1" and so on, unless appended with a name.
template <class T, class Device = DefaultDevice>
class Sequential : public Module<T, Device> {
 public:
  Sequential() = default;

  /// A single Sequential is moved from, as ever; to nest one alone, append() it.
  template <class... Layers,
            class = std::enable_if_t<(std::is_base_of_v<Module<T, Device>, Layers> && ...)>>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <class Layer>
  auto& append(const std::string& name, Layer layer) {
    auto& added = this->add(name, std::move(layer));
    layers_.push_back(&added);
    return added;
  }
  template <class Layer>
  auto& append(Layer layer) {
    return append(std::to_string(layers_.size()), std::move(layer));
  }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  /// Throws InvalidArgument past the end.
  [[nodiscard]] Module<T, Device>& operator[](std::size_t index) const;

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] std::string description() const override { return "Sequential"; }

 protected:
  /// `activation(layers(x) + residual)`. A folded last convolution does all that in its kernel.
  Variable<T, Device> run(const Exec<Device>& exec, Variable<T, Device> x,
                          const std::optional<Variable<T, Device>>& residual,
                          const Activation& activation);
  void on_folding(const Exec<Device>* exec) override;

 private:
  class Folded;

  std::vector<Module<T, Device>*> layers_;
  /// After fold_batch_norms(), for each convolution at its place in `layers_`.
  std::vector<std::shared_ptr<Folded>> folded_;
};

}  // namespace lacuna::nn
