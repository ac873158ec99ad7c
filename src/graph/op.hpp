// An operation is described once, as a struct of its settings with these members:
//
//   info        its names and traits
//   fields()    shows each setting to a Fields
//   infer()     the Form of its result, from those of its inputs
//   run()       checks its inputs and computes. Its signature says what the inputs are.
//   gradient()  gives the rule for a result and its inputs
//
// One that keeps more for its gradient than those has record() in place of gradient().
// graph/apply.hpp runs such a struct, and graph/define.hpp makes it a row of the table.

#pragma once

#include "core/fail.hpp"
#include "graph/attributes.hpp"
#include "graph/form.hpp"

#include <memory>
#include <string>
#include <vector>

namespace lacuna::detail {

template <class Device>
class Value;

struct OpInfo {
  enum Trait : unsigned {
    /// The host waits to learn how many rows it made, so an engine cannot capture it.
    waits = 1,
    /// Finite inputs give finite results, so nothing has to look for an overflow.
    stays_finite = 2,
    first_derivatives_only = 4,
  };

  const char* name;      ///< in files, which makes it permanent
  const char* function;  ///< the one that users call
  unsigned traits = 0;

  [[nodiscard]] constexpr bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// An input or the result of an operation, whose template parameter is `T`.
struct Slot {
  enum class Scalar { of_t, of_sums, any };
  ValueKind kind;
  Scalar scalar = Scalar::any;
  bool is_optional = false;
  bool repeats = false;  ///< it takes all the remaining inputs
};

/// A row of the table: a kind of operation, with its C++ type erased.
struct OpType {
  /// Takes an instance and Values, and writes a Value. This header leaves their types unnamed, so
  /// that file formats need not include Kokkos.
  using Caller = void (*)(const void* op, const void* exec, const void* inputs, ScalarType scalar,
                          void* result);

  OpInfo info;
  std::vector<Slot> inputs;
  Slot result;
  std::shared_ptr<void> (*copy)(const void* op);  ///< of null, one with default settings
  void (*fields)(void* op, Fields& fields);
  Form (*infer)(const void* op, const Forms& inputs);
  /// Null unless its setting `scalar` is its `T`.
  ScalarType& (*own_scalar)(void* op) = nullptr;
  Caller call_on_host = nullptr;
  Caller call_on_device = nullptr;

  /// False for the nodes that only mark a graph's inputs, constants and dense outputs.
  [[nodiscard]] bool has_kernel() const { return call_on_host != nullptr; }
};

/// Goes after an operation's struct in a header, in `lacuna::detail`.
#define LACUNA_DECLARE_OP(O) const OpType& row_of(const O* op);

template <class O>
const OpType& type_of() {
  return row_of(static_cast<const O*>(nullptr));
}

/// An argument of record() that is no input: it changes how a result is found, and not the result.
/// A graph leaves it out.
template <class Held>
struct Hint {
  Held held = {};
};

/// What infer() throws. Its text follows the label of the node.
struct Misfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn]] void misfit(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  throw Misfit(text.str());
}

/// Every operation that a file can hold.
const std::vector<const OpType*>& op_table();

/// Any operation with its settings. It is immutable, and copies share it.
class Op {
 public:
  template <class O, class = decltype(O::info)>
  Op(O op) : type_(&type_of<O>()), settings_(std::make_shared<O>(std::move(op))) {}
  /// Throws InvalidArgument for a name or an attribute that is unknown or makes no sense.
  Op(const std::string& name, Attributes attributes);

  [[nodiscard]] const OpType& type() const { return *type_; }
  [[nodiscard]] const OpInfo& about() const { return type_->info; }
  [[nodiscard]] Attributes attributes() const;
  /// Null if it is another.
  template <class O>
  [[nodiscard]] const O* as() const {
    return type_ == &type_of<O>() ? static_cast<const O*>(settings_.get()) : nullptr;
  }

  /// See OpType::own_scalar.
  [[nodiscard]] std::optional<ScalarType> own_scalar() const;
  [[nodiscard]] Op with_own_scalar(ScalarType scalar) const;

  /// What input `index` has to be. There must be such an input.
  [[nodiscard]] const Slot& slot(std::size_t index) const;
  /// Throws Misfit for inputs of the wrong number, kind or shape.
  [[nodiscard]] Form infer(const Forms& inputs) const;

  /// Runs it through apply(), and so records its gradient. Its `T` is the narrowest among the
  /// inputs that have that type, and every tensor is converted to what its slot asks for.
  template <class Device>
  Value<Device> call(const typename Device::execution_space& exec,
                     const std::vector<Value<Device>>& inputs) const;

 private:
  template <class Inputs, class ScalarOf>
  ScalarType scalar_for(const Inputs& inputs, const ScalarOf& scalar_of) const;

  const OpType* type_ = nullptr;
  std::shared_ptr<void> settings_;
};

constexpr ScalarType sum_type_of(ScalarType scalar) {
  return scalar == ScalarType::f64 ? scalar : ScalarType::f32;
}

}  // namespace lacuna::detail
