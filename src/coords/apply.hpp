#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/scalar.hpp>

#include "distributed/call_log.hpp"

#include <optional>

namespace lacuna {
template <class T, class Device>
class SparseTensor;
}  // namespace lacuna

/// The one way into an operation on sets or tensors.
namespace lacuna::detail {

/// A set that an operation reads, or a tensor.
template <class Device>
struct Input {
  Input(const CoordinateSet<Device>& coords) : set(&coords) {}
  template <class T>
  Input(const SparseTensor<T, Device>& x)
      : set(&x.coords()),
        features(x.features().data()),
        channels(x.channels()),
        scalar(2 * sizeof(T) + (std::is_same_v<T, bfloat16> ? 1 : 0)) {}

  const CoordinateSet<Device>* set;
  const void* features = nullptr;
  std::int32_t channels = 0;
  int scalar = 0;  ///< differs between types
};

template <class Device>
using Inputs = std::initializer_list<Input<Device>>;

/// What happens before and after the work of every operation.
template <class Device>
class Call {
 public:
  /// Those of the first input that is distributed, or else of the first.
  static const Communicator& ranks_of(Inputs<Device> inputs);
  /// For the inputs of an operation that takes any number.
  static void note_reader(const Exec<Device>& exec, const Input<Device>& input);

  Call(const Exec<Device>& exec, const char* operation, Inputs<Device> inputs, Settings settings);

 private:
  std::optional<LoggedCall> logged_;
};

/// Returns `body()`. An error on one rank is thrown on all, and the ranks compare the operation,
/// the form of its inputs and `settings`. The pool learns that `exec` reads the inputs.
template <class Device, class Body>
auto apply(const Exec<Device>& exec, const char* operation, Inputs<Device> inputs,
           Settings settings, const Body& body) {
  return Call<Device>::ranks_of(inputs).together([&] {
    const Call<Device> call(exec, operation, inputs, settings);
    return body();
  });
}

/// All of a geometry, as one setting.
Setting setting_of(const Geometry& geometry);
Setting setting_of(Index3 values);

}  // namespace lacuna::detail
