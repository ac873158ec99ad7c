#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/cross_entropy.hpp>
#include <lacuna/ops/math.hpp>
#include <lacuna/ops/softmax.hpp>

#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/saving.hpp"
#include "graph/define.hpp"
#include "ops/column_sums.hpp"
#include "ops/conversions.hpp"
#include "ops/support.hpp"

#include <cmath>
#include <limits>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "cross_entropy";
/// Stands for a value in a tensor of labels that is no int32.
constexpr std::int32_t no_integer = std::numeric_limits<std::int32_t>::min();

template <class T>
KOKKOS_INLINE_FUNCTION int largest_channel(const T* row, int channels) {
  int best = 0;
  for (int c = 1; c < channels; ++c) best = row[c] > row[best] ? c : best;
  return best;
}

template <class T>
struct Rows {
  using Sum = Accumulator<T>;
  const T* logits;
  int classes;
  const std::int32_t* labels;
  const Sum* class_weights;
  std::int32_t ignored;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Sum weight(std::int64_t row) const {
    const std::int32_t label = labels[row];
    if (label == ignored || label < 0 || label >= classes) return 0;
    return class_weights != nullptr ? class_weights[label] : 1;
  }
};

/// A row's softmax is `exp(logit - top) / sum`.
template <class Sum>
struct Softmax {
  Sum top;
  Sum sum;
};

/// Writes each row's weight and its weighted loss.
template <class T>
struct RowTerms {
  using Sum = Accumulator<T>;
  Rows<T> rows;
  RowCount count;
  Sum* terms;
  Softmax<Sum>* softmax;  ///< may be null
  std::int32_t* fault;
  bool is_flag;  ///< `fault` becomes 1, and not the first row with a bad label

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    if (row >= count.get()) return;
    const std::int32_t label = rows.labels[row];
    if (label != rows.ignored && (label < 0 || label >= rows.classes)) {
      if (is_flag) Kokkos::atomic_fetch_or(fault, 1);
      if (!is_flag) Kokkos::atomic_fetch_min(fault, static_cast<std::int32_t>(row));
    }
    const Sum weight = rows.weight(row);
    terms[2 * row] = weight;
    terms[2 * row + 1] = 0;
    if (weight == 0) return;
    const T* const logits = rows.logits + row * rows.classes;
    const Sum top = logits[largest_channel(logits, rows.classes)];
    Sum sum = 0;
    for (int c = 0; c < rows.classes; ++c) sum += std::exp(logits[c] - top);
    terms[2 * row + 1] = weight * (std::log(sum) + (top - logits[label]));
    if (softmax != nullptr) softmax[row] = {top, sum};
  }
};

template <class T>
struct LogitGradient {
  using Sum = Accumulator<T>;
  Rows<T> rows;
  const Softmax<Sum>* softmax;
  const Sum* upstream;
  const Sum* total_weight;
  T* gradient;

  KOKKOS_INLINE_FUNCTION void operator()(RunPlace at) const {
    Run<Sum> values = {};
    if (const Sum weight = rows.weight(at.row); weight != 0) {
      const Softmax<Sum> own = softmax[at.row];
      const Sum factor = *upstream * (weight / *total_weight);
      const int wanted = rows.labels[at.row] - at.channel;
      values = load_run<Sum>(rows.logits + at.offset, at.count);
      LACUNA_EACH_LANE(i) {
        if (i < at.count)
          values[i] = factor * (std::exp(values[i] - own.top) / own.sum - (i == wanted ? 1 : 0));
      }
    }
    store_run(gradient + at.offset, at.count, values);
  }
};

template <class T, class Device>
Rows<T> labelled_rows(const SparseTensor<T, Device>& logits, const Labels<Device>& labels,
                      const PerChannel<T, Device>& weights, std::int32_t ignored) {
  if (labels.extent_int(0) != logits.capacity()) {
    fail(name, "got ", labels.extent(0), " labels, expected ", logits.capacity(),
         ", one for each row");
  }
  if (weights.size() != 0 && weights.extent_int(0) != logits.channels()) {
    fail(name, "got ", weights.size(), " class weights, expected ", logits.channels());
  }
  return {logits.features().data(), logits.channels(), labels.data(),
          weights.size() != 0 ? weights.data() : nullptr, ignored};
}

