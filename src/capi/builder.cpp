// The C calls that build a network. A builder is a module, whose checkpoint becomes the model.

#include <lacuna/io/checkpoint.hpp>
#include <lacuna/nn/convolutions.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/pooling.hpp>

#include "capi/model.hpp"
#include "coords/level.hpp"
#include "nn/input_forms.hpp"
#include "ops/limits.hpp"
#include "ops/support.hpp"

namespace lacuna::detail {
namespace {

/// Each layer runs on a few made-up cells as it is added, so that a misfit is refused by its own
/// call.
class Builder final : public nn::MultiModule<double> {
 public:
  /// Makes a value from those before it.
  using Layer = std::function<Value(const Instance& exec, const Values& earlier)>;

  Builder() { eval(); }

  static Builder& of(const char* operation, const lacuna_builder* handle) {
    void* const object = object_of(operation, HandleKind::builder, handle);
    require_kokkos(operation);
    return *static_cast<Builder*>(object);
  }

  [[nodiscard]] const Value& example(const char* operation, int value) const {
    if (value < 0 || value >= static_cast<int>(examples_.size())) {
      fail(operation, "got value ", value, ", expected one of the ", examples_.size(),
           " that this builder has made");
    }
    return examples_[value];
  }

  int add_input(const char* operation, std::int32_t channels, int cells_of) {
    InputForms forms = forms_;
    InputForm form{channels, {}, false, example_rows, forms.size()};
    if (cells_of != -1) {
      static_cast<void>(example(operation, cells_of));
      if (steps_[cells_of].layer)
        fail(operation, "value ", cells_of, " is a layer, expected an input or -1");
      form.cells_of = forms[steps_[cells_of].input].cells_of;
    }
    check_channels(operation, channels);
    forms.push_back(form);
    const Instance exec;
    const CoordinateSet<> cells =
        cells_of != -1
            ? examples_[cells_of].coords()
            : made_up_inputs<double, DefaultDevice>(exec, forms, Example::first).back().coords();
    examples_.emplace_back(exec, zero_tensor<double>(exec, operation, cells, channels));
    steps_.push_back({{}, forms_.size()});
    forms_ = std::move(forms);
    return static_cast<int>(steps_.size()) - 1;
  }

  int add_layer(Layer layer) {
    const NoGradient no_gradient;
    examples_.push_back(layer(Instance(), examples_));
    steps_.push_back({std::move(layer), 0});
    return static_cast<int>(steps_.size()) - 1;
  }

  /// `call` takes the child, the instance and the earlier values.
  template <class Child, class Call>
  int add_child(Child child, const Call& call) {
    auto held = std::make_unique<Child>(std::move(child));
    held->eval();
    const int value =
        add_layer([call, own = held.get()](const Instance& exec, const Values& earlier) {
          return call(*own, exec, earlier);
        });
    add("layer" + std::to_string(value), std::move(held));
    return value;
  }

  template <class Child>
  int add_child(Child child, int x) {
    return add_child(std::move(child),
                     [x](Child& own, const Instance& exec, const Values& earlier) {
                       return own(exec, earlier[x]);
                     });
  }

  void add_output(int value) { outputs_.push_back(value); }

  Checkpoint checkpoint(const char* operation, std::uint64_t seed) {
    if (outputs_.empty())
      fail(operation, "the network has no output; call lacuna_add_output first");
    const Instance exec;
    reset_parameters(exec, seed);
    Checkpoint made = make_checkpoint(
        exec, *this, made_up_inputs<double, DefaultDevice>(exec, forms_, Example::first));
    if (made.graph.text.empty())
      fail<Error>(operation, "cannot trace the network: ", made.graph.reason);
    return made;
  }

  Values forward_many(const Instance& exec, const Values& inputs) override {
    Values values;
    values.reserve(steps_.size());
    for (const Step& step : steps_)
      values.push_back(step.layer ? step.layer(exec, values) : inputs[step.input]);
    Values results;
    results.reserve(outputs_.size());
    for (const int output : outputs_) results.push_back(values[output]);
    return results;
  }
  [[nodiscard]] std::string description() const override { return "Network"; }

 private:
  static constexpr std::int32_t example_rows = 16;

  struct Step {
    Layer layer;  ///< empty for an input
    std::size_t input;
  };

