// The rules of operations that combine rows.

#include <lacuna/coords/row_list.hpp>

#include "autodiff/rectified_norm.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/trace_notes.hpp"
#include "coords/set_access.hpp"
#include "core/fail.hpp"
#include "core/saving.hpp"
#include "ops/rectified_norm.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

/// A gradient of one row must lie on the set of the row that it belongs to.
template <class Real, class Device>
void check_single_row(const char* operation, const Exec<Device>& exec,
                      const Variable<Real, Device>& x) {
  if (!same_coords(x.coords(), row_list<Device>(exec, 1))) {
    fail(operation, "got a parameter of ", x.coords().capacity(),
         " rows or on a grid, expected one row on row_list()");
  }
}

template <class Real, class Device>
Vector<const Real, Device> only_row(const Exec<Device>& exec,
                                    const std::optional<Variable<Real, Device>>& x) {
  if (!x) return {};
  check_single_row("normalize", exec, *x);
  return Kokkos::subview(x->features(), 0, Kokkos::ALL);
}

/// For a rule to capture. Fixed statistics are the caller's, and go on changing in training.
template <class Real, class Device>
class SavedStatistics {
 public:
  explicit SavedStatistics(const NormStatistics<Real, Device>& statistics) : values_(statistics) {}
  SavedStatistics(const SavedStatistics& other) : values_(other.values_) {
    auto* const saving = Saving<Device>::current();
    if (saving == nullptr || !values_.are_fixed) return;
    values_.mean = saving->copy_of(values_.mean);
    values_.variance = saving->copy_of(values_.variance);
  }
  SavedStatistics& operator=(const SavedStatistics&) = delete;
  ~SavedStatistics() = default;

  [[nodiscard]] const NormStatistics<Real, Device>& get() const { return values_; }

 private:
  NormStatistics<Real, Device> values_;
};

/// A batch norm with fixed statistics. The first two are the variance and the mean, and the others
/// may be empty.
TraceNote affine_note(double epsilon, std::vector<double> factors, std::vector<double> shifts,
                      const std::vector<double>& weight, const std::vector<double>& bias) {
  for (std::size_t c = 0; c < factors.size(); ++c) {
    factors[c] = (weight.empty() ? 1 : weight[c]) / std::sqrt(factors[c] + epsilon);
    shifts[c] = (bias.empty() ? 0 : bias[c]) - shifts[c] * factors[c];
  }
  return {TraceNote::Kind::affine, {}, {}, 1, std::move(factors), std::move(shifts)};
}

}  // namespace

