#include <lacuna/coords/row_list.hpp>
#include <lacuna/nn/module.hpp>

#include "autodiff/node.hpp"
#include "core/copy_bytes.hpp"
#include "core/draw.hpp"
#include "core/dry_run.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "nn/arrays.hpp"
#include "nn/masks.hpp"
#include "nn/module_parts.hpp"
#include "nn/state_checks.hpp"
#include "ops/filter_matrix.hpp"

#include <atomic>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

std::uint64_t next_default_seed() {
  static std::atomic<std::uint64_t> count{0};
  return draw(0, count++);
}

std::uint64_t seed_for(std::uint64_t seed, const std::string& name) {
  for (const unsigned char letter : name) seed = draw(seed, letter);
  return seed;
}

template <class Real, class Device>
void initialize(const Exec<Device>& exec, const Parameter<Real, Device>& parameter,
                std::uint64_t seed) {
  Real* const values = parameter.value.features().data();
  const Initial initial = parameter.initial;
  for_each_index(
      exec, "lacuna::nn::initialize", parameter.value.features().size(),
      KOKKOS_LAMBDA(std::int64_t i) {
        values[i] = static_cast<Real>(initial.centre + initial.spread * draw_signed(seed, i));
      });
  mark_overwritten(parameter.value);
  parameter.value.clear_gradient();
}

template <class Real, class Device>
Parameter<Real, Device> new_parameter(const std::string& name, const Shape& shape, Initial initial,
                                      bool takes_gradient) {
  double rows = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    rows *= axis + 1 < shape.size() ? static_cast<double>(shape[axis]) : 1;
    if (shape[axis] < 1 || rows > CoordinateSet<Device>::max_rows) {
      fail("Module", "'", name, "' would have shape ", to_string(shape),
           ", expected extents of at least 1 and at most 2^30 rows");
    }
  }
  const Exec<Device> exec;
  const auto list = row_list<Device>(exec, static_cast<std::int64_t>(rows));
  const auto tensor = new_tensor<Real>(exec, "Module", list, shape.empty() ? 1 : shape.back());
  // A buffer is a frozen leaf, so that writes to it are counted too.
  Parameter<Real, Device> parameter{
      name, shape, Variable<Real, Device>::leaf(exec, tensor), initial, {}};
  parameter.value.freeze(!takes_gradient);
  TapeAccess::instance(parameter.value).reset();
  initialize(exec, parameter, next_default_seed());
  wait_for(exec);
  return parameter;
}

}  // namespace

template <class Real, class Device>
ModuleTree<Real, Device>::ModuleTree() : parts_(std::make_unique<Parts>()) {
  parts_->owner = std::make_shared<ModuleTree*>(this);
}

template <class Real, class Device>
ModuleTree<Real, Device>::ModuleTree(ModuleTree&& other) noexcept
    : mode_(other.mode_), parts_(std::move(other.parts_)) {
  if (parts_) *parts_->owner = this;
}

template <class Real, class Device>
ModuleTree<Real, Device>::~ModuleTree() = default;

template <class Real, class Device>
std::vector<Parameter<Real, Device>> ModuleTree<Real, Device>::parameters() const {
  mark_shared();
  return Parts::collect(*this, {&Parts::parameters});
}

template <class Real, class Device>
std::vector<Parameter<Real, Device>> ModuleTree<Real, Device>::buffers() const {
  mark_shared();
  return Parts::collect(*this, {&Parts::buffers});
}

