#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/scalar.hpp>

#include "distributed/call_log.hpp"

#include <optional>

namespace lacuna {
template <class T, class Device>
class SparseTensor;
template <class Device>
class RowMap;
template <class Device>
class PointCloud;
}  // namespace lacuna

/// What operations share with the functions that no graph holds, such as adjoints and transfers.
namespace lacuna::detail {

template <class Device>
class Call;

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
class InputList {
 public:
  InputList() = default;
  InputList(std::initializer_list<Input<Device>> inputs) : inputs_(inputs) {}

  void add(const Input<Device>& input) {
    inputs_.reserve(4);
    inputs_.push_back(input);
  }
  void add(std::nullopt_t /*absent*/) { ++absent_; }
  void add(const RowMap<Device>& map) {
    add(map.input());
    add(map.output());
  }
  void add(const PointCloud<Device>& cloud) { add(voxels_.emplace(cloud.voxels())); }

  /// Those of the first input that is distributed.
  [[nodiscard]] const Communicator& ranks() const;

 private:
  friend class Call<Device>;
  std::vector<Input<Device>> inputs_;
  std::optional<CoordinateSet<Device>> voxels_;
  int absent_ = 0;
};

/// What happens before and after the work of every operation.
template <class Device>
class Call {
 public:
  Call(const Exec<Device>& exec, const char* operation, const InputList<Device>& inputs,
       const std::vector<Setting>& settings);

 private:
  std::optional<LoggedCall> logged_;
};

/// Returns `body()`. An error on one rank is thrown on all, and the ranks compare the operation,
/// the form of its inputs and `settings`. The pool learns that `exec` reads the inputs.
template <class Device, class Body>
auto checked_call(const Exec<Device>& exec, const char* operation, const InputList<Device>& inputs,
                  Settings settings, const Body& body) {
  return collective_call(inputs.ranks(), [&] {
    const Call<Device> call(exec, operation, inputs,
                            inputs.ranks().is_distributed() ? settings : Settings());
    return body();
  });
}

/// All of a geometry, as one setting.
Setting setting_of(const Geometry& geometry);
Setting setting_of(Index3 values);

}  // namespace lacuna::detail
