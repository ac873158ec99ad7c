#pragma once

#include "graph/op.hpp"
#include "graph/value.hpp"

#include <optional>

/// The operations on sets that an engine or a file format has to know.
namespace lacuna::detail {

struct RowListOp {
  static constexpr OpInfo info = {"RowList", "row_list"};
  std::int32_t rows = 1;

  void fields(Fields& field) { field("rows", rows); }
  [[nodiscard]] Form infer(const Forms& /*inputs*/) const {
    return Form::of_set(SetForm::list(rows));
  }
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec) const;
};

struct OutputCoordsOp {
  static constexpr OpInfo info = {"OutputCoords", "output_coords"};
  Geometry geometry = Geometry::submanifold(1);
  std::optional<std::int32_t> capacity = {};  ///< no part of a graph: an engine chooses its own

  /// Whether the result is the input itself.
  [[nodiscard]] bool keeps_set() const;
  void fields(Fields& field) { field(geometry); }
  [[nodiscard]] Form infer(const Forms& inputs) const;
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input) const;
};

struct WindowCoordsOp {
  static constexpr OpInfo info = {"WindowCoords", "window_coords"};
  Geometry geometry = Geometry::submanifold(1);
  std::optional<std::int32_t> capacity = {};

  void fields(Fields& field) { field(geometry); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::of_set(inputs[0].set.subset());
  }
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                            const CoordinateSet<Device>& target) const;
};

/// A tensor on another set, which must have the same cells. libspconv's Add and Concat need it.
struct AlignOp {
  static constexpr OpInfo info = {"Align", "Model", OpInfo::stays_finite};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs);
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const CoordinateSet<Device>& target) const;
};

/// The same values as a constant.
struct DetachOp {
  static constexpr OpInfo info = {"Detach", "detached", OpInfo::stays_finite};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& /*exec*/, const Variable<T, Device>& x) const {
    return x.detached();
  }
};

/// Whether it derives a set, and does so without waiting if it is given a capacity.
bool takes_capacity(const Op& op);
Op with_capacity(const Op& op, std::int32_t capacity);

/// What AlignOp checks. Waits for `exec`.
template <class Device>
void check_same_cells(const Exec<Device>& exec, const CoordinateSet<Device>& from,
                      const CoordinateSet<Device>& onto);

LACUNA_DECLARE_OP(RowListOp)
LACUNA_DECLARE_OP(OutputCoordsOp)
LACUNA_DECLARE_OP(WindowCoordsOp)
LACUNA_DECLARE_OP(AlignOp)
LACUNA_DECLARE_OP(DetachOp)

}  // namespace lacuna::detail
