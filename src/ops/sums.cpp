#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/distribution.hpp>
#include <lacuna/ops/sums.hpp>

#include "core/frame_reads.hpp"
#include "core/instantiate.hpp"
#include "graph/define.hpp"
#include "ops/column_sums.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class T>
struct Products {
  using Sum = Accumulator<T>;
  const T* a;
  const T* b;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<Sum> reduce(std::int64_t /*segment*/,
                                                            const Stretch& stretch) const {
    Run<Sum> sums = {};
    if (b == nullptr) {
      stretch.read<Sum, T>({a}, [&](RunPlace, const Run<Sum>* runs) {
        LACUNA_EACH_LANE(i) sums[i] += runs[0][i];
      });
    } else {
      stretch.read<Sum, T>({a, b}, [&](RunPlace, const Run<Sum>* runs) {
        LACUNA_EACH_LANE(i) sums[i] += runs[0][i] * runs[1][i];
      });
    }
    return sums;
  }
};

struct Totalling {
  Segments segments;
  int channels;
  Total kind;

  [[nodiscard]] LACUNA_INLINE bool is_per_channel() const { return kind >= Total::channel_sums; }
  [[nodiscard]] LACUNA_INLINE int results() const { return is_per_channel() ? channels : 1; }
  [[nodiscard]] LACUNA_INLINE double divisor() const {
    if (kind == Total::sum || kind == Total::channel_sums) return 1;
    return static_cast<double>(larger<std::int64_t>(segments.all_rows(), 1)) *
           (is_per_channel() ? 1 : channels);
  }
};

template <class Sum>
struct FinishTotal {
  Totalling totalling;
  const Sum* columns;
  Sum* results;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    double sum = columns[i];
    for (int c = 1; c < totalling.channels && !totalling.is_per_channel(); ++c) sum += columns[c];
    results[i] = static_cast<Sum>(sum / totalling.divisor());
  }
};

template <class T>
struct Spread {
  using Sum = Accumulator<T>;
  Totalling totalling;
  const Sum* factors;
  const T* input;
  T* output;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    const auto share = 1 / static_cast<Sum>(totalling.divisor());
    const auto factor = totalling.is_per_channel() ? load_run<Sum>(factors + at.channel, at.count)
                                                   : run_of(*factors);
    auto values = input != nullptr ? load_run<Sum>(input + at.offset, at.count) : run_of<Sum>(1);
    LACUNA_EACH_LANE(i) values[i] *= factor[i] * share;
    store_run(output + at.offset, at.count, values);
  }
};

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> total_of(const Exec<Device>& exec, const char* name,
                                              const SparseTensor<T, Device>& a, const T* b,
                                              Total kind, bool is_own_part = false) {
  using Sum = Accumulator<T>;
  checked_rows(exec, a.coords());  // a total cannot carry a deferred fault
  Totalling totalling{segments_of(exec, a.coords(), false), a.channels(), kind};
  if (is_own_part) totalling.segments.ranks = nullptr;
  const auto columns =
      sum_columns<T, Device>(exec, name, totalling.segments, a.channels(), a.features().data(), b);
  const auto y = new_tensor<Sum>(exec, name, row_list<Device>(exec, 1), totalling.results());
  for_each_index(exec, "lacuna::total", totalling.results(),
                 FinishTotal<Sum>{totalling, columns.data, y.features().data()});
  return y;
}

template <class T, class Device>
SparseTensor<T, Device> spread_over(const Exec<Device>& exec, const char* name,
                                    const SparseTensor<Accumulator<T>, Device>& factors,
                                    const CoordinateSet<Device>& coords, int channels,
                                    const T* input, Total kind) {
  const Totalling totalling{segments_of(exec, coords, false), channels, kind};
  if (factors.rows(exec) != 1 || factors.channels() != totalling.results()) {
    fail(name, "got ", factors.rows(exec), " rows of ", factors.channels(),
         " values to spread, expected 1 row of ", totalling.results());
  }
  const auto y = new_tensor<T>(exec, name, coords, channels);
  for_each_run(exec, "lacuna::spread", totalling.segments.rows, channels,
               Spread<T>{totalling, factors.features().data(), input, y.features().data()});
  return y;
}

void show(Fields& field, Total& kind) {
  field("kind", kind, {"sum", "mean", "channel_sums", "channel_means"});
}

