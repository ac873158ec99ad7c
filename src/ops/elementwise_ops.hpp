#pragma once

#include <lacuna/ops/elementwise.hpp>

#include "graph/op.hpp"
#include "graph/value.hpp"

/// The operations within a row that the passes or a file format have to know.
namespace lacuna::detail {

struct ActivateOp {
  static constexpr OpInfo info = {"Activate", "activate"};
  Activation activation;

  void fields(Fields& field) { field(activation); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const;
  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& y, const Variable<T, Device>& x) const;
};

template <class T, class Device>
struct MixedOperand;

void show_operation(Fields& field, Binary& operation);

/// It broadcasts either input.
struct CombineOp {
  static constexpr OpInfo info = {"Combine", "combine"};
  Binary operation = Binary::add;
  bool needs_equal_channels = false;  ///< as combine() and libspconv's Add do

  void fields(Fields& field) { show_operation(field, operation); }
  [[nodiscard]] Form infer(const Forms& inputs) const;
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                             const MixedOperand<T, Device>& b) const;
};

struct ConvertOp {
  static constexpr OpInfo info = {"Convert", "convert"};
  ScalarType scalar = ScalarType::f32;

  void fields(Fields& field) { field("scalar", scalar); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const AnyTensor<Device>& x) const;
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const AnyVariable<Device>& x) const;
};

struct StackChannelsOp {
  static constexpr OpInfo info = {"StackChannels", "stack_channels", OpInfo::stays_finite};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs);
  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec,
                              const std::vector<SparseTensor<T, Device>>& parts) const;
  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& y,
                           const std::vector<Variable<T, Device>>& parts) const;
};

LACUNA_DECLARE_OP(ActivateOp)
LACUNA_DECLARE_OP(CombineOp)
LACUNA_DECLARE_OP(ConvertOp)
LACUNA_DECLARE_OP(StackChannelsOp)

}  // namespace lacuna::detail