/// The total weight, and the total of the weighted losses.
template <class T, class Device>
Buffer<Accumulator<T>> sum_terms(const Exec<Device>& exec, const Rows<T>& rows,
                                 const CoordinateSet<Device>& coords,
                                 Softmax<Accumulator<T>>* softmax) {
  using Sum = Accumulator<T>;
  std::int32_t* const flag = fault_flag(coords);
  const RowCount count = flag != nullptr ? row_count(exec, coords) : RowCount{coords.rows(exec)};
  Segments segments = segments_of(exec, coords, false);
  segments.capacity = count.bound;
  const auto terms = allocate_buffer<Sum, Device>(exec, name, std::int64_t{2} * count.bound);
  Buffer<std::int32_t> fault{flag, 1, nullptr};
  if (flag == nullptr) {
    fault = allocate_buffer<std::int32_t, Device>(exec, name, 1);
    fill<Device>(exec, {{fault.data, sizeof(std::int32_t), 0x7f}});
  }
  for_each_index(exec, "lacuna::cross_entropy::rows", count.bound,
                 RowTerms<T>{rows, count, terms.data, softmax, fault.data, flag != nullptr});
  auto totals = sum_columns<Sum, Device>(exec, name, segments, 2, terms.data, nullptr);
  if (flag != nullptr) return totals;
  if (const std::int32_t row = download<Device>(exec, fault.data, 1).front(); row < count.bound) {
    const std::int32_t label = download<Device>(exec, rows.labels + row, 1).front();
    fail(name, "row ", row, " has ",
         label == no_integer ? "a label that is no int32" : "label " + std::to_string(label),
         ", expected one in [0, ", rows.classes, ") or the ignored ", rows.ignored);
  }
  return totals;
}

template <class Sum, class Space>
void divide_totals(const Space& exec, const Sum* totals, Sum* loss) {
  for_each_index(
      exec, "lacuna::cross_entropy::mean", 1,
      KOKKOS_LAMBDA(std::int64_t) { *loss = totals[0] != 0 ? totals[1] / totals[0] : 0; });
}

template <class U>
struct ReadLabels {
  const U* values;
  std::int32_t* labels;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    const double value = values[row];
    const bool is_whole = value > -0x1p31 && value < 0x1p31 && value == std::floor(value);
    labels[row] = is_whole ? static_cast<std::int32_t>(value) : no_integer;
  }
};

template <class Sum>
struct OneHot {
  const std::int32_t* labels;
  int classes;
  std::int32_t ignored;
  Sum* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int32_t label = labels[i / classes];
    output[i] = label != ignored && label == i % classes ? 1 : 0;
  }
};

/// The gradients for the logits and the class weights, by operations on Variables.
template <class Sum, class Device>
struct RecordedGradients {
  using Tensor = Variable<Sum, Device>;

  static Tensor one_hot(const Exec<Device>& exec, const Tensor& logits, const std::int32_t* labels,
                        std::int32_t ignored) {
    const auto y = new_tensor<Sum>(exec, name, logits.coords(), logits.channels());
    for_each_index(exec, "lacuna::cross_entropy::one_hot",
                   std::int64_t{y.rows(exec)} * y.channels(),
                   OneHot<Sum>{labels, y.channels(), ignored, y.features().data()});
    return own_result(exec, y);
  }

  static Tensor or_one(const Exec<Device>& exec, const Tensor& x) { return where(exec, x, x, 1); }

  RecordedGradients(const Exec<Device>& exec, const Tensor& upstream, const Tensor& given,
                    const std::int32_t* labels, const std::optional<Tensor>& class_weights,
                    std::int32_t ignored)
      : wanted(one_hot(exec, given, labels, ignored)),
        // An ignored row may hold anything.
        logits(where(exec, sum_over_channels(exec, wanted), given, 0)),
        weights(sum_over_channels(exec,
                                  class_weights ? multiply(exec, wanted, *class_weights) : wanted)),
        total_weight(or_one(exec, total(exec, weights))),
        share(divide(exec, upstream, total_weight)) {}

  [[nodiscard]] Tensor of_logits(const Exec<Device>& exec) const {
    const Tensor error = subtract(exec, softmax(exec, logits), wanted);
    return multiply(exec, error, multiply(exec, weights, share));
  }

  [[nodiscard]] Tensor of_class_weights(const Exec<Device>& exec) const {
    const Tensor logs = sum_over_channels(exec, where(exec, wanted, log_softmax(exec, logits), 0));
    const Tensor mean = divide(exec, dot(exec, weights, logs), total_weight);
    const Tensor excess = multiply(exec, wanted, subtract(exec, mean, logs));
    return multiply(exec, total(exec, excess, Total::channel_sums), share);
  }