Form total_form(const Form& input, Total kind) {
  return Form::tensor(SetForm::list(1), kind >= Total::channel_sums ? input.channels : 1);
}

}  // namespace

struct TotalOp {
  static constexpr OpInfo info = {"Total", "total"};
  Total kind = Total::sum;

  void fields(Fields& field) { show(field, kind); }
  [[nodiscard]] Form infer(const Forms& inputs) const { return total_form(inputs[0], kind); }

  template <class T, class Device>
  SparseTensor<Accumulator<T>, Device> run(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& x) const {
    return total_of<T, Device>(exec, info.function, x, nullptr, kind);
  }

  template <class T, class Device>
  Rule<Accumulator<T>, Device> gradient(const Wide<T, Device>& /*y*/,
                                        const Variable<T, Device>& x) const {
    using Sum = Wide<T, Device>;
    return [op = *this, coords = x.coords(), channels = x.channels()] LACUNA_RULE(Sum) {
      gradients.set(0, spread<T>(later, upstream, coords, channels, op.kind));
    };
  }
};

struct DotOp {
  static constexpr OpInfo info = {"Dot", "dot"};
  Total kind = Total::sum;

  void fields(Fields& field) { show(field, kind); }
  [[nodiscard]] Form infer(const Forms& inputs) const { return total_form(inputs[0], kind); }

  template <class T, class Device>
  SparseTensor<Accumulator<T>, Device> run(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& a,
                                           const SparseTensor<T, Device>& b) const {
    check_same_shape(info.function, a, b);
    return total_of<T, Device>(exec, info.function, a, b.features().data(), kind);
  }

  template <class T, class Device>
  Rule<Accumulator<T>, Device> gradient(const Wide<T, Device>& /*y*/, const Variable<T, Device>& a,
                                        const Variable<T, Device>& b) const {
    using Sum = Wide<T, Device>;
    return [op = *this, a, b] LACUNA_RULE(Sum) {
      if (gradients.wants(0)) gradients.set(0, scale_by(later, b, upstream, op.kind));
      if (gradients.wants(1)) gradients.set(1, scale_by(later, a, upstream, op.kind));
    };
  }
};

struct SpreadOp {
  static constexpr OpInfo info = {"Spread", "spread"};
  std::int32_t channels = 1;
  Total kind = Total::sum;
  ScalarType scalar = ScalarType::f32;

  void fields(Fields& field) {
    field("channels", channels);
    show(field, kind);
    field("scalar", scalar);
  }
  [[nodiscard]] Form infer(const Forms& inputs) const {
    return Form::tensor(inputs[1].set, channels);
  }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec,
                              const SparseTensor<Accumulator<T>, Device>& values,
                              const CoordinateSet<Device>& coords) const {
    return spread_over<T, Device>(exec, info.function, values, coords, channels, nullptr, kind);
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Wide<T, Device>& values,
                           const CoordinateSet<Device>& /*coords*/) const {
    using Tensor = Variable<T, Device>;
    check_single_row(info.function, values.coords());
    return [op = *this] LACUNA_RULE(Tensor) { gradients.set(0, total(later, upstream, op.kind)); };
  }
};

struct ScaleByOp {
  static constexpr OpInfo info = {"ScaleBy", "scale_by"};
  Total kind = Total::sum;

  void fields(Fields& field) { show(field, kind); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const SparseTensor<Accumulator<T>, Device>& factors) const {
    return spread_over<T, Device>(exec, info.function, factors, x.coords(), x.channels(),
                                  x.features().data(), kind);
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x,
                           const Wide<T, Device>& factors) const {
    using Tensor = Variable<T, Device>;
    check_single_row(info.function, factors.coords());
    return [op = *this, x, factors] LACUNA_RULE(Tensor) {
      if (gradients.wants(0)) gradients.set(0, scale_by(later, upstream, factors, op.kind));
      if (gradients.wants(1)) gradients.set(1, dot(later, upstream, x, op.kind));
    };
  }
};

LACUNA_DEFINE_OP(TotalOp)
LACUNA_DEFINE_OP(DotOp)
LACUNA_DEFINE_OP(SpreadOp)
LACUNA_DEFINE_OP(ScaleByOp)

template <class T, class Device>
Buffer<Accumulator<T>> sum_columns(const Exec<Device>& exec, const char* operation,
                                   const Segments& segments, int channels, const T* a, const T* b) {
  return column_sums<Accumulator<T>, Device>(exec, operation, segments, channels,
                                             Products<T>{a, b});
}

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> own_channel_sums(const Exec<Device>& exec,
                                                      const SparseTensor<T, Device>& x) {
  return total_of<T, Device>(exec, "total", x, nullptr, Total::channel_sums, true);
}

