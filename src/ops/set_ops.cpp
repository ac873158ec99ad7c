// The operations that make sets, and those that move a tensor to another set of the same rows.

#include "ops/set_ops.hpp"

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/coords/partition.hpp>
#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/selection.hpp>

#include "coords/builders.hpp"
#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "graph/define.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {

template <class Device>
CoordinateSet<Device> RowListOp::run(const Exec<Device>& exec) const {
  return row_list<Device>(exec, rows);
}

bool OutputCoordsOp::keeps_set() const {
  return geometry.support() == Support::submanifold || (geometry.is_pointwise() && !capacity);
}

Form OutputCoordsOp::infer(const Forms& inputs) const {
  const SetForm& input = inputs[0].set;
  if (OutputCoordsOp{geometry}.keeps_set()) return Form::of_set(input);
  if (!input.domain) return Form::of_set({});
  try {
    return Form::of_set(SetForm::grid(geometry.output_domain(*input.domain)));
  } catch (const InvalidArgument& error) {
    misfit("does not fit its grid: ", error.what());
  }
}

template <class Device>
CoordinateSet<Device> OutputCoordsOp::run(const Exec<Device>& exec,
                                          const CoordinateSet<Device>& input) const {
  check_axes(info.function, geometry, input.axes());
  return keeps_set() ? input : derive_output_coords(exec, input, geometry, capacity);
}

template <class Device>
CoordinateSet<Device> WindowCoordsOp::run(const Exec<Device>& exec,
                                          const CoordinateSet<Device>& input,
                                          const CoordinateSet<Device>& target) const {
  return derive_window_coords(exec, input, geometry, target, capacity);
}

struct JoinCoordsOp {
  static constexpr OpInfo info = {"JoinCoords", "join", OpInfo::waits};
  Join join = Join::inner;

  void fields(Fields& field) { field("kind", join, {"inner", "left", "right", "outer"}); }
  [[nodiscard]] Form infer(const Forms& inputs) const {
    const SetForm& left = inputs[0].set;
    const SetForm& right = inputs[1].set;
    if (join == Join::left || left.node == right.node || left.is_list) return Form::of_set(left);
    if (join == Join::right) return Form::of_set(right);
    if (join == Join::inner) return Form::of_set(left.subset());
    if (!left.domain || !right.domain) return Form::of_set({});
    try {
      return Form::of_set(SetForm::grid(covering_domain(*left.domain, *right.domain)));
    } catch (const InvalidArgument& error) {
      misfit("does not fit its grids: ", error.what());
    }
  }
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& left,
                            const CoordinateSet<Device>& right) const {
    return join_sets(exec, left, right, join);
  }
};

struct BalancedCoordsOp {
  static constexpr OpInfo info = {"BalancedCoords", "balance", OpInfo::waits};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::of_set(inputs[0].set.subset());
  }
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& coords) const {
    return balance_set(exec, coords);
  }
};

struct WithCoordsOp {
  static constexpr OpInfo info = {"WithCoords", "with_coords",
                                  OpInfo::waits | OpInfo::stays_finite};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::tensor(inputs[1].set, inputs[0].channels);
  }
  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const CoordinateSet<Device>& coords) const {
    check_same_ranks(info.function, x.coords(), coords);
    if (coords.rows(exec) != x.rows(exec)) {
      fail(info.function, "got a set of ", coords.rows(exec), " active rows, expected ",
           x.rows(exec));
    }
    return {coords, x.features()};
  }
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const CoordinateSet<Device>& coords) const {
    auto y = record_unary(
        exec, info.function, run<T, Device>(exec, x.tensor(), coords), x,
        [own = x.coords()](const Exec<Device>& later, const Variable<T, Device>& upstream) {
          return with_coords(later, upstream, own);
        });
    TapeAccess::memory(y) = TapeAccess::memory(x);  // they share their features
    return y;
  }
};

bool takes_capacity(const Op& op) {
  return op.as<OutputCoordsOp>() != nullptr || op.as<WindowCoordsOp>() != nullptr;
}

Op with_capacity(const Op& op, std::int32_t capacity) {
  if (const auto* const output = op.as<OutputCoordsOp>())
    return OutputCoordsOp{output->geometry, capacity};
  return WindowCoordsOp{op.as<WindowCoordsOp>()->geometry, capacity};
}

