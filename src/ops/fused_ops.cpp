#include "ops/fused_ops.hpp"

#include "core/execution.hpp"
#include "graph/define.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

/// Null pointers stand for what would change nothing. A thread takes a piece of one filter.
template <class T>
struct FoldNorm {
  FoldNormOp settings;
  const T* values;
  const T* weight;
  const T* bias;
  const T* mean;
  const T* variance;
  std::int64_t filter_size;
  std::int64_t piece_size;
  T* folded;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t piece) const {
    const std::int64_t first = piece * piece_size;
    const std::int64_t channel = first / filter_size;
    const auto at = [channel](const T* row, double otherwise) {
      return row != nullptr ? static_cast<double>(row[channel]) : otherwise;
    };
    const double gain = at(weight, 1) / std::sqrt(at(variance, 1) + settings.epsilon);
    if (settings.is_bias) {
      folded[channel] = static_cast<T>((at(values, 0) - at(mean, 0)) * gain + at(bias, 0));
      return;
    }
    for (std::int64_t i = first; i < first + piece_size; ++i) {
      folded[i] = static_cast<T>(static_cast<double>(values[i]) * gain);
    }
  }
};

}  // namespace

// fuse() has checked the shapes.
template <class T, class Device>
Variable<T, Device> FoldNormOp::record(const Exec<Device>& exec,
                                       const std::optional<Variable<T, Device>>& values,
                                       const std::optional<Variable<T, Device>>& weight,
                                       const std::optional<Variable<T, Device>>& bias,
                                       const Variable<T, Device>& mean,
                                       const Variable<T, Device>& variance) const {
  const auto data_of = [](const std::optional<Variable<T, Device>>& x) -> const T* {
    return x ? x->features().data() : nullptr;
  };
  const Variable<T, Device>& like = is_bias ? mean : values.value();
  const auto folded = new_tensor<T>(exec, info.function, like.coords(), like.channels());
  const auto count = static_cast<std::int64_t>(folded.features().size());
  const std::int64_t filter_size = count / mean.channels();
  const std::int64_t piece_size = runs_on_host<Exec<Device>> ? filter_size : 1;
  for_each_index(
      exec, "lacuna::fold_norm", count / piece_size,
      FoldNorm<T>{*this, data_of(values), data_of(weight), data_of(bias), mean.features().data(),
                  variance.features().data(), filter_size, piece_size, folded.features().data()});
  return own_result(exec, folded);
}

template <class T, class Device>
Variable<T, Device> ActivatedSumOp::record(const Exec<Device>& exec,
                                           const Variable<T, Device>& first,
                                           const std::optional<Variable<T, Device>>& second) const {
  const Variable<T, Device> sum = second ? combine(exec, first, *second, Binary::add) : first;
  return activation.kind == Activation::Kind::none ? sum : activate(exec, sum, activation);
}

LACUNA_DEFINE_OP(FoldNormOp)
LACUNA_DEFINE_OP(ActivatedSumOp)

}  // namespace lacuna::detail
