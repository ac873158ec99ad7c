#pragma once

#include <lacuna/ops/norm.hpp>

#include <cstdint>
#include <optional>

namespace lacuna {

/// One class for each row of a tensor's capacity.
template <class Device = DefaultDevice>
using Labels = detail::RowMajor<Vector<const std::int32_t, Device>>;

/// The mean of `-log(softmax(logits)[label])` over the rows whose label is not `ignored`. With
/// class weights it is the weighted mean, as in PyTorch. With no such rows it is zero. Waits for
/// `exec`, and throws InvalidArgument, naming the row, for a label that is no channel of `logits`.
template <class T, class Device>
SparseTensor<Accumulator<T>, Device> cross_entropy(const Exec<Device>& exec,
                                                   const SparseTensor<T, Device>& logits,
                                                   const Labels<Device>& labels,
                                                   const PerChannel<T, Device>& class_weights = {},
                                                   std::int32_t ignored = -1);

/// The same with tensors throughout, which a model can hold. `Tensor` is SparseTensor or Variable.
/// `labels` has one channel of whole numbers, in any scalar type that holds them exactly, and a
/// cell that it lacks is ignored. `class_weights` has one row, on row_list().
template <template <class, class> class Tensor, class T, class U, class Device>
Tensor<Accumulator<T>, Device> cross_entropy(
    const Exec<Device>& exec, const Tensor<T, Device>& logits, const Tensor<U, Device>& labels,
    const detail::NonDeduced<std::optional<Tensor<Accumulator<T>, Device>>>& class_weights =
        std::nullopt,
    std::int32_t ignored = -1);

/// Its gradient, times the single number `upstream`.
template <class T, class Device>
SparseTensor<T, Device> cross_entropy_gradient(const Exec<Device>& exec,
                                               const SparseTensor<Accumulator<T>, Device>& upstream,
                                               const SparseTensor<T, Device>& logits,
                                               const Labels<Device>& labels,
                                               const PerChannel<T, Device>& class_weights = {},
                                               std::int32_t ignored = -1);

/// The first of the largest channels of each active row, and `not_found` for the other rows. Waits
/// for `exec` if `x.rows(exec)` would.
template <class T, class Device>
Vector<std::int32_t, Device> argmax(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

}  // namespace lacuna