template <class Device>
void check_same_cells(const Exec<Device>& exec, const CoordinateSet<Device>& from,
                      const CoordinateSet<Device>& onto) {
  const std::int64_t shared =
      KernelMap<Device>(exec, from, Geometry::submanifold(1), onto).pairs(exec);
  if (shared == from.global_rows(exec) && shared == onto.global_rows(exec)) return;
  fail("Model", "got inputs on ", onto.global_rows(exec), " and ", from.global_rows(exec),
       " sites, of which ", shared, " are shared; expected the same sites");
}

Form AlignOp::infer(const Forms& inputs) {
  const auto& from = inputs[0].set.domain;
  const auto& onto = inputs[1].set.domain;
  if (from && onto && *from != *onto) {
    misfit("has inputs on the grids ", describe(*onto), " and ", describe(*from),
           ", expected one grid");
  }
  return Form::tensor(inputs[1].set, inputs[0].channels);
}

template <class T, class Device>
Variable<T, Device> AlignOp::record(const Exec<Device>& exec, const Variable<T, Device>& x,
                                    const CoordinateSet<Device>& target) const {
  // An engine compares the cells of its sets on the device.
  if (!is_watched(target)) check_same_cells(exec, x.coords(), target);
  return reindex(exec, x, target);
}

LACUNA_DEFINE_OP(RowListOp)
LACUNA_DEFINE_OP(OutputCoordsOp)
LACUNA_DEFINE_OP(WindowCoordsOp)
LACUNA_DEFINE_OP(JoinCoordsOp)
LACUNA_DEFINE_OP(BalancedCoordsOp)
LACUNA_DEFINE_OP(WithCoordsOp)
LACUNA_DEFINE_OP(AlignOp)
LACUNA_DEFINE_OP(DetachOp)

}  // namespace detail

template <class Device>
CoordinateSet<Device> output_coords(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry,
                                    std::optional<std::int32_t> capacity) {
  using namespace detail;
  const OutputCoordsOp op{geometry, capacity};
  if (op.keeps_set()) return op.run(exec, input);
  if (!capacity || !input.communicator().is_distributed() || is_tracing<Device>()) {
    return apply<void, Device>(exec, op, input);
  }
  // Each rank has a capacity of its own, which they must not compare.
  return checked_call<Device>(exec, OutputCoordsOp::info.function, {input}, {setting_of(geometry)},
                              [&] { return op.run(exec, input); });
}

template <class Device>
CoordinateSet<Device> window_coords(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry, const CoordinateSet<Device>& target) {
  return detail::apply<void, Device>(exec, detail::WindowCoordsOp{geometry}, input, target);
}

template <class Device>
CoordinateSet<Device> join_coords(const Exec<Device>& exec, const CoordinateSet<Device>& left,
                                  const CoordinateSet<Device>& right, Join join) {
  return detail::apply<void, Device>(exec, detail::JoinCoordsOp{join}, left, right);
}

template <class Device>
CoordinateSet<Device> balanced_coords(const Exec<Device>& exec,
                                      const CoordinateSet<Device>& coords) {
  return detail::apply<void, Device>(exec, detail::BalancedCoordsOp(), coords);
}

template <class T, class Device>
SparseTensor<T, Device> SparseTensor<T, Device>::with_coords(
    const Exec<Device>& exec, const CoordinateSet<Device>& coords) const {
  return detail::apply<T, Device>(exec, detail::WithCoordsOp(), *this, coords);
}

template <class T, class Device>
Variable<T, Device> with_coords(const Exec<Device>& exec, const Variable<T, Device>& x,
                                const CoordinateSet<Device>& coords) {
  return detail::apply<T, Device>(exec, detail::WithCoordsOp(), x, coords);
}

#define INSTANTIATE_SETS(Device)                   \
  LACUNA_COMPILE(detail::check_same_cells<Device>) \
  LACUNA_COMPILE(output_coords<Device>)            \
  LACUNA_COMPILE(window_coords<Device>)            \
  LACUNA_COMPILE(join_coords<Device>)              \
  LACUNA_COMPILE(balanced_coords<Device>)
#define INSTANTIATE(T, Device)                                           \
  template SparseTensor<T, Device> SparseTensor<T, Device>::with_coords( \
      const Exec<Device>&, const CoordinateSet<Device>&) const;          \
  template Variable<T, Device> with_coords(LACUNA_ON(T, Device), const CoordinateSet<Device>&);
LACUNA_EACH_DEVICE(INSTANTIATE_SETS)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
