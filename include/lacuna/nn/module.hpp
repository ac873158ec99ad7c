#pragma once

#include <lacuna/autodiff/variable.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/kernels/kernel.hpp>
#include <lacuna/matrix/structured.hpp>
#include <lacuna/nn/state.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lacuna::nn {

/// First values: uniform within `spread` of `centre`.
struct Initial {
  double centre = 0;
  double spread = 0;
};

/// A parameter or a buffer. The Variable holds it as a matrix on row_list(), whose columns are the
/// last axis of `shape`.
template <class Real, class Device = DefaultDevice>
struct Parameter {
  std::string name;
  Shape shape;
  Variable<Real, Device> value;
  Initial initial;
  std::optional<Geometry> geometry;  ///< if these are the weights of a convolution
  /// An optimiser that is given this copy multiplies its learning rate and weight decay by these.
  double rate_factor = 1;
  double decay_factor = 1;
};

/// All of a module but its forward pass. Parameters are kept in `Real`, float or double, whatever
/// scalar the features have. Names are joined with dots, as in PyTorch.
///
/// Constructors fill parameters on the default instance, and wait. Like PyTorch's, their seeds
/// follow from the order in which a program makes them; reset_parameters() takes a seed of its own.
template <class Real, class Device = DefaultDevice>
class ModuleTree {
 public:
  ModuleTree();
  ModuleTree(ModuleTree&& other) noexcept;
  ModuleTree& operator=(ModuleTree&&) = delete;
  virtual ~ModuleTree();

  /// Its own and then its children's, in the order of their adding. They share the values.
  [[nodiscard]] std::vector<Parameter<Real, Device>> parameters() const;
  [[nodiscard]] std::vector<Parameter<Real, Device>> buffers() const;
  [[nodiscard]] std::int64_t parameter_count() const;
  void clear_gradients() const;

  /// A module starts in training mode.
  void train(bool is_training = true);
  void eval() { train(false); }
  [[nodiscard]] bool is_training() const { return mode_.is_training; }
  /// For all the convolutions within. See ConvOptions.
  void allow_tf32(bool is_allowed = true);
  void set_algorithm(Algorithm algorithm);

  /// Starts afresh. Each value depends only on the seed and on the parameter's name.
  void reset_parameters(const Exec<Device>& exec, std::uint64_t seed);

  /// Switches to evaluation. Within each Sequential, every convolution then absorbs the batch norm
  /// and activation after it, in a copy of its weights that takes no gradient. The state does not
  /// change. The copy follows loading and optimiser steps, and train() drops it.
  void fold_batch_norms(const Exec<Device>& exec);

  /// Makes the weights of each Convolution 2:4, if it has one group and its input and output
  /// channels are multiples of 4 and at least `least_channels`, and returns how many those are.
  /// Training then goes on under their masks, which the state holds as `weight_mask`. Loading a
  /// state without them, or reset_parameters(), lifts them.
  int prune_2_4(const Exec<Device>& exec, std::int32_t least_channels = 16);

  /// A copy of the parameters, buffers, counters and masks. Waits for `exec`.
  [[nodiscard]] State state(const Exec<Device>& exec) const;
  /// Throws InvalidArgument, naming an entry that is missing, unknown or of the wrong shape.
  void check_state(const State& state) const;
  /// Checks first, and so changes nothing if that throws. Waits for `exec`.
  void load_state(const Exec<Device>& exec, const State& state);

  /// One line for each module, with its number of parameters.
  [[nodiscard]] std::string summary() const;
  /// This module's line of the summary.
  [[nodiscard]] virtual std::string description() const { return "Module"; }
  [[nodiscard]] virtual Architecture architecture() const { return {}; }

 protected:
  struct Mode {
    bool is_training = true;
    bool allow_tf32 = false;
    Algorithm algorithm = Algorithm::automatic;
  };
  [[nodiscard]] const Mode& mode() const { return mode_; }

  /// Takes a child. The reference stays valid when this module is moved. Names are not empty, have
  /// no '/' or '.', and differ within a module.
  template <class Child>
  Child& add(const std::string& name, Child child) {
    return static_cast<Child&>(adopt(name, std::make_unique<Child>(std::move(child))));
  }
  /// The same for one such as rebuild() gives.
  template <class Child>
  Child& add(const std::string& name, std::unique_ptr<Child> child) {
    return static_cast<Child&>(adopt(name, std::move(child)));
  }
  Variable<Real, Device> add_parameter(const std::string& name, const Shape& shape, Initial initial,
                                       const std::optional<Geometry>& geometry = std::nullopt);
  /// Saved with the parameters, but takes no gradient.
  Variable<Real, Device> add_buffer(const std::string& name, const Shape& shape, Initial initial);
  /// A saved integer that starts at 0, or as a random seed. The reference is like add()'s.
  std::int64_t& add_counter(const std::string& name, bool is_seed = false);

  /// Lets prune_2_4() act on this module's first parameter, whose first axis is its outputs and
  /// whose last is its inputs.
  void allow_pruning();
  [[nodiscard]] const std::optional<StructuredMask<Device>>& pruning_mask() const;

  /// Called on each module by fold_batch_norms(), and with no instance to undo that.
  virtual void on_folding(const Exec<Device>* /*exec*/) {}

 private:
  struct Parts;
  ModuleTree& adopt(const std::string& name, std::unique_ptr<ModuleTree> child);

  Mode mode_;
  std::unique_ptr<Parts> parts_;
};

/// A network or a layer on features of type `T`. To write one, add() its children and override
/// forward().
template <class T, class Device = DefaultDevice>
class Module : public ModuleTree<Accumulator<T>, Device> {
 public:
  using Instance = Exec<Device>;
  using Value = Variable<T, Device>;

  virtual Value forward(const Instance& exec, const Value& x) = 0;

  /// forward(), within Communicator::together() for the ranks of `x`.
  Value operator()(const Instance& exec, const Value& x) {
    return x.coords().communicator().together([&] { return forward(exec, x); });
  }
  Value operator()(const Instance& exec, const SparseTensor<T, Device>& x) {
    return (*this)(exec, Value(exec, x));
  }
};

}  // namespace lacuna::nn
