#include "graph/tracer.hpp"

#include <lacuna/coords/point_cloud.hpp>

#include "coords/set_state.hpp"
#include "core/call_name.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "graph/graph.hpp"
#include "graph/markers.hpp"
#include "ops/set_ops.hpp"

#include <algorithm>
#include <atomic>

namespace lacuna::detail {
namespace {

constexpr int value_bits = 32;
std::atomic<TraceId> traces_begun{0};

template <class Device>
bool is_plain_row_list(const CoordinateSet<Device>& set) {
  return Access::state(set)->is_row_list() && !set.communicator().is_distributed();
}

}  // namespace

template <class Device>
Tracer<Device>::Tracer(const Exec<Device>& exec, Graph& graph, std::map<const void*, Named> names,
                       bool is_for_checkpoint)
    : exec_(exec),
      graph_(graph),
      first_id_(++traces_begun << value_bits),
      names_(std::move(names)),
      is_for_checkpoint_(is_for_checkpoint) {}

template <class Device>
Tracer<Device>::~Tracer() = default;

template <class Device>
Tracer<Device>*& Tracer<Device>::current() {
  thread_local Tracer* tracer = nullptr;
  return tracer;
}

template <class Device>
int Tracer<Device>::number_of(TraceId id) const {
  return id >> value_bits == first_id_ >> value_bits ? static_cast<int>(id - first_id_) : -1;
}

template <class Device>
int Tracer<Device>::add(const Op& op, std::vector<int> inputs) {
  // Within NoGradient the result is detached in its turn. A stop between two such operations would
  // only keep them from being fused.
  for (int& input : inputs) {
    if (is_recording() || input == Node::absent) continue;
    const Node& maker = graph_.nodes[input];
    if (maker.op.template as<DetachOp>() != nullptr) input = maker.inputs.front();
  }
  return graph_.add({op, std::move(inputs), current_layer()});
}

template <class Device>
int Tracer<Device>::add_foreign(const std::string& reason, const Form& form) {
  const ForeignOp foreign{reason, form};
  if (is_for_checkpoint_) foreign.refuse(current_layer());
  return add(foreign, {});
}

template <class Device>
TraceId Tracer<Device>::detached(TraceId id) {
  const int value = number_of(id);
  if (value < 0 || graph_.nodes[value].op.template as<DetachOp>() != nullptr) return id;
  return first_id_ + add(DetachOp(), {value});
}

template <class Device>
const typename Tracer<Device>::Named* Tracer<Device>::saved_as(const void* address) const {
  const auto name = names_.find(address);
  return is_for_checkpoint_ && name != names_.end() ? &name->second : nullptr;
}

template <class Device>
int Tracer<Device>::off_the_tape(int value) {
  const auto* const constant = graph_.nodes[value].op.template as<ConstantOp>();
  return constant != nullptr && constant->is_trained ? add(DetachOp(), {value}) : value;
}

template <class Device>
int Tracer<Device>::unknown_tensor(const Value<Device>& x) {
  const auto describe = [&](const auto& typed) {
    const auto& features = typed.features();
    if (number_of(TraceAccess::id(typed.coords())) >= 0 || !is_plain_row_list(typed.coords())) {
      Form form = Form::tensor({SetForm::unnumbered, is_list(typed.coords())}, typed.channels());
      form.scalar = x.scalar();
      return add_foreign(
          "uses features that do not come from its inputs by operations on Variables, such as a "
          "member's or those that a kernel of your own wrote",
          form);
    }
    const auto name = names_.find(features.data());
    if (name != names_.end() && named_values_.count(name->first) != 0) {
      const int known = named_values_.at(name->first);
      const Form& form = graph_.forms[known];
      if (form.set.rows == features.extent_int(0) && form.channels == typed.channels())
        return known;
    }
    ConstantOp constant{features.extent_int(0), typed.channels(), x.scalar()};
    if (saved_as(features.data()) == nullptr) {
      const auto values = download<Device>(exec_, features.data(), features.size());
      constant.values.assign(values.begin(), values.end());
    }
    if (name == names_.end()) return add(Op(std::move(constant)), {});
    constant.name = name->second.name;
    constant.is_trained = !name->second.is_buffer;
    return named_values_[name->first] = add(Op(std::move(constant)), {});
  };
  return std::visit(describe, x.variable());
}

template <class Device>
int Tracer<Device>::value_of(const CoordinateSet<Device>& set) {
  if (const int value = number_of(TraceAccess::id(set)); value >= 0) return value;
  // derivation() and a PointCloud give sets without a number. Those are a set that a convolution
  // started from, or a list of points.
  std::vector<int> found;
  for (const Node& node : graph_.nodes) {
    int source = -1;
    if (node.op.as<OutputCoordsOp>() != nullptr) source = node.inputs.front();
    if (node.op.type().result.kind == ValueKind::cloud) {
      source = graph_.forms[node.inputs.front()].set.node;
    }
    const auto known = sets_.find(source);
    if (known != sets_.end() && same_coords(known->second, set)) found.push_back(source);
  }
  const auto is_first = [&](int value) { return value == found.front(); };
  if (!found.empty() && std::all_of(found.begin(), found.end(), is_first)) return found.front();
  if (found.empty() && is_plain_row_list(set)) return add(RowListOp{set.capacity()}, {});
  return add_foreign(found.empty()
                         ? "uses a set of cells that does not come from its inputs; pass a tensor "
                           "on that set as one more input"
                         : "returns to a set that is one of several in the example, which could "
                           "differ in other frames; name it with onto()",
                     Form::of_set({SetForm::unnumbered, is_list(set)}));
}

template <class Device>
int Tracer<Device>::value_of(const RowMap<Device>& map) {
  const int value = number_of(TraceAccess::id(map));
  if (value >= 0) return value;
  return add_foreign(
      "moves rows by a map that does not come from its inputs; to prune, give the mask as a tensor",
      Form::map({}, {SetForm::unnumbered, is_list(map.output())}));
}

template <class Device>
int Tracer<Device>::value_of(const PointCloud<Device>& cloud) {
  const int value = number_of(TraceAccess::id(cloud));
  if (value >= 0) return value;
  return add_foreign(
      "uses a PointCloud that does not come from its inputs; make it with point_cloud()",
      {ValueKind::cloud, {}, SetForm::list()});
}

template <class Device>
void Tracer<Device>::mark_set_of(CoordinateSet<Device>& set, int value) {
  const int node = graph_.forms[value].set.node;
  TraceAccess::id(set) = first_id_ + node;
  sets_.emplace(node, set);
}

template <class Device>
void Tracer<Device>::mark(RowMap<Device>& map, int value) {
  TraceAccess::id(map) = first_id_ + value;
  const int source = graph_.forms[value].source.node;
  if (source != SetForm::unnumbered) mark_set_of(TraceAccess::input(map), source);
  mark_set_of(TraceAccess::output(map), value);
}

template <class Device>
void Tracer<Device>::mark(PointCloud<Device>& cloud, int value) {
  TraceAccess::id(cloud) = first_id_ + value;
  sets_.emplace(value, cloud.voxels());
}

template <class Device>
bool is_list(const CoordinateSet<Device>& set) {
  return Access::state(set)->is_list;
}

template <class Device>
bool are_always_same(const CoordinateSet<Device>& a, const CoordinateSet<Device>& b) {
  if (!same_coords(a, b)) return false;
  Tracer<Device>* const tracer = Tracer<Device>::current();
  // A list only ever meets the same list, and the operation that follows checks that.
  return tracer == nullptr || is_list(a) || tracer->value_of(a) == tracer->value_of(b);
}

#define INSTANTIATE(Device)       \
  template class Tracer<Device>;  \
  LACUNA_COMPILE(is_list<Device>) \
  LACUNA_COMPILE(are_always_same<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
