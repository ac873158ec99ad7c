// The operations that make a RowMap from sets.

#include <lacuna/ops/selection.hpp>

#include "coords/builders.hpp"
#include "core/execution.hpp"
#include "graph/define.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

void show(Fields& field, Divisor& divisor) {
  field("divisor", divisor, {"none", "active", "window"});
}

template <class T>
struct MarkNonZero {
  RowCount rows;
  const T* values;
  std::uint8_t* keep;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    keep[row] = row < rows.get() && static_cast<Accumulator<T>>(values[row]) != 0 ? 1 : 0;
  }
};

}  // namespace

struct WindowMapOp {
  static constexpr OpInfo info = {"WindowMap", "window_map"};
  Geometry geometry = Geometry::submanifold(1);
  Divisor divisor = Divisor::none;

  void fields(Fields& field) {
    field(geometry);
    show(field, divisor);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[1].set);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                     const CoordinateSet<Device>& target) const {
    return link_windows(exec, input, geometry, target, divisor);
  }
};

struct SampleMapOp {
  static constexpr OpInfo info = {"SampleMap", "sample_map"};
  Divisor divisor = Divisor::none;

  void fields(Fields& field) { show(field, divisor); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, SetForm::samples());
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input) const {
    return link_samples(exec, input, divisor);
  }
};

struct UpsamplingMapOp {
  static constexpr OpInfo info = {"UpsamplingMap", "upsampling_map"};
  Index3 factor = 1;
  Interpolation interpolation = Interpolation::nearest;

  void fields(Fields& field) {
    field("factor", factor);
    field("interpolation", interpolation, {"nearest", "trilinear", "trilinear_zeros"});
  }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[1].set);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                     const CoordinateSet<Device>& fine) const {
    return link_finer_cells(exec, coarse, factor, fine, interpolation);
  }
};

struct ReindexMapOp {
  static constexpr OpInfo info = {"ReindexMap", "reindex"};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[1].set);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                     const CoordinateSet<Device>& target) const {
    return link_equal_cells(exec, input, target);
  }
};

struct CropMapOp {
  static constexpr OpInfo info = {"CropMap", "crop", OpInfo::waits};
  Index3 low = 0;
  Index3 high = 0;

  void fields(Fields& field) {
    field("low", low);
    field("high", high);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[0].set.subset());
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input) const {
    return link_box(exec, input, low, high);
  }
};

struct PruneMapOp {
  static constexpr OpInfo info = {"PruneMap", "prune", OpInfo::waits};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[0].set.subset());
  }
  template <class T, class Device>
  RowMap<Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& mask) const {
    if (mask.channels() != 1) {
      fail(info.function, "got a mask of ", mask.channels(), " channels, expected 1");
    }
    const auto keep = allocate_buffer<std::uint8_t, Device>(exec, info.function, mask.capacity());
    for_each_index(
        exec, "lacuna::prune::mark", keep.size,
        MarkNonZero<T>{row_count(exec, mask.coords()), mask.features().data(), keep.data});
    return prune_map(exec, mask.coords(), Vector<const std::uint8_t, Device>(keep.data, keep.size));
  }
};

struct TransposeMapOp {
  static constexpr OpInfo info = {"TransposeMap", "RowMap::transposed"};

  void fields(Fields& /*field*/) {}
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[0].source);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& /*exec*/, const RowMap<Device>& map) const {
    return map.transposed();
  }
};

LACUNA_DEFINE_OP(WindowMapOp)
LACUNA_DEFINE_OP(SampleMapOp)
LACUNA_DEFINE_OP(UpsamplingMapOp)
LACUNA_DEFINE_OP(ReindexMapOp)
LACUNA_DEFINE_OP(CropMapOp)
LACUNA_DEFINE_OP(PruneMapOp)
LACUNA_DEFINE_OP(TransposeMapOp)

}  // namespace detail

// It has no instance and launches nothing, so only a trace has to know of it.
template <class Device>
RowMap<Device> RowMap<Device>::transposed() const {
  RowMap map(state_, output_, input_, !is_transposed_);
  if (auto* const tracer = detail::Tracer<Device>::current()) {
    tracer->mark(map, tracer->add(detail::TransposeMapOp(), {tracer->value_of(*this)}));
  }
  return map;
}

template <class Device>
RowMap<Device> window_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                          const Geometry& geometry, const CoordinateSet<Device>& target,
                          Divisor divisor) {
  return detail::apply<void, Device>(exec, detail::WindowMapOp{geometry, divisor}, input, target);
}

template <class Device>
RowMap<Device> sample_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                          Divisor divisor) {
  return detail::apply<void, Device>(exec, detail::SampleMapOp{divisor}, input);
}

template <class Device>
RowMap<Device> upsampling_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                              Index3 factor, const CoordinateSet<Device>& fine,
                              Interpolation interpolation) {
  return detail::apply<void, Device>(exec, detail::UpsamplingMapOp{factor, interpolation}, coarse,
                                     fine);
}

template <class Device>
RowMap<Device> reindex_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const CoordinateSet<Device>& target) {
  return detail::apply<void, Device>(exec, detail::ReindexMapOp(), input, target);
}

template <class Device>
RowMap<Device> crop_map(const Exec<Device>& exec, const CoordinateSet<Device>& input, Index3 low,
                        Index3 high) {
  return detail::apply<void, Device>(exec, detail::CropMapOp{low, high}, input);
}

template <class T, class Device>
RowMap<Device> mask_map(const Exec<Device>& exec, const SparseTensor<T, Device>& mask) {
  return detail::apply<T, Device>(exec, detail::PruneMapOp(), mask);
}

#define INSTANTIATE_MAPS(Device)         \
  template class RowMap<Device>;         \
  LACUNA_COMPILE(window_map<Device>)     \
  LACUNA_COMPILE(sample_map<Device>)     \
  LACUNA_COMPILE(upsampling_map<Device>) \
  LACUNA_COMPILE(reindex_map<Device>)    \
  LACUNA_COMPILE(crop_map<Device>)
#define INSTANTIATE(T, Device) LACUNA_COMPILE(mask_map<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_MAPS)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
