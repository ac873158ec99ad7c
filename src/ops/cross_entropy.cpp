#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/cross_entropy.hpp>

#include "autodiff/rules.hpp"
#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/saving.hpp"
#include "ops/column_sums.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "cross_entropy";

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

/// Writes each row's weight and, if wanted, its weighted loss.
template <class T>
struct RowTerms {
  using Sum = Accumulator<T>;
  Rows<T> rows;
  bool wants_loss;
  Sum* terms;
  std::uint32_t* first_bad_row;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    const std::int32_t label = rows.labels[row];
    if (label != rows.ignored && (label < 0 || label >= rows.classes)) {
      Kokkos::atomic_fetch_min(first_bad_row, static_cast<std::uint32_t>(row));
    }
    const Sum weight = rows.weight(row);
    terms[2 * row] = weight;
    terms[2 * row + 1] = 0;
    if (weight == 0 || !wants_loss) return;
    const T* const logits = rows.logits + row * rows.classes;
    const Sum top = logits[largest_channel(logits, rows.classes)];
    Sum sum = 0;
    for (int c = 0; c < rows.classes; ++c) sum += std::exp(logits[c] - top);
    terms[2 * row + 1] = weight * (std::log(sum) + (top - logits[label]));
  }
};

template <class T>
struct RowGradient {
  using Sum = Accumulator<T>;
  Rows<T> rows;
  const Sum* upstream;
  const Sum* total_weight;
  T* gradient;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    T* const own = gradient + row * rows.classes;
    const Sum weight = rows.weight(row);
    if (weight == 0) {
      for (int c = 0; c < rows.classes; ++c) own[c] = T{};
      return;
    }
    const T* const logits = rows.logits + row * rows.classes;
    const Sum top = logits[largest_channel(logits, rows.classes)];
    Sum sum = 0;
    for (int c = 0; c < rows.classes; ++c) sum += std::exp(logits[c] - top);
    const Sum factor = *upstream * (weight / *total_weight);
    for (int c = 0; c < rows.classes; ++c) {
      const Sum wanted = c == rows.labels[row] ? 1 : 0;
      own[c] = static_cast<T>(factor * (std::exp(logits[c] - top) / sum - wanted));
    }
  }
};

template <class T, class Device>
Rows<T> checked_rows(const SparseTensor<T, Device>& logits, const Labels<Device>& labels,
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
                                 const CoordinateSet<Device>& coords, bool wants_loss) {
  using Sum = Accumulator<T>;
  const std::int32_t count = coords.rows(exec);
  Segments segments = segments_of(exec, coords, false);
  segments.capacity = count;
  const auto terms = allocate_buffer<Sum, Device>(exec, name, std::int64_t{2} * count);
  const auto fault = allocate_buffer<std::uint32_t, Device>(exec, name, 1);
  fill<Device>(exec, {{fault.data, sizeof(std::uint32_t), 0xff}});
  for_each_index(exec, "lacuna::cross_entropy::rows", count,
                 RowTerms<T>{rows, wants_loss, terms.data, fault.data});
  const auto totals = sum_columns<Sum, Device>(exec, name, segments, 2, terms.data, nullptr);
  if (const std::uint32_t row = download<Device>(exec, fault.data, 1).front(); row != ~0U) {
    fail(name, "row ", row, " has label ", download<Device>(exec, rows.labels + row, 1).front(),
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

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> cross_entropy(const Exec<Device>& exec,
                                                   const SparseTensor<T, Device>& logits,
                                                   const Labels<Device>& labels,
                                                   const PerChannel<T, Device>& class_weights,
                                                   std::int32_t ignored) {
  using namespace detail;
  return apply<Device>(
      exec, name, {logits}, {{"class weights", class_weights.size()}, {"ignored", ignored}}, [&] {
        const Rows<T> rows = checked_rows<T, Device>(logits, labels, class_weights, ignored);
        const auto totals = sum_terms<T, Device>(exec, rows, logits.coords(), true);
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
  return apply<Device>(
      exec, name, {logits, upstream},
      {{"class weights", class_weights.size()}, {"ignored", ignored}}, [&] {
        if (upstream.rows(exec) != 1 || upstream.channels() != 1) {
          fail(name, "got an upstream gradient of ", upstream.features().size(),
               " values, expected 1");
        }
        const Rows<T> rows = checked_rows<T, Device>(logits, labels, class_weights, ignored);
        const auto totals = sum_terms<T, Device>(exec, rows, logits.coords(), false);
        const auto gradient = new_tensor<T>(exec, name, logits.coords(), logits.channels());
        for_each_index(exec, "lacuna::cross_entropy::gradient", logits.rows(exec),
                       RowGradient<T>{rows, upstream.features().data(), totals.data,
                                      gradient.features().data()});
        return gradient;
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

#define INSTANTIATE(T, Device)                                                                \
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
