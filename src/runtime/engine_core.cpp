#include "runtime/engine_core.hpp"

#include <lacuna/coords/row_list.hpp>

#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"
#include "ops/limits.hpp"
#include "ops/set_ops.hpp"
#include "runtime/balanced_run.hpp"
#include "runtime/input_set.hpp"
#include "runtime/map_plan.hpp"
#include "runtime/profile.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Engine";
constexpr std::int64_t max_rows = CoordinateSet<>::max_rows;

template <class Value>
bool holds(const Buffer<Value>& buffer, const void* address) {
  const auto first = reinterpret_cast<std::uintptr_t>(buffer.data);
  return reinterpret_cast<std::uintptr_t>(address) - first < buffer.size * sizeof(Value);
}

bool has_sets(const std::vector<RawInput>& inputs) {
  return std::any_of(inputs.begin(), inputs.end(),
                     [](const RawInput& x) { return x.set.has_value(); });
}

}  // namespace

EngineCore::EngineCore(const Instance& exec, const Model& model, ScalarType scalar,
                       const EngineOptions& options, Sharing sharing)
    : options_(options),
      sharing_(options.communicator.is_distributed() ? sharing : Sharing::by_caller),
      streams_(exec, options.overlaps_maps),
      inputs_(model.inputs()),
      output_names_(model.output_names()),
      axes_(model.axes()) {
  if (!(options.headroom >= 0 && options.headroom <= 1000)) {
    fail(name, "got the headroom ", options.headroom, ", expected 0 to 1000");
  }
  if (options.reserved_rows < 0 || options.reserved_rows > max_rows) {
    fail(name, "got ", options.reserved_rows, " reserved rows, expected 0 to 2^30");
  }
  std::vector<Domain> grids = options.grids;
  for (std::size_t i = 0; options.grids.empty() && i < inputs_.size(); ++i) {
    const std::optional<Domain>& domain = inputs_[i].domain;
    if (!domain) fail(name, "the model does not say what its grid is; give it in the options");
    grids.push_back(*domain);
  }
  for (const Domain& grid : grids) check_options(name, {grid, options.batch_size});
  for (const std::int32_t channels : options.channels) {
    if (channels != 0) check_channels(name, channels);
  }

  const PoolScope scope(lasting_);
  executor_.emplace(exec, ModelAccess::data(model).graph,
                    ExecutorSettings{{scalar, options.quantization, true, options.channels, grids},
                                     options.allow_tf32,
                                     options.kernel,
                                     axes_});
  is_direct_ = executor_->plan().waits || options.communicator.is_distributed();
  describe_inputs(grids);
  describe_outputs();
  if (!is_direct_) hold_lists(exec);
  lasting_.release_idle();
  allocate_pinned_memory();
}

void EngineCore::describe_inputs(const std::vector<Domain>& grids) {
  const Graph& graph = executor_->graph();
  for (int node = 0; node < graph.size(); ++node) {
    const auto* const input = graph.nodes[node].op.as<InputOp>();
    if (input != nullptr || takes_capacity(graph.nodes[node].op)) setup_.sized_sets.push_back(node);
    if (input == nullptr) continue;
    setup_.inputs.push_back(set_options(*input, grids[node], options_.batch_size, ranks()));
    check_options(name, setup_.inputs.back());
  }
  setup_.capacities.resize(graph.nodes.size());
  for (const int set : setup_.sized_sets) setup_.capacities[set] = options_.reserved_rows;
  direct_rooms_ = setup_.capacities;
  setup_.merges_repeats = options_.expects_repeats;
}

