#pragma once

#include <lacuna/autodiff/variable.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/error.hpp>
#include <lacuna/kernels/kernel.hpp>
#include <lacuna/matrix/structured.hpp>
#include <lacuna/nn/state.hpp>
#include <lacuna/ops/walls.hpp>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lacuna::detail {
struct ModuleAccess;
}  // namespace lacuna::detail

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
  std::int32_t groups = 1;  ///< of the convolution
};

/// A number, or one for each axis, that changes what a layer computes.
struct LayerSetting {
  LayerSetting(std::string setting, double value, bool matters_only_in_training = false)
      : name(std::move(setting)), values{value}, is_for_training(matters_only_in_training) {}
  LayerSetting(std::string setting, const Index3& axes)
      : name(std::move(setting)), values{1.0 * axes[0], 1.0 * axes[1], 1.0 * axes[2]} {}

  std::string name;
  std::vector<double> values;
  bool is_for_training = false;
};
using LayerSettings = std::vector<LayerSetting>;

/// Those of a geometry, and then `more`.
LayerSettings settings_of(const Geometry& geometry, const LayerSettings& more = {});
/// `settings`, and then those of the walls and the background, unless they are zero.
LayerSettings with_walls(LayerSettings settings, const Walls& walls, const Background& background);

template <class T, class Device = DefaultDevice>
class Module;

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

  /// The modules that this one has added itself, in that order.
  [[nodiscard]] std::vector<ModuleTree*> children();
  /// The module with a dotted path such as "down1.0". Throws InvalidArgument if there is none.
  [[nodiscard]] ModuleTree& submodule(const std::string& path);

  /// A module starts in training mode.
  void train(bool is_training = true);
  void eval() { train(false); }
  /// A checkpoint's graph holds what a module does in evaluation. So if its forward pass asks this,
  /// the module that rebuild() makes from that graph refuses to run in training mode.
  [[nodiscard]] bool is_training() const { return mode().is_training; }
  /// For all the convolutions within. See ConvOptions.
  void allow_tf32(bool is_allowed = true);

  /// Trades time for memory. A call of this module by operator() then keeps only its inputs for the
  /// backward pass, which runs the module again to get the other values. The gradients are the
  /// same. The module has to live until then, and may depend only on its inputs, parameters,
  /// buffers, counters and modes. Unlike train(), this does not spread to the children.
  void checkpoint_activations(bool is_on = true) { mode_.is_checkpointed = is_on; }

  /// Starts afresh. Each value depends only on the seed and on the parameter's name.
  void reset_parameters(const Exec<Device>& exec, std::uint64_t seed);

  /// Switches to evaluation. Within each Sequential, every convolution then absorbs the batch norm
  /// and activation after it, in a copy of its weights that takes no gradient. The state does not
  /// change, and train() drops the copy. The copy follows every write to the parameters and
  /// buffers. For that, a layer whose values have been handed out, as by parameters() or weight(),
  /// makes it anew in each pass.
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

  /// What a checkpoint holds besides state(): the settings of the layers, their modes, and which
  /// parameters are frozen.
  [[nodiscard]] State settings() const;
  /// Throws InvalidArgument, naming a layer whose kind or setting differs from the saved one. Those
  /// that matter only in training, such as a dropout's probability, count only if `is_resuming`.
  void check_settings(const State& settings, bool is_resuming) const;
  /// Checks, and then restores the modes and what was frozen. Unless `is_resuming`, a module that
  /// is in evaluation stays so, and so does a frozen parameter.
  void load_settings(const State& settings, bool is_resuming);

  /// One line for each module, with its number of parameters.
  [[nodiscard]] std::string summary() const;
  /// This module's line of the summary.
  [[nodiscard]] virtual std::string description() const { return "Module"; }
  [[nodiscard]] virtual Architecture architecture() const { return {}; }

 protected:
  struct Mode {
    bool is_training = true;
    bool allow_tf32 = false;
    bool is_checkpointed = false;
  };
  [[nodiscard]] const Mode& mode() const;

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
  /// A value that training changes. The Variable holds it as a matrix on row_list(), whose columns
  /// are the last axis of `shape`. `geometry` and `groups` are for the weights of a convolution.
  Variable<Real, Device> add_parameter(const std::string& name, const Shape& shape, Initial initial,
                                       const std::optional<Geometry>& geometry = std::nullopt,
                                       std::int32_t groups = 1);
  /// Saved with the parameters, but takes no gradient.
  Variable<Real, Device> add_buffer(const std::string& name, const Shape& shape,
                                    Initial initial = {});
  /// Overwrites a buffer or a parameter with `values`, which have its rows and channels. Nothing is
  /// recorded. Throws InvalidArgument for another shape, or a target that is no leaf.
  static void assign(const Exec<Device>& exec, const Variable<Real, Device>& target,
                     const SparseTensor<Real, Device>& values);
  /// A saved integer that starts at 0, or as a random seed. The reference is like add()'s.
  std::int64_t& add_counter(const std::string& name, bool is_seed = false);
  /// Saved with checkpoints, which then refuse to load into a module that differs. `kind` names
  /// the group of settings, usually after the class. A second call adds to it.
  void add_settings(const std::string& kind, LayerSettings settings);

  /// Lets prune_2_4() act on this module's first parameter, whose first axis is its outputs and
  /// whose last is its inputs.
  void allow_pruning();
  [[nodiscard]] const std::optional<StructuredMask<Device>>& pruning_mask() const;

  /// Called on each module by fold_batch_norms(), and with no instance to undo that.
  virtual void on_folding(const Exec<Device>* /*exec*/) {}

  /// Notes that a caller has been given the values of this module and its children, and so may
  /// write to them unseen.
  void mark_shared() const;

  /// Returns `body()`, as a call of this layer: an Error from it names the layer, and it runs
  /// within `ranks.together()`. If the ranks' copies of this module differ, it throws
  /// InvalidArgument on all of them. operator() does this for forward(); use it for other ways into
  /// a layer.
  template <class Body>
  auto as_layer(const Exec<Device>& exec, const Communicator& ranks, const Body& body) const {
    std::optional<decltype(body())> result;
    const auto run = [&] { result.emplace(body()); };
    using Run = decltype(run);
    run_as_layer(
        exec, ranks, [](const void* held) { (*static_cast<Run*>(held))(); }, &run);
    return *std::move(result);
  }

 private:
  friend struct lacuna::detail::ModuleAccess;
  template <class, class>
  friend class Module;
  struct Parts;

  ModuleTree& adopt(const std::string& name, std::unique_ptr<ModuleTree> child);
  void run_as_layer(const Exec<Device>& exec, const Communicator& ranks, void (*call)(const void*),
                    const void* body) const;

  mutable Mode mode_;  ///< make_checkpoint() changes it for a moment
  std::unique_ptr<Parts> parts_;
};