  InputForms forms_;
  std::vector<Step> steps_;
  Values examples_;
  std::vector<int> outputs_;
};

using BuiltValues = Builder::Values;

/// `body` takes the Builder, and returns the new value.
template <class Body>
int layer_status(const char* operation, lacuna_builder* handle, int* y, const Body& body) {
  return status_of([&] {
    const CallName call(operation);
    Builder& builder = Builder::of(operation, handle);
    int& place = given(operation, "a place for the result", y);
    place = body(builder);
  });
}

Index3 three(const char* operation, const char* what, const std::int32_t* values) {
  given(operation, what, values);
  return {values[0], values[1], values[2]};
}

Geometry level_geometry(const Index3& kernel, const Index3& stride) {
  if (stride == 1) return Geometry::submanifold(kernel);
  Index3 padding = 0;
  for (int axis = 0; axis < 3; ++axis) {
    padding[axis] = static_cast<std::int32_t>(
        std::max<std::int64_t>(std::int64_t{kernel[axis]} - stride[axis] + 1, 0) / 2);
  }
  return Geometry::strided(kernel, stride, padding, 1, Support::floor);
}

/// How many times as large the cells of `x` are as those of `onto`.
Index3 level_ratio(const char* operation, const Builder& builder, int x, int onto) {
  const CoordinateSet<>& coarse = builder.example(operation, x).coords();
  const CoordinateSet<>& fine = builder.example(operation, onto).coords();
  Index3 ratio = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (coarse.stride()[axis] % fine.stride()[axis] != 0) {
      fail(operation, "value ", x, " has cells of size ", describe(Level(coarse)),
           ", expected a multiple of the ", describe(Level(fine)), " of value ", onto);
    }
    ratio[axis] = coarse.stride()[axis] / fine.stride()[axis];
  }
  return ratio;
}

void check_kind(const char* operation, int kind, int first, int last, const char* expected) {
  if (kind < first || kind > last) fail(operation, "got kind ", kind, ", expected a ", expected);
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

int lacuna_new_builder(lacuna_builder** builder) {
  constexpr const char* name = "new_builder";
  return status_of([&] {
    given(name, "a place for the builder", builder) = nullptr;
    require_kokkos(name);
    *builder =
        static_cast<lacuna_builder*>(new_handle(HandleKind::builder, std::make_unique<Builder>()));
  });
}

void lacuna_free_builder(lacuna_builder* builder) {
  if (builder == nullptr) return;
  status_of([&] {
    void* const object = release_handle("free_builder", HandleKind::builder, builder);
    if (Kokkos::is_initialized()) delete static_cast<Builder*>(object);
  });
}

int lacuna_add_input(lacuna_builder* builder, std::int32_t channels, int cells_of, int* y) {
  constexpr const char* name = "add_input";
  return layer_status(name, builder, y,
                      [&](Builder& own) { return own.add_input(name, channels, cells_of); });
}

int lacuna_add_convolution(lacuna_builder* builder, int x, std::int32_t channels,
                           const std::int32_t* kernel, const std::int32_t* stride, int has_bias,
                           int* y) {
  constexpr const char* name = "add_convolution";
  return layer_status(name, builder, y, [&](Builder& own) {
    const Geometry geometry =
        level_geometry(three(name, "a kernel size", kernel),
                       stride == nullptr ? Index3(1) : three(name, "a stride", stride));
    return own.add_child(nn::Convolution<double>(own.example(name, x).channels(), channels,
                                                 geometry, {has_bias != 0}),
                         x);
  });
}

int lacuna_add_transposed_convolution(lacuna_builder* builder, int x, int onto,
                                      std::int32_t channels, const std::int32_t* kernel,
                                      int has_bias, int* y) {
  constexpr const char* name = "add_transposed_convolution";
  return layer_status(name, builder, y, [&](Builder& own) {
    const Index3 ratio = level_ratio(name, own, x, onto);
    if (ratio == 1)
      fail(name, "values ", x, " and ", onto,
           " are on one level, expected the first to be coarser");
    const Geometry geometry = level_geometry(three(name, "a kernel size", kernel), ratio).inverse();
    return own.add_child(nn::Convolution<double>(own.example(name, x).channels(), channels,
                                                 geometry, {has_bias != 0}),
                         [x, onto](const nn::Convolution<double>& layer, const Instance& exec,
                                   const BuiltValues& values) {
                           return layer.onto(exec, values[x], values[onto].coords());
                         });
  });
}

int lacuna_add_activation(lacuna_builder* builder, int x, int activation, int* y) {
  constexpr const char* name = "add_activation";
  static_assert(static_cast<int>(Activation::Kind::softplus) == LACUNA_SOFTPLUS);
  return layer_status(name, builder, y, [&](Builder& own) {
    static_cast<void>(own.example(name, x));
    check_kind(name, activation, LACUNA_RELU, LACUNA_SOFTPLUS, "lacuna_activation");
    const Activation function = activation == LACUNA_LEAKY_RELU
                                    ? Activation::leaky_relu()
                                    : Activation{static_cast<Activation::Kind>(activation)};
    return own.add_layer([x, function](const Instance& exec, const BuiltValues& values) {
      return activate(exec, values[x], function);
    });
  });
}

int lacuna_add_norm(lacuna_builder* builder, int x, int norm, int* y) {
  constexpr const char* name = "add_norm";
  return layer_status(name, builder, y, [&](Builder& own) {
    const std::int32_t channels = own.example(name, x).channels();
    check_kind(name, norm, LACUNA_BATCH_NORM, LACUNA_LAYER_NORM, "lacuna_norm");
    if (norm == LACUNA_BATCH_NORM) return own.add_child(nn::BatchNorm<double>(channels), x);
    if (norm == LACUNA_LAYER_NORM) return own.add_child(nn::LayerNorm<double>(channels), x);
    return own.add_child(nn::InstanceNorm<double>(channels), x);
  });
}

int lacuna_add_pooling(lacuna_builder* builder, int x, int pooling, const std::int32_t* factor,
                       int* y) {
  constexpr const char* name = "add_pooling";
  return layer_status(name, builder, y, [&](Builder& own) {
    static_cast<void>(own.example(name, x));
    check_kind(name, pooling, LACUNA_AVERAGE_POOLING, LACUNA_MAX_POOLING, "lacuna_pooling");
    const Index3 size = three(name, "a factor", factor);
    const Geometry geometry = level_geometry(size, size);
    return own.add_layer([x, pooling, geometry](const Instance& exec, const BuiltValues& values) {
      return pooling == LACUNA_MAX_POOLING ? max_pool(exec, values[x], geometry)
                                           : average_pool(exec, values[x], geometry);
    });
  });
}

int lacuna_add_upsampling(lacuna_builder* builder, int x, int onto, int interpolation, int* y) {
  constexpr const char* name = "add_upsampling";
  return layer_status(name, builder, y, [&](Builder& own) {
    const Index3 ratio = level_ratio(name, own, x, onto);
    check_kind(name, interpolation, LACUNA_NEAREST, LACUNA_TRILINEAR, "lacuna_interpolation");
    const auto way =
        interpolation == LACUNA_NEAREST ? Interpolation::nearest : Interpolation::trilinear;
    return own.add_layer([x, onto, ratio, way](const Instance& exec, const BuiltValues& values) {
      return upsample(exec, values[x], ratio, values[onto].coords(), way);
    });
  });
}

int lacuna_add_combination(lacuna_builder* builder, int a, int b, int combination, int* y) {
  constexpr const char* name = "add_combination";
  return layer_status(name, builder, y, [&](Builder& own) {
    for (const int value : {a, b}) static_cast<void>(own.example(name, value));
    check_kind(name, combination, LACUNA_ADD, LACUNA_CONCATENATE, "lacuna_combination");
    return own.add_layer([a, b, combination](const Instance& exec, const BuiltValues& values) {
      if (combination == LACUNA_ADD) return add(exec, values[a], values[b]);
      if (combination == LACUNA_SUBTRACT) return subtract(exec, values[a], values[b]);
      if (combination == LACUNA_MULTIPLY) return multiply(exec, values[a], values[b], Join::inner);
      return concatenate(exec, values[a], values[b]);
    });
  });
}

int lacuna_add_output(lacuna_builder* builder, int x) {
  constexpr const char* name = "add_output";
  return status_of([&] {
    Builder& own = Builder::of(name, builder);
    static_cast<void>(own.example(name, x));
    own.add_output(x);
  });
}

int lacuna_build_model(lacuna_builder* builder, int scalar, std::int64_t seed,
                       lacuna_model** model) {
  constexpr const char* name = "build_model";
  return status_of([&] {
    given(name, "a place for the model", model) = nullptr;
    const LoadSettings settings{model_scalar(name, scalar)};
    *model = CModel::make({Builder::of(name, builder).checkpoint(name, seed), settings});
  });
}