void EngineCore::describe_outputs() {
  const Plan& plan = executor_->plan();
  for (const Plan::Output& output : plan.outputs) {
    const Storage& form = plan.storage[output.value];
    const Domain domain = plan.graph.forms[output.value].set.domain.value();
    auto& dense = setup_.outputs.emplace_back();
    outputs_.push_back({{0, form.channels}, output.dense.has_value(), form});
    outputs_.back().columns = 1 + domain.axes();
    outputs_.back().is_list = plan.graph.forms[output.value].set.is_list;
    if (!output.dense) continue;
    dense = dense_form(plan.graph, *output.dense, axes_, options_.batch_size, domain);
    if (sharing_ == Sharing::in_stretches) {
      const Share share = even_share(dense->layout.size, ranks());
      dense->layout.first = share.first;
      dense->layout.size = share.count;
      outputs_.back().is_distributed = true;
    }
    outputs_.back().shape = dense->shape;
    outputs_.back().value_count = dense->layout.size;
  }
  own_.resize(outputs_.size());
  spare_.resize(outputs_.size());
}

/// Lists are shared by all threads. So those that a frame needs are made whole beforehand, with the
/// table of a linear layer, and live as long as the graph that refers to them.
void EngineCore::hold_lists(const Instance& exec) {
  const Graph& graph = executor_->graph();
  const std::vector<bool> is_constant = graph.find_constants();
  bool has_lists = false;
  for (int node = 0; node < graph.size(); ++node) {
    has_lists = has_lists || (graph.forms[node].set.is_list && !is_constant[node]);
  }
  if (!has_lists) return;
  lists_ = {row_list(exec, 1), sample_list(exec, options_.batch_size)};
  for (const CoordinateSet<>& list : lists_) {
    hash_index(exec, list);
    cached_table(exec, list, Geometry::submanifold(1), list);
  }
  wait_for(exec);
}

void EngineCore::allocate_pinned_memory() {
  const std::size_t port_bytes = (inputs_.size() + outputs_.size()) * sizeof(Port);
  const std::size_t status_bytes = setup_.status_count() * sizeof(SetStatus);
  pinned_ = decltype(pinned_)(
      Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("lacuna::Engine::ports")),
      port_bytes + status_bytes + executor_->graph().nodes.size() * sizeof(std::int32_t));
  // Kokkos 3 would refuse to fill it from any thread but its first.
  std::fill_n(pinned_.data(), pinned_.size(), 0);
  setup_.ports = reinterpret_cast<Port*>(pinned_.data());
  setup_.statuses = reinterpret_cast<SetStatus*>(pinned_.data() + port_bytes);
  if (executor_->graph().scalar == ScalarType::f16) {
    setup_.overflows = reinterpret_cast<std::int32_t*>(pinned_.data() + port_bytes + status_bytes);
  }
}

void EngineCore::check_set(const std::vector<RawInput>& inputs, std::size_t index) const {
  const auto refuse = [&](const auto&... parts) {
    fail(name, "input '", inputs_[index].name, "' ", parts...);
  };
  const auto& set = inputs[index].set;
  if (const auto owner = inputs_[index].cells_of) {
    const auto& shared = inputs[*owner].set;
    if (set && shared ? !same_coords(*set, *shared) : set || shared) {
      refuse("and input '", inputs_[*owner].name, "' share their cells in the model, so both ",
             "need the same set");
    }
  }
  if (!set) return;
  const SetOptions& options = setup_.inputs[index];
  if (is_list(*set) != inputs_[index].is_list) {
    refuse(is_list(*set) ? "is on a list, expected a grid" : "is on a grid, expected a list");
  }
  if (set->domain() != options.domain || set->batch_size() != options.batch_size) {
    refuse("has ", set->batch_size(), " samples on the domain ", describe(set->domain()),
           ", expected the engine's ", options.batch_size, " on ", describe(options.domain));
  }
  if (Level(*set) != Level(options)) {
    refuse("has the stride tag ", describe(Level(*set)), ", expected ", describe(Level(options)));
  }
  if (set->communicator() != ranks()) refuse("has another communicator than the engine");
  if (set->capacity() != inputs[index].rows) {
    refuse("has ", inputs[index].rows, " rows of features, expected its set's ", set->capacity());
  }
}

