#pragma once

#include <lacuna/kernels/activation.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <vector>

/// Operations within each active row. Tensors that meet here share a coordinate set; algebra.hpp
/// has the forms that join different sets.
namespace lacuna {

/// After a convolution, ConvOptions does this for less.
template <class T, class Device>
SparseTensor<T, Device> activate(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Activation& activation);

/// `upstream` times the first or second derivative at `x`. At a kink the slope is the left one,
/// except for `abs`, where it is 0.
template <class T, class Device>
SparseTensor<T, Device> activation_gradient(const Exec<Device>& exec,
                                            const SparseTensor<T, Device>& upstream,
                                            const SparseTensor<T, Device>& x,
                                            const Activation& activation, int order = 1);

/// A copy with features of type `To`, rounded to nearest, on the same set.
template <class To, class From, class Device>
SparseTensor<To, Device> convert(const Exec<Device>& exec, const SparseTensor<From, Device>& x);

/// `x * factor + offset`.
template <class T, class Device>
SparseTensor<T, Device> scale(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              double factor, double offset = 0);

/// A NaN is both the minimum and the maximum. A comparison gives 1 where it holds and 0 elsewhere,
/// and has no gradient.
enum class Binary {
  add,
  subtract,
  multiply,
  minimum,
  maximum,
  divide,
  power,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
};

/// For tensors with one set and equally many channels. algebra.hpp has the forms that broadcast.
template <class T, class Device>
SparseTensor<T, Device> combine(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                const SparseTensor<T, Device>& b, Binary operation);

/// Zero where `a` is less than `b`, half of `upstream` where they are equal, and otherwise all of
/// it: the gradient of the maximum for `a`, and of the minimum for `b`.
template <class T, class Device>
SparseTensor<T, Device> where_greater(const Exec<Device>& exec,
                                      const SparseTensor<T, Device>& upstream,
                                      const SparseTensor<T, Device>& a,
                                      const SparseTensor<T, Device>& b);

/// Zeroes each value with a probability from 0 to 1, and divides the rest by 1 - probability. Which
/// are zeroed depends only on the seed, the coordinate and the channel. It is its own adjoint.
template <class T, class Device>
SparseTensor<T, Device> dropout(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                double probability, std::uint64_t seed);

/// `count` channels from `first` on. Those outside `x` are zeros, so a negative `first` pads.
template <class T, class Device>
SparseTensor<T, Device> channel_range(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                      std::int32_t first, std::int32_t count);

/// The channels of all the parts, in order.
template <class T, class Device>
SparseTensor<T, Device> stack_channels(const Exec<Device>& exec,
                                       const std::vector<SparseTensor<T, Device>>& parts);

}  // namespace lacuna
