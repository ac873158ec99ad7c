// The operations on each value of one tensor, other than activations.

#include "core/draw.hpp"
#include "graph/define.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/map_values.hpp"

namespace lacuna {
namespace detail {
namespace {

struct Same {
  template <class Sum>
  LACUNA_INLINE Sum operator()(Sum x, Sum /*unused*/, Sum /*unused*/) const {
    return x;
  }
};

template <class Sum>
struct Affine {
  Sum factor;
  Sum offset;
  LACUNA_INLINE Sum operator()(Sum x, Sum /*unused*/, Sum /*unused*/) const {
    return x * factor + offset;
  }
};

template <class T>
struct Drop {
  using Sum = Accumulator<T>;
  const Coordinate* cells;
  std::uint64_t seed;
  std::uint64_t threshold;  ///< out of 2^32
  Sum gain;
  const T* input;
  T* output;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    const Coordinate cell = cells[at.row];
    std::uint64_t key = draw(seed, cell.batch);
    for (int axis = 0; axis < 3; ++axis) key = mix(key + cell.position[axis]);
    auto values = load_run<Sum>(input + at.offset, at.count);
    LACUNA_EACH_LANE(i) {
      values[i] = draw(key, at.channel + i) >> 32 < threshold ? 0 : values[i] * gain;
    }
    store_run(output + at.offset, at.count, values);
  }
};

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> ConvertOp::run(const Exec<Device>& exec, const AnyTensor<Device>& x) const {
  const auto from = [&](const auto& typed) {
    return map_values(exec, new_tensor<T>(exec, info.function, typed.coords(), typed.channels()),
                      Same(), typed);
  };
  return std::visit(from, x);
}

template <class T, class Device>
Variable<T, Device> ConvertOp::record(const Exec<Device>& exec,
                                      const AnyVariable<Device>& x) const {
  const auto from = [&](const auto& typed) {
    using From = typename std::decay_t<decltype(typed)>::value_type;
    return record_unary(exec, info.function, run<T, Device>(exec, typed.tensor()), typed,
                        [](const Exec<Device>& later, const Variable<T, Device>& upstream) {
                          return convert<From>(later, upstream);
                        });
  };
  return std::visit(from, x);
}

struct ScaleOp {
  static constexpr OpInfo info = {"Scale", "scale"};
  double factor = 1;
  double offset = 0;

  void fields(Fields& field) {
    field("factor", factor);
    field("offset", offset);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    using Sum = Accumulator<T>;
    return map_values(exec, tensor_like(exec, info.function, x),
                      Affine<Sum>{static_cast<Sum>(factor), static_cast<Sum>(offset)}, x);
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/,
                           const Variable<T, Device>& /*x*/) const {
    using Tensor = Variable<T, Device>;
    return
        [op = *this] LACUNA_RULE(Tensor) { gradients.set(0, scale(later, upstream, op.factor)); };
  }
};

struct DropoutOp {
  static constexpr OpInfo info = {"Dropout", "dropout"};
  double probability = 0;
  std::uint64_t seed = 0;

  void fields(Fields& field) {
    field("probability", probability);
    field("seed", seed);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    if (!(probability >= 0 && probability <= 1)) {
      fail("dropout", "got probability ", probability, ", expected 0 to 1");
    }
    const auto y = tensor_like(exec, "dropout", x);
    const auto gain = static_cast<Accumulator<T>>(probability < 1 ? 1 / (1 - probability) : 0);
    for_each_run(
        exec, "lacuna::dropout", row_count(exec, x.coords()), x.channels(),
        Drop<T>{cells_of(exec, x.coords()), seed, static_cast<std::uint64_t>(probability * 0x1p32),
                gain, x.features().data(), y.features().data()});
    return y;
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/,
                           const Variable<T, Device>& /*x*/) const {
    using Tensor = Variable<T, Device>;
    return [op = *this] LACUNA_RULE(Tensor) {
      gradients.set(0, apply<T, Device>(later, op, upstream));
    };
  }
};

LACUNA_DEFINE_OP(ConvertOp)
LACUNA_DEFINE_OP(ScaleOp)
LACUNA_DEFINE_OP(DropoutOp)

}  // namespace detail

template <class To, class From, class Device>
SparseTensor<To, Device> convert(const Exec<Device>& exec, const SparseTensor<From, Device>& x) {
  using namespace detail;
  return apply<To, Device>(exec, ConvertOp{scalar_type_of<To>}, AnyTensor<Device>(x));
}

template <class To, class From, class Device>
Variable<To, Device> convert(const Exec<Device>& exec, const Variable<From, Device>& x) {
  using namespace detail;
  return apply<To, Device>(exec, ConvertOp{scalar_type_of<To>}, AnyVariable<Device>(x));
}

template <class T, class Device>
SparseTensor<T, Device> scale(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              double factor, double offset) {
  return detail::apply<T, Device>(exec, detail::ScaleOp{factor, offset}, x);
}

template <class T, class Device>
Variable<T, Device> scale(const Exec<Device>& exec, const Variable<T, Device>& x, double factor,
                          double offset) {
  return detail::apply<T, Device>(exec, detail::ScaleOp{factor, offset}, x);
}

template <class T, class Device>
SparseTensor<T, Device> dropout(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                double probability, std::uint64_t seed) {
  return detail::apply<T, Device>(exec, detail::DropoutOp{probability, seed}, x);
}

template <class T, class Device>
Variable<T, Device> dropout(const Exec<Device>& exec, const Variable<T, Device>& x,
                            double probability, std::uint64_t seed) {
  return detail::apply<T, Device>(exec, detail::DropoutOp{probability, seed}, x);
}

#define INSTANTIATE(T, Device)                                                                  \
  template SparseTensor<double, Device> convert(const Exec<Device>&,                            \
                                                const SparseTensor<T, Device>&);                \
  template Variable<double, Device> convert(const Exec<Device>&, const Variable<T, Device>&);   \
  template SparseTensor<float, Device> convert(const Exec<Device>&,                             \
                                               const SparseTensor<T, Device>&);                 \
  template Variable<float, Device> convert(const Exec<Device>&, const Variable<T, Device>&);    \
  template SparseTensor<half, Device> convert(const Exec<Device>&,                              \
                                              const SparseTensor<T, Device>&);                  \
  template Variable<half, Device> convert(const Exec<Device>&, const Variable<T, Device>&);     \
  template SparseTensor<bfloat16, Device> convert(const Exec<Device>&,                          \
                                                  const SparseTensor<T, Device>&);              \
  template Variable<bfloat16, Device> convert(const Exec<Device>&, const Variable<T, Device>&); \
  template SparseTensor<T, Device> scale(const Exec<Device>&, const SparseTensor<T, Device>&,   \
                                         double, double);                                       \
  template Variable<T, Device> scale(const Exec<Device>&, const Variable<T, Device>&, double,   \
                                     double);                                                   \
  template SparseTensor<T, Device> dropout(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                           double, std::uint64_t);                              \
  template Variable<T, Device> dropout(const Exec<Device>&, const Variable<T, Device>&, double, \
                                       std::uint64_t);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
