#include "graph/op.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "graph/value.hpp"
#include "ops/limits.hpp"

#include <algorithm>
#include <array>

namespace lacuna::detail {
namespace {

const char* with_article(ValueKind kind) {
  constexpr std::array<const char*, 6> names = {"nothing", "a sparse value", "a set",
                                                "a map",   "a point cloud",  "a dense value"};
  return names.at(static_cast<std::size_t>(kind));
}

bool fits(const Slot& slot, ValueKind kind) {
  if (kind == ValueKind::none) return slot.is_optional;
  return kind == slot.kind || (slot.kind == ValueKind::set && kind != ValueKind::dense);
}

}  // namespace

Op::Op(const std::string& name, Attributes attributes) {
  for (const OpType* type : op_table()) {
    if (name == type->info.name) type_ = type;
  }
  if (type_ == nullptr) {
    fail("Model", "the operation '", name, "' is unknown; a newer Lacuna may have written it");
  }
  const std::shared_ptr<void> settings = type_->copy(nullptr);
  Fields fields = Fields::reading_from(attributes);
  type_->fields(settings.get(), fields);
  if (!attributes.empty()) {
    fail("Model", "the attribute '", attributes.begin()->first,
         "' is unknown; a newer Lacuna may have written it");
  }
  settings_ = settings;
}

Attributes Op::attributes() const {
  Attributes attributes;
  Fields fields = Fields::writing_to(attributes);
  type_->fields(type_->copy(settings_.get()).get(), fields);
  return attributes;
}

std::optional<ScalarType> Op::own_scalar() const {
  if (type_->own_scalar == nullptr) return std::nullopt;
  return type_->own_scalar(settings_.get());
}

Op Op::with_own_scalar(ScalarType scalar) const {
  Op changed = *this;
  changed.settings_ = type_->copy(settings_.get());
  type_->own_scalar(changed.settings_.get()) = scalar;
  return changed;
}

const Slot& Op::slot(std::size_t index) const {
  return type_->inputs.at(std::min(index, type_->inputs.size() - 1));
}

template <class Inputs, class ScalarOf>
ScalarType Op::scalar_for(const Inputs& inputs, const ScalarOf& scalar_of) const {
  if (const auto own = own_scalar()) return *own;
  ScalarType narrowest = ScalarType::f64;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (slot(i).scalar != Slot::Scalar::of_t) continue;
    const std::optional<ScalarType> scalar = scalar_of(inputs[i]);
    if (scalar && size_of(*scalar) < size_of(narrowest)) narrowest = *scalar;
  }
  return narrowest;
}

Form Op::infer(const Forms& inputs) const {
  const std::vector<Slot>& slots = type_->inputs;
  const bool takes_more = !slots.empty() && slots.back().repeats;
  if (inputs.size() < slots.size() || (inputs.size() > slots.size() && !takes_more)) {
    misfit("has ", inputs.size(), " inputs, expected ", takes_more ? "at least " : "",
           slots.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (fits(slot(i), inputs[i].kind)) continue;
    misfit("reads ", with_article(inputs[i].kind), " as input ", i, ", expected ",
           with_article(slot(i).kind));
  }
  Form form = type_->infer(settings_.get(), inputs);
  if (form.channels < 0 || form.channels > max_channels) {
    misfit("has ", form.channels, " channels, expected at most ", max_channels);
  }
  if (!type_->has_kernel()) return form;
  const ScalarType scalar = scalar_for(inputs, [](const Form& input) {
    return input.kind == ValueKind::tensor ? std::optional(input.scalar) : std::nullopt;
  });
  form.scalar = type_->result.scalar == Slot::Scalar::of_sums ? sum_type_of(scalar) : scalar;
  return form;
}

template <class Device>
Value<Device> Op::call(const Exec<Device>& exec, const Values<Device>& inputs) const {
  const ScalarType scalar = scalar_for(inputs, [](const Value<Device>& input) {
    return input.kind() == ValueKind::tensor ? std::optional(input.scalar()) : std::nullopt;
  });
  Value<Device> result;
  const auto caller =
      std::is_same_v<Device, HostDevice> ? type_->call_on_host : type_->call_on_device;
  caller(settings_.get(), &exec, &inputs, scalar, &result);
  return result;
}

#define INSTANTIATE(Device) \
  template Value<Device> Op::call<Device>(const Exec<Device>&, const Values<Device>&) const;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