void EngineCore::connect_inputs(const std::vector<RawInput>& inputs) {
  if (inputs.size() != inputs_.size())
    fail(name, "got ", inputs.size(), " inputs, expected ", inputs_.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const RawInput& input = inputs[i];
    check_set(inputs, i);
    const std::int32_t channels = executor_->plan().storage[i].channels;
    const int axes = setup_.inputs[i].domain.axes();
    const int columns = inputs_[i].is_list ? 0 : 1 + (axes_ == 2 ? 2 : axes);
    const bool has_columns =
        input.set || input.columns == columns || (columns == 3 && input.columns == 4);
    if (input.rows > max_rows || (input.rows > 0 && (!has_columns || input.channels != channels))) {
      fail(name, "input '", inputs_[i].name, "' has ", input.rows, " rows of ", input.columns,
           " indices and ", input.channels, " channels, expected up to 2^30 of ", columns, " and ",
           channels);
    }
    setup_.ports[i] = {const_cast<void*>(input.features),
                       const_cast<std::int32_t*>(input.coordinates), input.count,
                       static_cast<std::int32_t>(input.rows),
                       static_cast<std::int32_t>(input.columns)};
  }
}

Port EngineCore::own_port(const Instance& exec, std::size_t index, std::int32_t room) {
  const RawOutput& output = outputs_[index];
  const std::int32_t rows = output.is_dense ? 0 : room;
  const std::int64_t bytes = output.is_dense ? output.value_count * size_of(output.form.type)
                                             : rows * output.form.row_bytes();
  OwnOutput& own = own_[index];
  const auto is_fed_back = [&own](const Port& input) {
    return holds(own.values, input.values) || holds(own.coordinates, input.coordinates);
  };
  if (std::any_of(setup_.ports, setup_.ports + setup_.inputs.size(), is_fed_back)) {
    std::swap(own, spare_[index]);
  }
  if (own.values.size < bytes) {
    const PoolScope scope(lasting_);
    own = {};
    lasting_.release_idle();
    const std::string purpose = std::string(name) + ", for the output '" + output_names_[index] +
                                "'" + (output.is_dense ? " of " + describe(output.shape) : "");
    own = {allocate_bytes<DefaultDevice>(exec, purpose.c_str(), bytes),
           allocate_buffer<std::int32_t, DefaultDevice>(exec, name,
                                                        std::int64_t{output.columns} * rows)};
  }
  return {own.values.data, output.is_dense ? nullptr : own.coordinates.data, nullptr, rows,
          output.columns};
}

void EngineCore::connect_outputs(const Instance& exec, const std::vector<RawBuffer>& buffers,
                                 const std::vector<std::int32_t>& rooms) {
  if (!buffers.empty() && buffers.size() != outputs_.size()) {
    fail(name, "got ", buffers.size(), " buffers, expected none or ", outputs_.size());
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const RawOutput& output = outputs_[i];
    Port& port = setup_.ports[setup_.inputs.size() + i];
    if (buffers.empty() || buffers[i].values == nullptr) {
      port = own_port(exec, i, rooms[output.form.set]);
      continue;
    }
    const RawBuffer& buffer = buffers[i];
    if (output.is_dense && buffer.value_count < output.value_count) {
      fail(name, "got a buffer of ", buffer.value_count, " values for output ", i, ", expected ",
           output.value_count, " for ", describe(output.shape));
    }
    if (buffer.coordinates != nullptr && buffer.columns != output.columns) {
      fail(name, "got a buffer of ", buffer.columns, " columns of coordinates, expected ",
           output.columns);
    }
    const std::int64_t rows =
        std::min(buffer.value_count / output.form.channels,
                 buffer.coordinates != nullptr ? buffer.coordinate_rows : max_rows);
    port = {buffer.values, output.is_dense ? nullptr : buffer.coordinates, nullptr,
            static_cast<std::int32_t>(std::min(rows, max_rows)), output.columns};
  }
  check_overlaps();
}