template <class T, class Device>
Variable<T, Device> record_rectified_norm(const Exec<Device>& exec, const Variable<T, Device>& x,
                                          const Norm& norm,
                                          const std::optional<Wide<T, Device>>& weight,
                                          const std::optional<Wide<T, Device>>& bias,
                                          const NormStatistics<Accumulator<T>, Device>& statistics,
                                          const std::optional<Variable<T, Device>>& residual) {
  using Value = Variable<T, Device>;
  using Row = Vector<const Accumulator<T>, Device>;
  return together(x.coords(), [&] {
    const auto factors = only_row(exec, weight);
    const auto shifts = only_row(exec, bias);
    const auto y = rectified_norm<T, Device>(exec, x.tensor(), norm, statistics, factors, shifts,
                                             residual ? residual->features().data() : nullptr);
    std::optional<Value> sum;
    if (residual) sum = own_result(exec, y);
    // With a residual, the sign of the sum takes the place of the shifts.
    const auto rule = [x, norm, statistics = SavedStatistics(statistics), factors = Saved(factors),
                       shifts = Saved(residual ? Row() : shifts), sum] LACUNA_RULE(Value) {
      const Value g =
          sum ? times_derivative(later, upstream, *sum, Activation::relu(), 1) : upstream;
      const auto all =
          sum ? norm_gradients(later, g.tensor(), x.tensor(), norm, statistics.get(), factors.view)
              : rectified_norm_gradients<T, Device>(later, g.tensor(), x.tensor(), norm,
                                                    statistics.get(), factors.view, shifts.view);
      gradients.set(0, Value(later, all.input));
      gradients.set(1, Wide<T, Device>(later, all.weight));
      gradients.set(2, Wide<T, Device>(later, all.bias));
      gradients.set(3, g);
    };
    return record_new(exec, "normalize", y, {x, weight, bias, residual}, rule);
  });
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(record_rectified_norm<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
Variable<T, Device> remap(const Exec<Device>& exec, const Variable<T, Device>& x,
                          const RowMap<Device>& map, double background) {
  return detail::record_unary(
      exec, "remap", remap(exec, x.tensor(), map, background), x,
      [map](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return remap(later, upstream, map.transposed());
      });
}

template <class T, class Device>
Variable<T, Device> remap_max(const Exec<Device>& exec, const Variable<T, Device>& x,
                              const RowMap<Device>& map, std::optional<double> initial) {
  Winners<Device> winners;
  const bool is_recorded = is_recording() && x.needs_gradient();
  const auto y = remap_max(exec, x.tensor(), map, initial, is_recorded ? &winners : nullptr);
  return detail::record_unary(
      exec, "max pooling", y, x,
      [map, winners](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return Variable<T, Device>(later,
                                   remap_max_gradient(later, upstream.tensor(), map, winners));
      },
      Derivatives::first);
}

template <class T, class Device>
Variable<T, Device> with_coords(const Exec<Device>& exec, const Variable<T, Device>& x,
                                const CoordinateSet<Device>& coords) {
  auto y = detail::record_unary(
      exec, "with_coords", x.tensor().with_coords(exec, coords), x,
      [own = x.coords()](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return with_coords(later, upstream, own);
      });
  detail::TapeAccess::memory(y) = detail::TapeAccess::memory(x);  // they share their features
  return y;
}

template <class T, class Device>
Wide<T, Device> total(const Exec<Device>& exec, const Variable<T, Device>& x, Total kind) {
  return detail::record_unary(exec, "total", total(exec, x.tensor(), kind), x,
                              [coords = x.coords(), channels = x.channels(), kind](
                                  const Exec<Device>& later, const Wide<T, Device>& upstream) {
                                return spread<T>(later, upstream, coords, channels, kind);
                              });
}

template <class T, class Device>
Variable<T, Device> spread(const Exec<Device>& exec, const Wide<T, Device>& values,
                           const CoordinateSet<Device>& coords, std::int32_t channels, Total kind) {
  detail::check_single_row("spread", exec, values);
  return detail::record_unary(
      exec, "spread", spread<T>(exec, values.tensor(), coords, channels, kind), values,
      [kind](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return total(later, upstream, kind);
      });
}

template <class T, class Device>
Wide<T, Device> dot(const Exec<Device>& exec, const Variable<T, Device>& a,
                    const Variable<T, Device>& b, Total kind) {
  using Sum = Wide<T, Device>;
  const auto rule = [a, b, kind] LACUNA_RULE(Sum) {
    if (gradients.wants(0)) gradients.set(0, scale_by(later, b, upstream, kind));
    if (gradients.wants(1)) gradients.set(1, scale_by(later, a, upstream, kind));
  };
  return detail::record_new(exec, "dot", dot(exec, a.tensor(), b.tensor(), kind), {a, b}, rule,
                            Derivatives::higher);
}

template <class T, class Device>
Variable<T, Device> scale_by(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& factors, Total kind) {
  using Value = Variable<T, Device>;
  detail::check_single_row("scale_by", exec, factors);
  const auto rule = [x, factors, kind] LACUNA_RULE(Value) {
    if (gradients.wants(0)) gradients.set(0, scale_by(later, upstream, factors, kind));
    if (gradients.wants(1)) gradients.set(1, dot(later, upstream, x, kind));
  };
  return detail::record_new(exec, "scale_by", scale_by(exec, x.tensor(), factors.tensor(), kind),
                            {x, factors}, rule, Derivatives::higher);
}

template <class T, class Device>
Variable<T, Device> normalize(
    const Exec<Device>& exec, const Variable<T, Device>& x, const Norm& norm,
    const std::optional<Wide<T, Device>>& weight, const std::optional<Wide<T, Device>>& bias,
    const detail::NonDeduced<std::optional<NormStatistics<Accumulator<T>, Device>>>& statistics) {
  using Value = Variable<T, Device>;
  return detail::together(x.coords(), [&] {
    const auto used = statistics ? *statistics : norm_statistics(exec, x.tensor(), norm);
    const auto factors = detail::only_row(exec, weight);
    const auto rule = [x, norm, used = detail::SavedStatistics(used),
                       factors = detail::Saved(factors)] LACUNA_RULE(Value) {
      const auto all =
          norm_gradients(later, upstream.tensor(), x.tensor(), norm, used.get(), factors.view);
      gradients.set(0, Value(later, all.input));
      gradients.set(1, Wide<T, Device>(later, all.weight));
      gradients.set(2, Wide<T, Device>(later, all.bias));
    };
    const auto shifts = detail::only_row(exec, bias);
    const Value result = detail::record_new(
        exec, "normalize", normalize(exec, x.tensor(), norm, used, factors, shifts),
        {x, weight, bias}, rule);
    if (norm.kind != Norm::Kind::batch || !used.are_fixed) return result;
    return detail::noted(result, [&] {
      using detail::noted_values;
      return detail::affine_note(norm.epsilon, noted_values(exec, used.variance),
                                 noted_values(exec, used.mean), noted_values(exec, factors),
                                 noted_values(exec, shifts));
    });
  });
}

template <class T, class Device>
Wide<T, Device> cross_entropy(const Exec<Device>& exec, const Variable<T, Device>& logits,
                              const Labels<Device>& labels,
                              const PerChannel<T, Device>& class_weights, std::int32_t ignored) {
  const auto rule = [logits, ignored,
                     labels = detail::Saved<Vector<const std::int32_t, Device>>(labels),
                     weights = detail::Saved<Vector<const Accumulator<T>, Device>>(class_weights)](
                        const Exec<Device>& later, const Wide<T, Device>& upstream) {
    return Variable<T, Device>(
        later, cross_entropy_gradient(later, upstream.tensor(), logits.tensor(), labels.view,
                                      weights.view, ignored));
  };
  return detail::record_unary(exec, "cross_entropy",
                              cross_entropy(exec, logits.tensor(), labels, class_weights, ignored),
                              logits, rule, Derivatives::first);
}

#define INSTANTIATE(T, Device)                                                                  \
  template Variable<T, Device> remap(LACUNA_ON(T, Device), const RowMap<Device>&, double);      \
  template Variable<T, Device> remap_max(LACUNA_ON(T, Device), const RowMap<Device>&,           \
                                         std::optional<double>);                                \
  template Variable<T, Device> with_coords(LACUNA_ON(T, Device), const CoordinateSet<Device>&); \
  template Wide<T, Device> total(LACUNA_ON(T, Device), Total);                                  \
  template Variable<T, Device> spread<T, Device>(const Exec<Device>&, const Wide<T, Device>&,   \
                                                 const CoordinateSet<Device>&, std::int32_t,    \
                                                 Total);                                        \
  template Wide<T, Device> dot(LACUNA_ON(T, Device), const Variable<T, Device>&, Total);        \
  template Variable<T, Device> scale_by(LACUNA_ON(T, Device), const Wide<T, Device>&, Total);   \
  template Variable<T, Device> normalize(                                                       \
      LACUNA_ON(T, Device), const Norm&, const std::optional<Wide<T, Device>>&,                 \
      const std::optional<Wide<T, Device>>&,                                                    \
      const std::optional<NormStatistics<Accumulator<T>, Device>>&);                            \
  template Wide<T, Device> cross_entropy(LACUNA_ON(T, Device), const Labels<Device>&,           \
                                         const PerChannel<T, Device>&, std::int32_t);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