#define INSTANTIATE_DETAIL(T, Device)    \
  LACUNA_COMPILE(sum_columns<T, Device>) \
  LACUNA_COMPILE(own_channel_sums<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> total(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& x, Total kind) {
  return detail::apply<T, Device>(exec, detail::TotalOp{kind}, x);
}

template <class T, class Device>
Wide<T, Device> total(const Exec<Device>& exec, const Variable<T, Device>& x, Total kind) {
  return detail::apply<T, Device>(exec, detail::TotalOp{kind}, x);
}

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> dot(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                         const SparseTensor<T, Device>& b, Total kind) {
  return detail::apply<T, Device>(exec, detail::DotOp{kind}, a, b);
}

template <class T, class Device>
Wide<T, Device> dot(const Exec<Device>& exec, const Variable<T, Device>& a,
                    const Variable<T, Device>& b, Total kind) {
  return detail::apply<T, Device>(exec, detail::DotOp{kind}, a, b);
}

template <class T, class Device>
SparseTensor<T, Device> spread(const Exec<Device>& exec,
                               const SparseTensor<Accumulator<T>, Device>& values,
                               const CoordinateSet<Device>& coords, std::int32_t channels,
                               Total kind) {
  using namespace detail;
  return apply<T, Device>(exec, SpreadOp{channels, kind, scalar_type_of<T>}, values, coords);
}

template <class T, class Device>
Variable<T, Device> spread(const Exec<Device>& exec, const Wide<T, Device>& values,
                           const CoordinateSet<Device>& coords, std::int32_t channels, Total kind) {
  using namespace detail;
  return apply<T, Device>(exec, SpreadOp{channels, kind, scalar_type_of<T>}, values, coords);
}

template <class T, class Device>
SparseTensor<T, Device> scale_by(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const SparseTensor<Accumulator<T>, Device>& factors, Total kind) {
  return detail::apply<T, Device>(exec, detail::ScaleByOp{kind}, x, factors);
}

template <class T, class Device>
Variable<T, Device> scale_by(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& factors, Total kind) {
  return detail::apply<T, Device>(exec, detail::ScaleByOp{kind}, x, factors);
}

template <class T, class Device>
double item(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  if (detail::TraceAccess::id(x) != 0) detail::FrameReads::note("item");
  const std::int64_t rows = x.coords().global_rows(exec);
  if (rows != 1 || x.channels() != 1) {
    detail::fail("item", "got ", rows, " rows of ", x.channels(),
                 " channels, expected a single number");
  }
  const auto whole = gather_to_all(exec, x);
  return detail::download<Device>(exec, whole.features().data(), 1).front();
}

#define INSTANTIATE(T, Device)                                                                     \
  template SparseTensor<Accumulator<T>, Device> total(const Exec<Device>&,                         \
                                                      const SparseTensor<T, Device>&, Total);      \
  template Wide<T, Device> total(const Exec<Device>&, const Variable<T, Device>&, Total);          \
  template SparseTensor<Accumulator<T>, Device> dot(                                               \
      const Exec<Device>&, const SparseTensor<T, Device>&, const SparseTensor<T, Device>&, Total); \
  template Wide<T, Device> dot(const Exec<Device>&, const Variable<T, Device>&,                    \
                               const Variable<T, Device>&, Total);                                 \
  template SparseTensor<T, Device> spread<T, Device>(                                              \
      const Exec<Device>&, const SparseTensor<Accumulator<T>, Device>&,                            \
      const CoordinateSet<Device>&, std::int32_t, Total);                                          \
  template Variable<T, Device> spread<T, Device>(const Exec<Device>&, const Wide<T, Device>&,      \
                                                 const CoordinateSet<Device>&, std::int32_t,       \
                                                 Total);                                           \
  template SparseTensor<T, Device> scale_by(const Exec<Device>&, const SparseTensor<T, Device>&,   \
                                            const SparseTensor<Accumulator<T>, Device>&, Total);   \
  template Variable<T, Device> scale_by(const Exec<Device>&, const Variable<T, Device>&,           \
                                        const Wide<T, Device>&, Total);                            \
  template double item(const Exec<Device>&, const SparseTensor<T, Device>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