/// A frame that outgrows its room runs again, and must then find its inputs as they were.
void EngineCore::check_overlaps() const {
  struct Span {
    std::uintptr_t first;
    std::uintptr_t end;
    std::size_t port;
  };
  const std::size_t inputs = setup_.inputs.size();
  std::vector<Span> spans;
  const auto add = [&](const void* data, std::int64_t bytes, std::size_t port) {
    if (data == nullptr || bytes == 0) return;
    const auto first = reinterpret_cast<std::uintptr_t>(data);
    const Span span{first, first + bytes, port};
    for (const Span& other : spans) {
      if (port < inputs || span.end <= other.first || other.end <= span.first) continue;
      fail(name, "the memory of output ", port - inputs, " overlaps that of ",
           other.port < inputs ? "input " : "output ",
           other.port < inputs ? other.port : other.port - inputs,
           ", expected separate memory; give the output a buffer of its own");
    }
    spans.push_back(span);
  };
  for (std::size_t i = 0; i < inputs + outputs_.size(); ++i) {
    const Port& port = setup_.ports[i];
    const Storage& form = i < inputs ? executor_->plan().storage[i] : outputs_[i - inputs].form;
    const bool is_dense = i >= inputs && outputs_[i - inputs].is_dense;
    add(port.values,
        is_dense ? outputs_[i - inputs].value_count * size_of(form.type)
                 : port.rows * form.row_bytes(),
        i);
    add(port.coordinates, std::int64_t{port.rows} * port.columns * 4, i);
  }
}

EngineCore::ExactInputs EngineCore::exact_inputs(const Instance& exec,
                                                 const std::vector<RawInput>& inputs) const {
  ExactInputs frame;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const std::string input = "input '" + inputs_[i].name + "'";
    const Port& port = setup_.ports[i];
    if (!inputs.empty() && inputs[i].set) {
      const std::int64_t bytes = port.rows * executor_->plan().storage[i].row_bytes();
      frame.values.push_back({*inputs[i].set, {static_cast<char*>(port.values), bytes, nullptr}});
      frame.given_rows.push_back(inputs[i].set->rows(exec));
      continue;
    }
    const std::int32_t rows = port.count != nullptr ? read_back(exec, port.count) : port.rows;
    if (rows < 0 || rows > port.rows) {
      fail(name, input, " has the row count ", rows, ", expected 0 to its ", port.rows, " rows");
    }
    const Storage& form = executor_->plan().storage[i];
    if (inputs_[i].cells_of) {
      const auto fault = upload<DefaultDevice>(exec, name, std::vector<std::int32_t>{0});
      flag_other_rows(exec, setup_.ports + form.set, &port, rows, fault.data);
      if (read_back(exec, fault.data) != 0) {
        fail(name, input, " has other coordinates than input '", inputs_[form.set].name,
             "', expected the same rows, as when the model was made");
      }
    }
    const SetOptions& options = setup_.inputs[i];
    const StagedInput staged = stage_input(exec, &port, options, rows, form.row_bytes());
    const auto tensor = [&](auto zero) {
      using T = decltype(zero);
      const Matrix<T> features(reinterpret_cast<T*>(staged.features.data), rows, form.channels);
      return held_tensor(make_tensor<T, DefaultDevice>(exec, staged.coordinates, features, options,
                                                       Repeats::first));
    };
    try {
      frame.values.push_back(inputs_[i].is_list
                                 ? Held{row_list(exec, rows, options.communicator), staged.features}
                                 : with_scalar(form.type, tensor));
    } catch (const InvalidArgument& error) {
      fail(name, input, ": ", error.what());
    }
    Held& held = frame.values.back();
    if (held.features.data == staged.features.data) held.features = staged.features;
    held.handle = frame.values[form.set].handle;
    frame.given_rows.push_back(rows);
  }
  return frame;
}

/// Changes nothing if the frame is bad.
void EngineCore::make_room(const Instance& exec) {
  Pool scratch(true);
  const PoolScope scope(scratch);
  const ExactInputs inputs = exact_inputs(exec);
  const FrameValues values = executor_->derive_sets(exec, inputs.values);
  is_warm_ = false;
  for (const int set : setup_.sized_sets) {
    std::int32_t rows = values[set].set().rows(exec);
    if (set < static_cast<int>(inputs_.size())) {
      setup_.merges_repeats = setup_.merges_repeats || rows != inputs.given_rows[set];
      rows = inputs.given_rows[set];
    }
    setup_.capacities[set] =
        std::max(setup_.capacities[set], with_headroom(rows, options_.headroom));
  }
  const Forms& forms = executor_->graph().forms;
  for (std::size_t node = 0; node < forms.size(); ++node) {
    if (!forms[node].set.is_list || values[node].handle.kind() == ValueKind::none) continue;
    setup_.capacities[node] = values[node].set().capacity();
  }
  wait_for(exec);
}