/// A network or a layer on features of type `T`. To write one, add() its children and override
/// forward(). For several inputs or outputs, derive from MultiModule.
template <class T, class Device>
class Module : public ModuleTree<Accumulator<T>, Device> {
 public:
  using Instance = Exec<Device>;
  using Value = Variable<T, Device>;
  using Values = std::vector<Value>;
  /// What holds a parameter or a buffer. It is Value, unless `T` has 16 bits.
  using Master = Variable<Accumulator<T>, Device>;

  /// What the module computes. Run a module with operator(), which calls this.
  virtual Value forward(const Instance& exec, const Value& x) = 0;

  /// The same for lists. Unless it is overridden, it passes a single input on to forward(), and
  /// throws InvalidArgument for any other number.
  virtual Values forward_many(const Instance& exec, const Values& inputs) {
    if (inputs.size() != 1) {
      throw InvalidArgument("lacuna::Module: got " + std::to_string(inputs.size()) +
                            " inputs, expected one; only an nn::MultiModule takes several");
    }
    return {forward(exec, inputs.front())};
  }

  /// Runs forward(), within Communicator::together() for the ranks of `x`. If their copies of this
  /// module differ, it throws InvalidArgument on all of them. An Error names the innermost layer.
  Value operator()(const Instance& exec, const Value& x) {
    if (this->mode_.is_checkpointed) {
      const auto method = [](Module& module, const Instance& on, const Values& inputs) {
        return Values{module.forward(on, inputs.front())};
      };
      return run_checkpointed(exec, {x}, method).front();
    }
    return this->as_layer(exec, x.coords().communicator(), [&] {
      Value y = forward(exec, x);
      remember_inputs(&x, 1);
      return y;
    });
  }
  /// The same for a tensor, which needs no gradient.
  Value operator()(const Instance& exec, const SparseTensor<T, Device>& x) {
    return (*this)(exec, Value(exec, x));
  }