  Tensor wanted;
  Tensor logits;
  Tensor weights;  ///< of each row
  Tensor total_weight;
  Tensor share;
};

template <class T, class Device>
Wide<T, Device> record_loss(const Exec<Device>& exec, const Variable<T, Device>& logits,
                            const Vector<const std::int32_t, Device>& labels,
                            const std::optional<Wide<T, Device>>& class_weights,
                            std::int32_t ignored) {
  using Sum = Accumulator<T>;
  using Loss = Wide<T, Device>;
  const auto row_of_weights = [class_weights]() -> Vector<const Sum, Device> {
    if (!class_weights) return {};
    return Kokkos::subview(class_weights->features(), 0, Kokkos::ALL);
  };
  const auto rule = [logits, ignored, class_weights, row_of_weights,
                     labels = Saved(labels)] LACUNA_RULE(Loss) {
    if (!is_recording() && !gradients.wants(1)) {
      const auto gradient = cross_entropy_gradient(later, upstream.tensor(), logits.tensor(),
                                                   labels.view, row_of_weights(), ignored);
      return gradients.set(0, Variable<T, Device>(later, gradient));
    }
    const RecordedGradients<Sum, Device> all(later, upstream, as_scalar<Sum>(later, logits),
                                             labels.view.data(), class_weights, ignored);
    if (gradients.wants(0)) gradients.set(0, as_scalar<T>(later, all.of_logits(later)));
    if (gradients.wants(1)) gradients.set(1, all.of_class_weights(later));
  };
  return record_new(exec, name,
                    cross_entropy(exec, logits.tensor(), labels, row_of_weights(), ignored),
                    {logits, class_weights}, rule, Derivatives::higher);
}

}  // namespace

/// It waits to learn whether all labels were valid.
struct CrossEntropyOp {
  static constexpr OpInfo info = {"CrossEntropy", name, OpInfo::waits};
  std::int32_t ignored = -1;

  void fields(Fields& field) { field("ignored", ignored); }
  [[nodiscard]] static Form infer(const Forms& /*inputs*/) {
    return Form::tensor(SetForm::list(1), 1);
  }

  template <class T, class Device>
  Variable<Accumulator<T>, Device> record(
      const Exec<Device>& exec, const Variable<T, Device>& logits,
      const AnyVariable<Device>& labels,
      const std::optional<Variable<Accumulator<T>, Device>>& class_weights) const {
    if (class_weights) check_single_row(name, class_weights->coords());
    const auto classes =
        allocate_vector<std::int32_t, Device>(exec, name, logits.coords().capacity());
    const auto read = [&](const auto& typed) {
      using U = typename std::decay_t<decltype(typed)>::value_type;
      check_same_set(name, logits, typed);
      if (typed.channels() != 1) {
        fail(name, "got labels of ", typed.channels(), " channels, expected 1, which is the class");
      }
      for_each_index(exec, "lacuna::cross_entropy::labels", typed.coords().rows(exec),
                     ReadLabels<U>{typed.features().data(), classes.data()});
    };
    std::visit(read, labels);
    return record_loss<T, Device>(exec, logits, classes, class_weights, ignored);
  }
};

LACUNA_DEFINE_OP(CrossEntropyOp)

}  // namespace detail

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> cross_entropy(const Exec<Device>& exec,
                                                   const SparseTensor<T, Device>& logits,
                                                   const Labels<Device>& labels,
                                                   const PerChannel<T, Device>& class_weights,
                                                   std::int32_t ignored) {
  using namespace detail;
  return checked_call<Device>(
      exec, name, {logits}, {{"class weights", class_weights.size()}, {"ignored", ignored}}, [&] {
        const Rows<T> rows = labelled_rows<T, Device>(logits, labels, class_weights, ignored);
        const auto totals = sum_terms<T, Device>(exec, rows, logits.coords(), nullptr);
        const auto loss = new_tensor<Accumulator<T>>(exec, name, row_list<Device>(exec, 1), 1);
        divide_totals(exec, totals.data, loss.features().data());
        return loss;
      });
}