void EngineCore::warm_up(const Instance& exec, const std::vector<RawBuffer>& buffers) {
  const std::vector<std::int32_t> capacities = setup_.capacities;
  make_room(exec);
  ++warm_ups_;
  streams_.drop_graph();
  working_.release_idle();
  try {
    connect_outputs(exec, buffers, setup_.capacities);
    settle(exec);
  } catch (...) {  // a frame that was too large must not burden the next
    setup_.capacities = capacities;
    working_.release_idle();
    throw;
  }
  is_warm_ = true;
}

void EngineCore::settle(const Instance& exec) {
  // A pass chooses among all the blocks that earlier ones made, and so may need others again. Once
  // it has needed none, every later pass chooses as it did.
  std::uint64_t blocks = 0;
  do {
    blocks = working_.blocks_made();
    launch(exec);
  } while (working_.blocks_made() != blocks);
  if (!is_frame_sound()) fail<Error>(name, "a frame's inputs changed while it was running");
  if (options_.uses_graph) {
    const PoolScope scope(working_);
    streams_.capture([this] { enqueue_frame(*executor_, setup_, streams_); });
  }
}

void EngineCore::launch(const Instance& exec) {
  if (setup_.overflows != nullptr) std::fill_n(setup_.overflows, executor_->graph().size(), 0);
  if (streams_.has_graph()) return streams_.replay(exec);
  const PoolScope scope(working_);
  streams_.run(exec, [this] { enqueue_frame(*executor_, setup_, streams_); });
}

bool EngineCore::is_frame_sound() const {
  const std::size_t count = setup_.status_count();
  return std::none_of(setup_.statuses, setup_.statuses + count, [this](SetStatus status) {
    if (setup_.merges_repeats) status.first_row[SetStatus::repeated] = SetStatus::no_row;
    return status.has_fault();
  });
}

std::int32_t EngineCore::active_rows(int set) const {
  const std::vector<int>& sized = setup_.sized_sets;
  const auto found = std::lower_bound(sized.begin(), sized.end(), set);
  if (found == sized.end() || *found != set) return setup_.capacities[set];
  return setup_.statuses[found - sized.begin()].rows;
}

void EngineCore::collect_outputs(const std::function<std::int32_t(int set)>& rows_of) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    RawOutput& output = outputs_[i];
    const Port& port = setup_.ports[setup_.inputs.size() + i];
    output.values = port.values;
    output.coordinates = port.coordinates;
    if (output.is_dense) continue;
    const std::int64_t rows = rows_of(output.form.set);
    if (rows > port.rows) {
      throw CapacityExceeded(
          message(name, "output ", i, " has ", rows, " rows, but its buffer holds ", port.rows),
          rows);
    }
    output.shape.front() = rows;
    output.value_count = rows * output.form.channels;
  }
}

/// Points the ports at the frame's own values, which spares a copy, if they all have the form of
/// outputs and none is the caller's memory.
bool EngineCore::lend_outputs(const Instance& exec, const FrameValues& values) {
  FrameValues lent;
  for (const Plan::Output& output : executor_->plan().outputs) {
    lent.push_back(values[output.value]);
    const auto is_input = [&](const Port& port) {
      return port.values == lent.back().features.data;
    };
    if (output.dense || lent.back().set().axes() != 3 ||
        std::any_of(setup_.ports, setup_.ports + inputs_.size(), is_input)) {
      return false;
    }
  }
  for (std::size_t i = 0; i < lent.size(); ++i) {
    const CoordinateSet<> set = lent[i].set();
    auto* const cells = const_cast<std::int32_t*>(set.coordinates(exec).data());
    setup_.ports[inputs_.size() + i] = {lent[i].features.data, cells, nullptr, set.capacity()};
    outputs_[i].is_distributed = set.communicator().is_distributed();
  }
  lent_ = std::move(lent);
  return true;
}

