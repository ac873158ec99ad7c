#include "autodiff/node.hpp"
#include "autodiff/recomputation.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/saving.hpp"
#include "graph/tracer.hpp"

#include <algorithm>
#include <atomic>
#include <tuple>
#include <utility>

namespace lacuna {
namespace detail {
namespace {

thread_local bool thread_records = true;
std::atomic<std::uint64_t> next_age{0};

template <class T, class Device>
std::shared_ptr<TapeNode<Device>> new_node(const Variable<T, Device>& x) {
  return std::make_shared<TapeNode<Device>>(x.coords(), x.channels(),
                                            AnyVariable<Device>(x).index());
}

/// A graph has to stop the gradient where the tape does.
template <class T, class Device>
void note_detached(SparseTensor<T, Device>& x) {
  TraceId& id = TraceAccess::id(x);
  if (id != 0 && is_tracing<Device>()) id = Tracer<Device>::current()->detached(id);
}

}  // namespace

template <class Device>
TapeNode<Device>::TapeNode(const CoordinateSet<Device>& set, std::int32_t channel_count,
                           std::size_t scalar_index)
    : age(next_age++),
      coords(set),
      channels(channel_count),
      scalar(scalar_index),
      ranks(set.communicator()) {}

template <class Device>
TapeNode<Device>::~TapeNode() {
  release();
}

// Freeing a long chain by recursion would overflow the stack, so the outermost call does it all.
template <class Device>
void TapeNode<Device>::release() {
  using Remains = std::tuple<std::vector<Edge>, AnyRule, std::shared_ptr<Recomputation<Device>>>;
  thread_local std::vector<Remains>* outermost = nullptr;
  shared_values.clear();
  std::vector<Remains> own;
  (outermost != nullptr ? *outermost : own)
      .emplace_back(std::exchange(inputs, {}), std::exchange(rule, nullptr),
                    std::exchange(recomputation, nullptr));
  if (outermost != nullptr) return;
  outermost = &own;
  while (!own.empty()) {
    const Remains last = std::move(own.back());
    own.pop_back();
  }
  outermost = nullptr;
}

template <class Device>
bool is_recomputing() {
  return Recomputation<Device>::Run::current() != nullptr;
}

bool exchange_recording(bool records) { return std::exchange(thread_records, records); }

}  // namespace detail

NoGradient::NoGradient() : was_recording_(std::exchange(detail::thread_records, false)) {}
NoGradient::~NoGradient() { detail::thread_records = was_recording_; }
bool is_recording() { return detail::thread_records; }

template <class T, class Device>
Variable<T, Device>::Variable(const Exec<Device>& exec, const SparseTensor<T, Device>& value,
                              Memory memory)
    : exec_(exec), value_(value), memory_(memory) {
  detail::note_detached(value_);
}

template <class T, class Device>
Variable<T, Device>::Variable(const Variable& other)
    : exec_(other.exec_),
      value_(detail::TensorAccess::alias(other.value_)),
      node_(other.node_),
      memory_(other.memory_) {
  auto* const saving = detail::Saving<Device>::current();
  if (saving == nullptr) return;
  if (std::exchange(memory_, Memory::share) == Memory::share) {
    saving->watch(features());
  } else {
    detail::TensorAccess::features(value_) = saving->copy_of(features());
  }
}

template <class T, class Device>
Variable<T, Device>& Variable<T, Device>::operator=(const Variable& other) = default;
template <class T, class Device>
Variable<T, Device>::~Variable() = default;

template <class T, class Device>
Variable<T, Device> Variable<T, Device>::leaf(const Exec<Device>& exec,
                                              const SparseTensor<T, Device>& value, Memory memory) {
  Variable x(exec, value, memory);
  x.node_ = detail::new_node(x);
  return x;
}

template <class T, class Device>
const Exec<Device>& Variable<T, Device>::instance() const {
  if (!exec_) {
    detail::fail("Variable",
                 "got only parameters, which have no instance for an operator to run on; ",
                 "call the form that takes one, such as add(exec, a, b) or exp(exec, x)");
  }
  return *exec_;
}

template <class T, class Device>
Variable<T, Device> Variable<T, Device>::detached() const {
  Variable constant = *this;
  constant.node_ = nullptr;
  detail::note_detached(constant.value_);
  // A computed value that leaves the tape is like any of the caller's own.
  if (node_ && !node_->is_leaf) constant.memory_ = Memory::copy;
  return constant;
}

template <class T, class Device>
bool Variable<T, Device>::needs_gradient() const {
  return node_ && !node_->is_frozen;
}

template <class T, class Device>
std::optional<SparseTensor<T, Device>> Variable<T, Device>::gradient() const {
  if (!node_ || !node_->gradient) return std::nullopt;
  return std::get<Variable>(*node_->gradient).tensor();
}

template <class T, class Device>
void Variable<T, Device>::clear_gradient() const {
  if (node_) node_->gradient.reset();
}

template <class T, class Device>
void Variable<T, Device>::freeze(bool is_frozen) const {
  if (!node_ || !node_->is_leaf) {
    detail::fail("freeze", "got a constant or a computed value, expected a leaf");
  }
  node_->is_frozen = is_frozen;
}

template <class T, class Device>
Variable<T, Device> record(const Exec<Device>& exec, const std::string& name,
                           const SparseTensor<T, Device>& result,
                           const detail::NonDeduced<std::vector<Operand<Device>>>& inputs,
                           detail::NonDeduced<Rule<T, Device>> rule, Derivatives derivatives) {
  using namespace detail;
  const auto needs_gradient = [](const Operand<Device>& input) {
    return TapeAccess::node(input) && !TapeAccess::node(input)->is_frozen;
  };
  if (!rule) fail("record", "got no rule for ", name, ", expected a function");
  Variable<T, Device> y(exec, result);
  auto* const run = Recomputation<Device>::Run::current();
  if (run != nullptr) run->keep(y.coords());
  if (auto* const tracer = Tracer<Device>::current()) {
    Form form = Form::tensor({SetForm::unnumbered, is_list(y.coords())}, y.channels());
    form.scalar = scalar_type_of<T>;
    TraceAccess::id(TapeAccess::value(y)) = tracer->foreign_id(
        "uses the operation '" + name + "', which record() defines by a rule of its own", form);
  }
  if (!is_recording() || std::none_of(inputs.begin(), inputs.end(), needs_gradient)) return y;

  auto& node = TapeAccess::node(y);
  if (run != nullptr) node = run->earlier_node(name, y.coords(), y.channels());
  if (!node) {
    node = new_node(y);
    node->is_leaf = false;
    node->name = name;
    node->derivatives = derivatives;
    for (const auto& input : inputs) {
      const auto source = needs_gradient(input) ? TapeAccess::node(input) : nullptr;
      node->inputs.push_back({source, source ? source->version : 0});
      if (source && !node->ranks.is_distributed()) node->ranks = source->ranks;
    }
  }
  if (run != nullptr) run->add(node);
  Rule<T, Device> kept;
  {
    Saving<Device> saving(exec);
    kept = rule;
    node->shared_values = saving.finish();
  }
  node->rule = [typed = std::move(kept)](const Exec<Device>& later,
                                         const AnyVariable<Device>& upstream,
                                         InputGradients<Device>& gradients) {
    typed(later, std::get<Variable<T, Device>>(upstream), gradients);
  };
  return y;
}

#define INSTANTIATE_NODE(Device)                 \
  LACUNA_COMPILE(detail::is_recomputing<Device>) \
  template struct detail::TapeNode<Device>;
#define INSTANTIATE(T, Device)        \
  template class Variable<T, Device>; \
  LACUNA_COMPILE(record<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_NODE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