  /// Runs forward_many() in the same way, for the ranks of the first distributed input.
  Values operator()(const Instance& exec, const Values& inputs) {
    const auto method = [](Module& module, const Instance& on, const Values& all) {
      return module.forward_many(on, all);
    };
    return this->mode_.is_checkpointed ? run_checkpointed(exec, inputs, method)
                                       : run_method(exec, inputs, method);
  }
  /// The same for tensors, which need no gradients.
  Values operator()(const Instance& exec, const std::vector<SparseTensor<T, Device>>& inputs) {
    Values constants;
    constants.reserve(inputs.size());
    for (const auto& x : inputs) constants.emplace_back(exec, x);
    return (*this)(exec, constants);
  }
  /// Braces always make a list, so `network(exec, {x})` gives all outputs for a single input.
  Values operator()(const Instance& exec, std::initializer_list<Value> inputs) {
    return (*this)(exec, Values(inputs));
  }
  /// The same for tensors.
  Values operator()(const Instance& exec, std::initializer_list<SparseTensor<T, Device>> inputs) {
    return (*this)(exec, std::vector<SparseTensor<T, Device>>(inputs));
  }

 private:
  using Method = Values (*)(Module&, const Instance&, const Values&);

  static Communicator ranks_of(const Values& inputs) {
    for (const Value& x : inputs) {
      if (x.coords().communicator().is_distributed()) return x.coords().communicator();
    }
    return {};
  }
  Values run_method(const Instance& exec, const Values& inputs, Method method) {
    return this->as_layer(exec, ranks_of(inputs), [&] {
      Values outputs = method(*this, exec, inputs);
      remember_inputs(inputs.data(), inputs.size());
      return outputs;
    });
  }
  Values run_checkpointed(const Instance& exec, const Values& inputs, Method method);
  /// Their channels and grids, from which make_checkpoint() makes an example to trace.
  void remember_inputs(const Value* inputs, std::size_t count);
};

/// A module with any number of inputs and outputs. To write one, add() its children and override
/// forward_many(). Call it as `network(exec, {a, b})`.
template <class T, class Device = DefaultDevice>
class MultiModule : public Module<T, Device> {
 public:
  using typename Module<T, Device>::Instance;
  using typename Module<T, Device>::Value;
  using typename Module<T, Device>::Values;

  Values forward_many(const Instance& exec, const Values& inputs) override = 0;

  /// forward_many() of a single input. Throws InvalidArgument unless that gives a single output.
  Value forward(const Instance& exec, const Value& x) final {
    const Values outputs = forward_many(exec, {x});
    if (outputs.size() != 1) {
      throw InvalidArgument("lacuna::MultiModule: got " + std::to_string(outputs.size()) +
                            " outputs, expected one; to get all, pass the input in braces");
    }
    return outputs.front();
  }
};

}  // namespace lacuna::nn