template <class Real, class Device>
std::int64_t ModuleTree<Real, Device>::parameter_count() const {
  std::int64_t count = 0;
  for (const auto& parameter : ModuleAccess::parameters(*this))
    count += parameter.value.features().size();
  return count;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::clear_gradients() const {
  for (const auto& parameter : ModuleAccess::parameters(*this)) parameter.value.clear_gradient();
}

template <class Real, class Device>
std::vector<ModuleTree<Real, Device>*> ModuleTree<Real, Device>::children() {
  std::vector<ModuleTree*> all;
  all.reserve(parts_->children.size());
  for (const auto& child : parts_->children) all.push_back(child.second.get());
  return all;
}

template <class Real, class Device>
ModuleTree<Real, Device>& ModuleTree<Real, Device>::submodule(const std::string& path) {
  ModuleTree* found = nullptr;
  const std::string wanted = path + ".";
  Parts::walk(*this, [&](const std::string& prefix, ModuleTree& part) {
    if (prefix == wanted) found = &part;
  });
  if (found == nullptr) {
    fail("submodule", "got the path '", path, "', expected names from summary(), joined with dots");
  }
  return *found;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::train(bool is_training) {
  if (is_training) {
    DryRun::forbid("calls train() in its forward pass");
    Parts::set_folding(*this, nullptr);
  }
  Parts::walk(*this, [=](const std::string&, ModuleTree& part) {
    DryRun::note_mode_use(&part);
    part.mode_.is_training = is_training;
  });
}

template <class Real, class Device>
const typename ModuleTree<Real, Device>::Mode& ModuleTree<Real, Device>::mode() const {
  DryRun::note_mode_use(this);
  return mode_;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::allow_tf32(bool is_allowed) {
  Parts::walk(*this,
              [=](const std::string&, ModuleTree& part) { part.mode_.allow_tf32 = is_allowed; });
}

template <class Real, class Device>
void ModuleTree<Real, Device>::reset_parameters(const Exec<Device>& exec, std::uint64_t seed) {
  for (const auto& tensor : Parts::tensors(*this))
    initialize(exec, tensor, seed_for(seed, tensor.name));
  for (const auto& [name, counter] : Parts::all_counters(*this)) {
    counter->value = counter->is_seed ? static_cast<std::int64_t>(seed_for(seed, name)) : 0;
  }
  for (const auto& entry : Parts::prunable(*this)) entry.second->mask.reset();
}

template <class Real, class Device>
void ModuleTree<Real, Device>::fold_batch_norms(const Exec<Device>& exec) {
  eval();
  Parts::set_folding(*this, &exec);
}

template <class Real, class Device>
int ModuleTree<Real, Device>::prune_2_4(const Exec<Device>& exec, std::int32_t least_channels) {
  int count = 0;
  for (const auto& [name, parts] : Parts::prunable(*this)) {
    const Parameter<Real, Device>& weight = parts->parameters.front();
    if (std::min(weight.shape.front(), weight.shape.back()) < least_channels) continue;
    const auto& values = weight.value.features();
    // An optimiser's momentum may have moved weights that an earlier mask dropped.
    if (parts->mask) mask_in_place(exec, *parts->mask, values);
    parts->mask = choose_mask(exec, filter_matrix(values, weight.shape.front()));
    mask_in_place(exec, *parts->mask, values);
    mark_overwritten(weight.value);
    ++count;
  }
  return count;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::allow_pruning() {
  if (parts_->parameters.empty()) fail("Module", "has no parameter to prune");
  const Parameter<Real, Device>& weight = parts_->parameters.front();
  parts_->claim(weight.name + "_mask");
  parts_->is_prunable =
      weight.shape.size() > 1 && weight.shape.front() % 4 == 0 && weight.shape.back() % 4 == 0;
}

template <class Real, class Device>
const std::optional<StructuredMask<Device>>& ModuleTree<Real, Device>::pruning_mask() const {
  return parts_->mask;
}

template <class Real, class Device>
State ModuleTree<Real, Device>::state(const Exec<Device>& exec) const {
  State state;
  for (const auto& tensor : Parts::tensors(*this)) {
    state[tensor.name] = to_array(exec, tensor.value.tensor(), tensor.shape);
  }
  for (const auto& [name, counter] : Parts::all_counters(*this))
    state[name] = single(counter->value);
  for (const auto& [name, parts] : Parts::prunable(*this)) {
    if (parts->mask) state[name] = to_array(exec, *parts->mask);
  }
  return state;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::check_state(const State& state) const {
  StateForm form;
  for (const auto& tensor : Parts::tensors(*this)) form[tensor.name] = {tensor.shape, false};
  for (const auto& counter : Parts::all_counters(*this)) form[counter.first] = {{}, true};
  std::vector<std::string> masks;
  for (const auto& [name, parts] : Parts::prunable(*this)) {
    if (state.count(name) == 0) continue;
    form[name] = {mask_shape(parts->parameters.front().shape), true};
    masks.push_back(name);
  }
  check_form("Module::load_state", state, form);
  for (const std::string& name : masks) mask_tiles(name, state.at(name));
}

template <class Real, class Device>
void ModuleTree<Real, Device>::load_state(const Exec<Device>& exec, const State& state) {
  check_state(state);
  for (const auto& tensor : Parts::tensors(*this)) {
    overwrite(exec, tensor.value.tensor(), state.at(tensor.name).template values<Real>());
    mark_overwritten(tensor.value);
  }
  for (const auto& [name, counter] : Parts::all_counters(*this)) {
    counter->value = state.at(name).template values<std::int64_t>().front();
  }
  for (const auto& [name, parts] : Parts::prunable(*this)) {
    parts->mask.reset();
    if (state.count(name) != 0) parts->mask = to_mask<Device>(exec, name, state.at(name));
  }
}

template <class Real, class Device>
std::string ModuleTree<Real, Device>::summary() const {
  constexpr std::size_t width = 88;
  std::string text;
  Parts::walk(*this, [&](const std::string& prefix, const ModuleTree& module) {
    const auto depth = std::count(prefix.begin(), prefix.end(), '.');
    const std::string path = prefix.substr(0, prefix.size() - 1);
    std::string line =
        depth == 0 ? "" : std::string(2 * depth, ' ') + path.substr(path.rfind('.') + 1) + ": ";
    line += module.description();
    if (const std::int64_t count = module.parameter_count(); count > 0) {
      const std::string number = std::to_string(count);
      line.resize(std::max(line.size() + 1, width - number.size()), ' ');
      line += number;
    }
    text += line + "\n";
  });
  return text;
}

template <class Real, class Device>
ModuleTree<Real, Device>& ModuleTree<Real, Device>::adopt(const std::string& name,
                                                          std::unique_ptr<ModuleTree> child) {
  if (!child) fail("Module", "got no module for '", name, "', expected one");
  parts_->claim(name);
  child->parts_->parent = parts_.get();
  child->parts_->own_name = name;
  return *parts_->children.emplace_back(name, std::move(child)).second;
}

template <class Real, class Device>
Variable<Real, Device> ModuleTree<Real, Device>::add_parameter(
    const std::string& name, const Shape& shape, Initial initial,
    const std::optional<Geometry>& geometry, std::int32_t groups) {
  parts_->claim(name);
  auto& added =
      parts_->parameters.emplace_back(new_parameter<Real, Device>(name, shape, initial, true));
  added.geometry = geometry;
  added.groups = groups;
  return added.value;
}

template <class Real, class Device>
Variable<Real, Device> ModuleTree<Real, Device>::add_buffer(const std::string& name,
                                                            const Shape& shape, Initial initial) {
  parts_->claim(name);
  return parts_->buffers.emplace_back(new_parameter<Real, Device>(name, shape, initial, false))
      .value;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::assign(const Exec<Device>& exec,
                                      const Variable<Real, Device>& target,
                                      const SparseTensor<Real, Device>& values) {
  constexpr const char* operation = "Module::assign";
  DryRun::forbid("calls assign() in evaluation");
  const auto& node = TapeAccess::node(target);
  if (!node || !node->is_leaf) {
    fail(operation,
         "got a constant or a computed value to write to, expected a parameter or buffer");
  }
  const std::int32_t rows = target.coords().capacity();
  if (values.rows(exec) != rows || values.channels() != target.channels()) {
    fail(operation, "got ", values.rows(exec), " rows of ", values.channels(),
         " channels, expected ", rows, " of ", target.channels());
  }
  const ByteCopy region{values.features().data(), target.features().data(),
                        static_cast<std::int64_t>(target.features().size() * sizeof(Real))};
  if (region.from != region.to) copy_bytes<Device>(exec, &region, 1);
  mark_overwritten(target);
}

template <class Real, class Device>
std::int64_t& ModuleTree<Real, Device>::add_counter(const std::string& name, bool is_seed) {
  parts_->claim(name);
  parts_->counters.push_back(
      {name, is_seed, is_seed ? static_cast<std::int64_t>(next_default_seed()) : 0});
  return parts_->counters.back().value;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::mark_shared() const {
  parts_->is_shared = true;
  for (const auto& child : parts_->children) child.second->mark_shared();
}

#define INSTANTIATE(Real, Device) template class ModuleTree<Real, Device>;
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn
