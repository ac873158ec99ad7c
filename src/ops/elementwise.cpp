#include <lacuna/ops/elementwise.hpp>

#include "core/draw.hpp"
#include "core/instantiate.hpp"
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

template <class Sum>
struct SignedSum {
  Sum sign;
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const { return a + sign * b; }
};

struct Product {
  template <class Sum>
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const {
    return a * b;
  }
};

template <class Sum>
struct Extreme {
  Sum sign;
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const {
    return sign * a > sign * b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

struct WhereGreater {
  template <class Sum>
  LACUNA_INLINE Sum operator()(Sum upstream, Sum a, Sum b) const {
    return a > b ? upstream : (a == b ? upstream / 2 : 0);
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

/// Writes some channels of the output from those of the input that lie `shift` further on.
template <class T>
struct CopyChannels {
  const T* input;
  std::int64_t input_channels;
  std::int64_t shift;
  T* output;
  std::int64_t output_channels;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    const T* const row = input + at.row * input_channels;
    const std::int64_t first = at.channel + shift;
    Run<T> values;
    if (first >= 0 && first + at.count <= input_channels) {
      values = load_run<T>(row + first, at.count);
    } else {
      LACUNA_EACH_LANE(i)
      values[i] = first + i >= 0 && first + i < input_channels ? row[first + i] : T{};
    }
    store_run(output + at.row * output_channels + at.channel, at.count, values);
  }
};

}  // namespace
}  // namespace detail

template <class To, class From, class Device>
SparseTensor<To, Device> convert(const Exec<Device>& exec, const SparseTensor<From, Device>& x) {
  using namespace detail;
  return apply<Device>(
      exec, "convert", {x},
      {{"bytes of the new scalar", sizeof(To)}, {nullptr, std::is_same_v<To, bfloat16>}}, [&] {
        return map_values(exec, new_tensor<To>(exec, "convert", x.coords(), x.channels()), Same(),
                          x);
      });
}

template <class T, class Device>
SparseTensor<T, Device> scale(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              double factor, double offset) {
  using namespace detail;
  using Sum = Accumulator<T>;
  return apply<Device>(exec, "scale", {x}, {{"factor", factor}, {"offset", offset}}, [&] {
    return map_values(exec, tensor_like(exec, "scale", x),
                      Affine<Sum>{static_cast<Sum>(factor), static_cast<Sum>(offset)}, x);
  });
}

template <class T, class Device>
SparseTensor<T, Device> combine(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                const SparseTensor<T, Device>& b, Binary operation) {
  using namespace detail;
  using Sum = Accumulator<T>;
  constexpr const char* names[] = {"add", "subtract", "multiply", "minimum", "maximum"};
  const char* const name = names[static_cast<int>(operation)];
  return apply<Device>(exec, name, {a, b}, {}, [&] {
    check_same_shape(name, a, b);
    const auto y = tensor_like(exec, name, a);
    const Sum sign = operation == Binary::subtract || operation == Binary::minimum ? -1 : 1;
    if (operation == Binary::multiply) return map_values(exec, y, Product(), a, b);
    if (operation < Binary::multiply) return map_values(exec, y, SignedSum<Sum>{sign}, a, b);
    return map_values(exec, y, Extreme<Sum>{sign}, a, b);
  });
}

template <class T, class Device>
SparseTensor<T, Device> where_greater(const Exec<Device>& exec,
                                      const SparseTensor<T, Device>& upstream,
                                      const SparseTensor<T, Device>& a,
                                      const SparseTensor<T, Device>& b) {
  using namespace detail;
  constexpr const char* name = "where_greater";
  return apply<Device>(exec, name, {upstream, a, b}, {}, [&] {
    check_same_shape(name, upstream, a);
    check_same_shape(name, a, b);
    return map_values(exec, tensor_like(exec, name, a), WhereGreater(), upstream, a, b);
  });
}

template <class T, class Device>
SparseTensor<T, Device> dropout(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                double probability, std::uint64_t seed) {
  using namespace detail;
  return apply<Device>(exec, "dropout", {x}, {{"probability", probability}, {"seed", seed}}, [&] {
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
  });
}

template <class T, class Device>
SparseTensor<T, Device> channel_range(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                      std::int32_t first, std::int32_t count) {
  using namespace detail;
  return apply<Device>(exec, "channel_range", {x}, {{"first", first}, {"count", count}}, [&] {
    const auto y = new_tensor<T>(exec, "channel_range", x.coords(), count);
    for_each_run(
        exec, "lacuna::channel_range", row_count(exec, x.coords()), count,
        CopyChannels<T>{x.features().data(), x.channels(), first, y.features().data(), count});
    return y;
  });
}

template <class T, class Device>
SparseTensor<T, Device> stack_channels(const Exec<Device>& exec,
                                       const std::vector<SparseTensor<T, Device>>& parts) {
  using namespace detail;
  constexpr const char* name = "stack_channels";
  if (parts.empty()) fail(name, "got no tensors, expected at least one");
  std::int64_t channels = 0;
  for (const auto& part : parts) channels += part.channels();
  return apply<Device>(
      exec, name, {parts.front()}, {{"parts", parts.size()}, {"new channels", channels}}, [&] {
        for (const auto& part : parts) {
          check_same_set(name, parts.front(), part);
          Call<Device>::note_reader(exec, part);
        }
        const auto y = new_tensor<T>(exec, name, parts.front().coords(), channels);
        T* output = y.features().data();
        for (const auto& part : parts) {
          for_each_run(
              exec, "lacuna::stack_channels", row_count(exec, y.coords()), part.channels(),
              CopyChannels<T>{part.features().data(), part.channels(), 0, output, channels});
          output += part.channels();
        }
        return y;
      });
}

#define INSTANTIATE(T, Device)                 \
  LACUNA_COMPILE(convert<double, T, Device>)   \
  LACUNA_COMPILE(convert<float, T, Device>)    \
  LACUNA_COMPILE(convert<half, T, Device>)     \
  LACUNA_COMPILE(convert<bfloat16, T, Device>) \
  LACUNA_COMPILE(scale<T, Device>)             \
  LACUNA_COMPILE(combine<T, Device>)           \
  LACUNA_COMPILE(where_greater<T, Device>)     \
  LACUNA_COMPILE(dropout<T, Device>)           \
  LACUNA_COMPILE(channel_range<T, Device>)     \
  LACUNA_COMPILE(stack_channels<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