void EngineCore::run_directly(const Instance& exec, const std::vector<RawInput>& given,
                              const std::vector<RawBuffer>& buffers) {
  const Plan& plan = executor_->plan();
  ExactInputs inputs = exact_inputs(exec, given);
  std::int64_t repeats = 0;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].cells_of) repeats += inputs.given_rows[i] - inputs.values[i].set().rows(exec);
  }
  repeated_rows_ = all_reduce(options_.communicator, name, repeats, Combine::sum);
  const FrameValues values = sharing_ == Sharing::in_stretches && !plan.waits
                                 ? run_balanced(exec, *executor_, std::move(inputs.values))
                                 : executor_->run(exec, std::move(inputs.values));

  const auto rows_of = [&](int set) { return values[set].set().rows(exec); };
  if (has_sets(given) && buffers.empty() && lend_outputs(exec, values)) {
    wait_for(exec);
    return collect_outputs(rows_of);
  }
  for (const RawOutput& output : outputs_) {
    std::int32_t& room = direct_rooms_[output.form.set];
    if (rows_of(output.form.set) > room)
      room = with_headroom(rows_of(output.form.set), options_.headroom);
  }
  connect_outputs(exec, buffers, direct_rooms_);
  const auto ports =
      upload<DefaultDevice>(exec, name,
                            std::vector<Port>(setup_.ports + inputs_.size(),
                                              setup_.ports + inputs_.size() + outputs_.size()));
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Storage& form = outputs_[i].form;
    const Held& tensor = values[plan.outputs[i].value];
    const auto& dense = setup_.outputs[i];
    if (dense) {
      write_dense_of_ranks(exec, tensor, form, dense->layout, ports.data + i);
      continue;
    }
    outputs_[i].is_distributed = tensor.set().communicator().is_distributed();
    write_output(exec, tensor, form, dense, ports.data + i);
  }
  wait_for(exec);
  collect_outputs(rows_of);
}

const std::vector<RawOutput>& EngineCore::run(const Instance& exec,
                                              const std::vector<RawInput>& inputs,
                                              const std::vector<RawBuffer>& buffers) {
  connect_inputs(inputs);
  if (is_direct_ || has_sets(inputs)) {
    run_directly(exec, inputs, buffers);
    return outputs_;
  }
  if (is_warm_) {
    connect_outputs(exec, buffers, setup_.capacities);
    launch(exec);
  }
  if (!is_warm_ || !is_frame_sound()) warm_up(exec, buffers);
  if (setup_.overflows != nullptr) executor_->check_overflows(setup_.overflows);
  repeated_rows_ = 0;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].cells_of) continue;
    repeated_rows_ += setup_.statuses[setup_.sized_sets.size() + i].rows - setup_.statuses[i].rows;
  }
  collect_outputs([this](int set) { return active_rows(set); });
  return outputs_;
}

std::vector<LayerReport> EngineCore::profile(const Instance& exec,
                                             const std::vector<RawInput>& inputs) {
  connect_inputs(inputs);
  Pool scratch(true);
  std::optional<PoolScope> scope;
  if (!has_sets(inputs)) scope.emplace(scratch);  // the maps of a caller's set outlive this call
  std::vector<LayerReport> reports;
  // The first pass loads the kernels and fills the pool.
  for (int pass = 0; pass < 2; ++pass)
    reports = profile_frame(exec, *executor_, exact_inputs(exec, inputs).values);
  return reports;
}

std::size_t EngineCore::memory_bytes() {
  std::size_t bytes = 0;
  for (const MemoryUsage& usage : {lasting_.usage(), working_.usage()}) {
    bytes += usage.live_bytes + usage.cached_bytes;
  }
  return bytes;
}

}  // namespace lacuna::detail
