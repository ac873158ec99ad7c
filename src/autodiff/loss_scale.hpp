#pragma once

#include <lacuna/autodiff/record.hpp>

#include <functional>
#include <vector>

/// A gradient below 2^-24 is zero in half, and a mean over many rows makes smaller ones. So a
/// backward pass through half values multiplies its seed by a power of two, the *loss scale*, and
/// divides its results by it.
namespace lacuna::detail {

/// `first_gradients(scale)` gives the first half gradients that a pass with that scale would make.
/// The result depends on nothing else, so it needs no state, and is the same on all `ranks`. Waits
/// for `exec`.
template <class Device>
double choose_loss_scale(
    const Exec<Device>& exec, const Communicator& ranks,
    const std::function<std::vector<Variable<half, Device>>(double)>& first_gradients);

constexpr int first_trial_exponent = 12;

/// choose_loss_scale() on the device, from the gradients of its first trial. If they have vanished
/// or overflowed, `*loss_scale` becomes 0.
template <class Device>
void choose_loss_scale_on_device(const Exec<Device>& exec,
                                 const std::vector<Variable<half, Device>>& first_gradients,
                                 double* loss_scale);

/// A single number on `coords`, which the device reads from `loss_scale`.
template <class Real, class Device>
Variable<Real, Device> scaled_seed(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                                   const double* loss_scale);

/// Replaces each gradient by a copy divided by `loss_scale`, and returns whether all were finite on
/// this rank. Waits for `exec`.
template <class Device>
bool remove_loss_scale(const Exec<Device>& exec, const std::vector<AnyVariable<Device>*>& gradients,
                       double loss_scale);

/// backward() with a scale that the caller chose, and that stays on the leaves' gradients.
template <class T, class Device>
void backward_with_scale(const Exec<Device>& exec, const Variable<T, Device>& loss,
                         double loss_scale);

/// Takes the gradients that carry `loss_scale` off some leaves. Returns false if it refuses them
/// for not being finite, which it may not do with the last ones.
using GradientUser = std::function<bool(double loss_scale, bool is_last)>;

/// backward(), and then `use`. If the pass reaches only `leaves`, and they hold no gradient, its
/// loss scale stays on the gradients. That spares a kernel over all of them and a wait.
template <class T, class Device>
void backward_and_use(const Exec<Device>& exec, const Variable<T, Device>& loss,
                      const std::vector<Variable<T, Device>>& leaves, const GradientUser& use);

/// backward() with no wait, which leaves the factor `*loss_scale` on the gradients. The device must
/// reach that number. If `may_choose` and the pass crosses half values, the device first chooses
/// it, and this returns true. Throws InvalidArgument if the pass would reach other leaves than
/// these, or if one of them holds a gradient.
template <class T, class Device>
bool backward_without_waiting(const Exec<Device>& exec, const Variable<T, Device>& loss,
                              const std::vector<Variable<T, Device>>& leaves, bool may_choose,
                              double* loss_scale);

}  // namespace lacuna::detail