template <class T, class Device>
SparseTensor<T, Device> cross_entropy_gradient(const Exec<Device>& exec,
                                               const SparseTensor<Accumulator<T>, Device>& upstream,
                                               const SparseTensor<T, Device>& logits,
                                               const Labels<Device>& labels,
                                               const PerChannel<T, Device>& class_weights,
                                               std::int32_t ignored) {
  using namespace detail;
  return checked_call<Device>(
      exec, name, {logits, upstream},
      {{"class weights", class_weights.size()}, {"ignored", ignored}}, [&] {
        if (upstream.rows(exec) != 1 || upstream.channels() != 1) {
          fail(name, "got an upstream gradient of ", upstream.features().size(),
               " values, expected 1");
        }
        const Rows<T> rows = labelled_rows<T, Device>(logits, labels, class_weights, ignored);
        const auto softmax =
            allocate_buffer<Softmax<Accumulator<T>>, Device>(exec, name, logits.capacity());
        const auto totals = sum_terms<T, Device>(exec, rows, logits.coords(), softmax.data);
        const auto gradient = new_tensor<T>(exec, name, logits.coords(), logits.channels());
        for_each_run(exec, "lacuna::cross_entropy::gradient", row_count(exec, logits.coords()),
                     rows.classes,
                     LogitGradient<T>{rows, softmax.data, upstream.features().data(), totals.data,
                                      gradient.features().data()});
        return gradient;
      });
}

template <class T, class Device>
Wide<T, Device> cross_entropy(const Exec<Device>& exec, const Variable<T, Device>& logits,
                              const Labels<Device>& labels,
                              const PerChannel<T, Device>& class_weights, std::int32_t ignored) {
  using Sum = Accumulator<T>;
  std::optional<Wide<T, Device>> weights;
  if (class_weights.size() != 0) {
    // Nothing writes to a constant.
    const Matrix<Sum, Device> row(const_cast<Sum*>(class_weights.data()), 1, class_weights.size());
    weights.emplace(exec, SparseTensor<Sum, Device>(row_list<Device>(exec, 1), row));
  }
  return detail::record_loss<T, Device>(exec, logits, labels, weights, ignored);
}

template <template <class, class> class Tensor, class T, class U, class Device>
Tensor<Accumulator<T>, Device> cross_entropy(
    const Exec<Device>& exec, const Tensor<T, Device>& logits, const Tensor<U, Device>& labels,
    const detail::NonDeduced<std::optional<Tensor<Accumulator<T>, Device>>>& class_weights,
    std::int32_t ignored) {
  using namespace detail;
  const CallName call(name);
  std::optional<Wide<T, Device>> weights;
  if (class_weights) weights = as_variable(exec, *class_weights);
  const AnyVariable<Device> classes =
      as_variable(exec, reindex(exec, labels, logits.coords(), ignored));
  return as_kind<Tensor>(
      apply<T, Device>(exec, CrossEntropyOp{ignored}, as_variable(exec, logits), classes, weights));
}

template <class T, class Device>
Vector<std::int32_t, Device> argmax(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  using namespace detail;
  const std::int32_t rows = x.rows(exec);
  const int channels = x.channels();
  const T* const values = x.features().data();
  const auto result = allocate_vector<std::int32_t, Device>(exec, "argmax", x.capacity());
  std::int32_t* const best = result.data();
  for_each_index(
      exec, "lacuna::argmax", x.capacity(), KOKKOS_LAMBDA(std::int64_t row) {
        best[row] = row < rows ? largest_channel(values + row * channels, channels) : not_found;
      });
  return result;
}

#define INSTANTIATE_FOR(Tensor, T, U, Device)                                  \
  template Tensor<Accumulator<T>, Device> cross_entropy<Tensor, T, U, Device>( \
      const Exec<Device>&, const Tensor<T, Device>&, const Tensor<U, Device>&, \
      const std::optional<Tensor<Accumulator<T>, Device>>&, std::int32_t);
#define INSTANTIATE_LABELS(T, U, Device) \
  INSTANTIATE_FOR(SparseTensor, T, U, Device) INSTANTIATE_FOR(Variable, T, U, Device)
#define INSTANTIATE(T, Device)                                                                \
  INSTANTIATE_LABELS(T, double, Device)                                                       \
  INSTANTIATE_LABELS(T, float, Device)                                                        \
  INSTANTIATE_LABELS(T, half, Device)                                                         \
  INSTANTIATE_LABELS(T, bfloat16, Device)                                                     \
  template SparseTensor<Accumulator<T>, Device> cross_entropy(                                \
      const Exec<Device>&, const SparseTensor<T, Device>&, const Labels<Device>&,             \
      const PerChannel<T, Device>&, std::int32_t);                                            \
  template Wide<T, Device> cross_entropy(const Exec<Device>&, const Variable<T, Device>&,     \
                                         const Labels<Device>&, const PerChannel<T, Device>&, \
                                         std::int32_t);                                       \
  LACUNA_COMPILE(cross_entropy_gradient<T, Device>)                                           \
  LACUNA_COMPILE(argmax<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
