#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/nn/module.hpp>

#include <cstdint>

namespace lacuna::nn {

template <class T, class Device = DefaultDevice>
class Activate : public Module<T, Device> {
 public:
  explicit Activate(const Activation& activation) : activation_(activation) {
    this->add_settings(Activate::description(), {{"slope", activation.slope}});
  }

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override {
    return this->as_layer(exec, x.coords().communicator(),
                          [&] { return activate(exec, x, activation_); });
  }
  [[nodiscard]] std::string description() const override {
    constexpr const char* names[] = {"Identity", "ReLU", "LeakyReLU", "Sigmoid", "Tanh",
                                     "SiLU",     "GELU", "Softplus",  "Abs"};
    return names[static_cast<int>(activation_.kind)];
  }
  [[nodiscard]] const Activation& activation() const { return activation_; }

 private:
  Activation activation_;
};

#define LACUNA_ACTIVATION_MODULE(Name, function)            \
  template <class T, class Device = DefaultDevice>          \
  struct Name : Activate<T, Device> {                       \
    Name() : Activate<T, Device>(Activation::function()) {} \
  };
LACUNA_ACTIVATION_MODULE(ReLU, relu)
LACUNA_ACTIVATION_MODULE(Sigmoid, sigmoid)
LACUNA_ACTIVATION_MODULE(Tanh, tanh)
LACUNA_ACTIVATION_MODULE(SiLU, silu)
LACUNA_ACTIVATION_MODULE(GELU, gelu)
LACUNA_ACTIVATION_MODULE(Softplus, softplus)
#undef LACUNA_ACTIVATION_MODULE

template <class T, class Device = DefaultDevice>
struct LeakyReLU : Activate<T, Device> {
  explicit LeakyReLU(double slope = 0.01) : Activate<T, Device>(Activation::leaky_relu(slope)) {}
};

/// Does nothing in evaluation. Its random state is the counter `seed`, which each use advances.
template <class T, class Device = DefaultDevice>
class Dropout : public Module<T, Device> {
 public:
  explicit Dropout(double probability = 0.5)
      : probability_(probability), seed_(this->add_counter("seed", true)) {
    this->add_settings("Dropout", {{"probability", probability, true}});
  }

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] std::string description() const override {
    return "Dropout(" + std::to_string(probability_).substr(0, 4) + ")";
  }

 private:
  double probability_;
  std::int64_t& seed_;
};

}  // namespace lacuna::nn
