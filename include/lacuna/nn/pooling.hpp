#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/core/error.hpp>
#include <lacuna/nn/module.hpp>
#include <lacuna/ops/pooling.hpp>

#include <cmath>
#include <functional>
#include <utility>

/// Modules without parameters. See the functions of `ops/pooling.hpp`.
namespace lacuna::nn {

/// Any function as a module, for use in a Sequential.
template <class T, class Device = DefaultDevice>
class Function : public Module<T, Device> {
 public:
  using Body = std::function<Variable<T, Device>(const Exec<Device>&, const Variable<T, Device>&)>;

  Function(std::string description, Body body)
      : description_(std::move(description)), body_(std::move(body)) {}

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override {
    return this->as_layer(exec, x.coords().communicator(), [&] { return body_(exec, x); });
  }
  [[nodiscard]] std::string description() const override { return description_; }

 private:
  std::string description_;
  Body body_;
};

// `call` and the settings after it see the constructor's parameters, and `call` also `exec` and
// `x`.
#define LACUNA_FUNCTION_MODULE(Name, parameters, call, ...)                                        \
  template <class T, class Device = DefaultDevice>                                                 \
  struct Name : Function<T, Device> {                                                              \
    explicit Name parameters                                                                       \
        : Function<T, Device>(#Name, [=](const Exec<Device>& exec, const Variable<T, Device>& x) { \
          return call;                                                                             \
        }) {                                                                                       \
      this->add_settings(#Name, __VA_ARGS__);                                                      \
    }                                                                                              \
  };

LACUNA_FUNCTION_MODULE(MaxPool3D,
                       (const Geometry& geometry, std::optional<double> initial = std::nullopt,
                        const Walls& walls = {}, const Background& background = {}),
                       max_pool(exec, x, geometry, initial, walls, background),
                       with_walls(settings_of(geometry,
                                              {{"initial value", initial.value_or(-HUGE_VAL)}}),
                                  walls, background))
LACUNA_FUNCTION_MODULE(AvgPool3D,
                       (const Geometry& geometry, Divisor divisor = Divisor::active,
                        const Walls& walls = {}, const Background& background = {}),
                       average_pool(exec, x, geometry, divisor, walls, background),
                       with_walls(settings_of(geometry,
                                              {{"Divisor", static_cast<double>(divisor)}}),
                                  walls, background))
LACUNA_FUNCTION_MODULE(SumPool3D,
                       (const Geometry& geometry, const Walls& walls = {},
                        const Background& background = {}),
                       sum_pool(exec, x, geometry, walls, background),
                       with_walls(settings_of(geometry), walls, background))
LACUNA_FUNCTION_MODULE(MaxPool4D,
                       (const Geometry& geometry, std::optional<double> initial = std::nullopt),
                       max_pool(exec, x, geometry, initial),
                       settings_of(geometry, {{"initial value", initial.value_or(-HUGE_VAL)}}))
LACUNA_FUNCTION_MODULE(AvgPool4D, (const Geometry& geometry, Divisor divisor = Divisor::active),
                       average_pool(exec, x, geometry, divisor),
                       settings_of(geometry, {{"Divisor", static_cast<double>(divisor)}}))
LACUNA_FUNCTION_MODULE(SumPool4D, (const Geometry& geometry), sum_pool(exec, x, geometry),
                       settings_of(geometry))
LACUNA_FUNCTION_MODULE(Downsample, (Index3 factor), downsample(exec, x, factor),
                       {{"factor", factor}})
LACUNA_FUNCTION_MODULE(Upsample,
                       (Index3 factor, Interpolation interpolation = Interpolation::nearest,
                        const Walls& walls = {}, const Background& background = {}),
                       upsample(exec, x, factor, interpolation, walls, background),
                       with_walls({{"factor", factor},
                                   {"Interpolation", static_cast<double>(interpolation)}},
                                  walls, background))
LACUNA_FUNCTION_MODULE(GlobalSumPool, (), global_sum_pool(exec, x), {})
LACUNA_FUNCTION_MODULE(GlobalAvgPool, (), global_average_pool(exec, x), {})
LACUNA_FUNCTION_MODULE(GlobalMaxPool, (), global_max_pool(exec, x), {})
#undef LACUNA_FUNCTION_MODULE

/// Back onto the set from which a strided layer made the input's. If that set is gone, it throws
/// InvalidArgument.
template <class T, class Device = DefaultDevice>
struct Unpool3D : Module<T, Device> {
  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override {
    return this->as_layer(exec, x.coords().communicator(), [&] {
      const auto made = derivation(x.coords());
      if (!made || made->geometry.is_transposed() || made->geometry.stride_4d() == 1) {
        throw InvalidArgument("lacuna::" + description() +
                              ": got a set that no strided layer made, or whose source is gone; "
                              "call unpool() with the geometry and the set to return to");
      }
      return unpool(exec, x, made->geometry, made->source);
    });
  }
  [[nodiscard]] std::string description() const override { return "Unpool3D"; }
};

/// The same after a layer with four axes.
template <class T, class Device = DefaultDevice>
struct Unpool4D : Unpool3D<T, Device> {
  [[nodiscard]] std::string description() const override { return "Unpool4D"; }
};

}  // namespace lacuna::nn
