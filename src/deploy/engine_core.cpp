#include "deploy/engine_core.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"

#include <array>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Engine";
constexpr std::int64_t max_rows = CoordinateSet<>::max_rows;

std::int32_t with_headroom(std::int64_t rows, double headroom) {
  constexpr double spare_rows = 256;
  return static_cast<std::int32_t>(
      std::min(static_cast<double>(rows) * (1 + headroom) + spare_rows, double{max_rows}));
}

const char* name_of(ScalarType type) {
  constexpr std::array<const char*, 5> names = {"f64", "f32", "f16", "bf16", "int8"};
  return names.at(static_cast<std::size_t>(type));
}

template <class Value>
bool holds(const Buffer<Value>& buffer, const void* address) {
  const auto first = reinterpret_cast<std::uintptr_t>(buffer.data);
  return reinterpret_cast<std::uintptr_t>(address) - first < buffer.size * sizeof(Value);
}

}  // namespace

EngineCore::EngineCore(const Instance& exec, const Model& model, ScalarType scalar,
                       const EngineOptions& options)
    : options_(options), lanes_(exec, options.overlaps_maps) {
  const Graph& graph = *ModelAccess::graph(model);
  if (!(options.headroom >= 0 && options.headroom <= 1000)) {
    fail(name, "got the headroom ", options.headroom, ", expected 0 to 1000");
  }
  if (options.reserved_rows < 0 || options.reserved_rows > max_rows) {
    fail(name, "got ", options.reserved_rows, " reserved rows, expected 0 to 2^30");
  }
  const std::vector<Domain> grids = options.grids.empty() ? exported_grids(graph) : options.grids;
  if (grids.empty()) fail(name, "the model does not say what its grid is; give it in the options");
  for (const Domain& grid : grids) {
    setup_.inputs.push_back({grid, options.batch_size});
    check_options(name, setup_.inputs.back());
  }
  const std::vector<Domain> domains = set_domains(graph, grids);

  const PoolScope scope(lasting_);
  const Plan& plan =
      network_
          .emplace(exec, ModelAccess::graph(model),
                   NetworkSettings{{scalar, options.quantization, true, options.channels},
                                   options.allow_tf32,
                                   options.kernel})
          .plan();
  lasting_.release_idle();
  for (const Plan::Output& output : plan.outputs) {
    const Plan::Value& form = plan.values[output.value];
    auto& dense = setup_.outputs.emplace_back();
    outputs_.push_back({{0, form.channels}, output.dense.has_value(), form});
    if (!output.dense) continue;
    dense = dense_form(graph, *output.dense, options.batch_size, form.channels, domains[form.set]);
    outputs_.back().shape = dense->shape;
    outputs_.back().value_count = dense->layout.size;
  }
  own_.resize(outputs_.size());
  spare_.resize(outputs_.size());
  setup_.capacities.resize(domains.size(), options.reserved_rows);
  setup_.merges_repeats = options.expects_repeats;

  const std::size_t port_bytes = (grids.size() + outputs_.size()) * sizeof(Port);
  const std::size_t status_bytes = (domains.size() + grids.size() + 1) * sizeof(SetStatus);
  pinned_ = decltype(pinned_)(
      Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("lacuna::Engine::ports")),
      port_bytes + status_bytes + network_->overflow_flags() * sizeof(std::int32_t));
  // Kokkos 3 would refuse to fill it from any thread but its first.
  std::fill_n(pinned_.data(), pinned_.size(), 0);
  setup_.ports = reinterpret_cast<Port*>(pinned_.data());
  setup_.statuses = reinterpret_cast<SetStatus*>(pinned_.data() + port_bytes);
  if (scalar == ScalarType::f16) {
    setup_.overflows = reinterpret_cast<std::int32_t*>(pinned_.data() + port_bytes + status_bytes);
  }
}

void EngineCore::connect_inputs(const std::vector<RawInput>& inputs) {
  const Graph& graph = network_->graph();
  if (inputs.size() != graph.inputs.size()) {
    fail(name, "got ", inputs.size(), " inputs, expected ", graph.inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const RawInput& input = inputs[i];
    const std::int32_t channels = network_->plan().values[i].channels;
    const bool has_columns = input.columns == 4 || input.columns == 1 + graph.axes;
    if (input.rows > max_rows || (input.rows > 0 && (!has_columns || input.channels != channels))) {
      fail(name, "input '", graph.inputs[i].name, "' has ", input.rows, " rows of ", input.columns,
           " indices and ", input.channels, " channels, expected up to 2^30 of ", 1 + graph.axes,
           " and ", channels);
    }
    setup_.ports[i] = {const_cast<void*>(input.features),
                       const_cast<std::int32_t*>(input.coordinates), input.count,
                       static_cast<std::int32_t>(input.rows),
                       static_cast<std::int32_t>(input.columns)};
  }
}

Port EngineCore::own_port(const Instance& exec, std::size_t index) {
  const RawOutput& output = outputs_[index];
  const std::int32_t rows = output.is_dense ? 0 : setup_.capacities[output.form.set];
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
    const Graph& graph = network_->graph();
    const std::string purpose = std::string(name) + ", for the output '" +
                                graph.values[graph.outputs[index]].name + "'" +
                                (output.is_dense ? " of " + describe(output.shape) : "");
    own = {allocate_bytes<DefaultDevice>(exec, purpose.c_str(), bytes),
           allocate_buffer<std::int32_t, DefaultDevice>(exec, name, std::int64_t{4} * rows)};
  }
  return {own.values.data, output.is_dense ? nullptr : own.coordinates.data, nullptr, rows};
}

void EngineCore::connect_outputs(const Instance& exec, const std::vector<RawBuffer>& buffers) {
  if (!buffers.empty() && buffers.size() != outputs_.size()) {
    fail(name, "got ", buffers.size(), " buffers, expected none or ", outputs_.size());
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const RawOutput& output = outputs_[i];
    Port& port = setup_.ports[setup_.inputs.size() + i];
    if (buffers.empty() || buffers[i].values == nullptr) {
      port = own_port(exec, i);
      continue;
    }
    const RawBuffer& buffer = buffers[i];
    if (output.is_dense && buffer.value_count < output.value_count) {
      fail(name, "got a buffer of ", buffer.value_count, " values for output ", i, ", expected ",
           output.value_count, " for ", describe(output.shape));
    }
    const std::int64_t rows =
        std::min(buffer.value_count / output.form.channels,
                 buffer.coordinates != nullptr ? buffer.coordinate_rows : max_rows);
    port = {buffer.values, output.is_dense ? nullptr : buffer.coordinates, nullptr,
            static_cast<std::int32_t>(std::min(rows, max_rows))};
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
    const Plan::Value& form = i < inputs ? network_->plan().values[i] : outputs_[i - inputs].form;
    const bool is_dense = i >= inputs && outputs_[i - inputs].is_dense;
    add(port.values,
        is_dense ? outputs_[i - inputs].value_count * size_of(form.type)
                 : port.rows * form.row_bytes(),
        i);
    add(port.coordinates, std::int64_t{port.rows} * port.columns * 4, i);
  }
}

EngineCore::Measured EngineCore::measure(const Instance& exec) const {
  Measured frame;
  for (std::size_t i = 0; i < setup_.inputs.size(); ++i) {
    const std::string input = "input '" + network_->graph().inputs[i].name + "'";
    const Port& port = setup_.ports[i];
    const std::int32_t rows = port.count != nullptr ? read_back(exec, port.count) : port.rows;
    if (rows < 0 || rows > port.rows) {
      fail(name, input, " has the row count ", rows, ", expected 0 to its ", port.rows, " rows");
    }
    const std::int64_t row_bytes = network_->plan().values[i].row_bytes();
    const StagedInput staged = stage_input(exec, &port, rows, row_bytes);
    try {
      const auto all = set_with_repeats<DefaultDevice>(exec, staged.coordinates, setup_.inputs[i]);
      frame.sets.push_back(output_coords(exec, all, Geometry::strided(1, 1), rows));
      frame.features.push_back(
          gather_first_rows(exec, all, frame.sets.back(), staged.features, row_bytes));
      static_cast<void>(frame.sets.back().rows(exec));
    } catch (const InvalidArgument& error) {
      fail(name, input, ": ", error.what());
    }
    frame.given_rows.push_back(rows);
  }
  frame.sets = network_->derive_sets(exec, frame.sets);
  return frame;
}

/// Changes nothing if the frame is bad.
void EngineCore::make_room(const Instance& exec) {
  Pool scratch(true);
  const PoolScope scope(scratch);
  const Measured frame = measure(exec);
  is_warm_ = false;
  for (std::size_t i = 0; i < frame.sets.size(); ++i) {
    std::int32_t rows = frame.sets[i].rows(exec);
    if (i < frame.given_rows.size()) {
      setup_.merges_repeats = setup_.merges_repeats || rows != frame.given_rows[i];
      rows = frame.given_rows[i];
    }
    setup_.capacities[i] = std::max(setup_.capacities[i], with_headroom(rows, options_.headroom));
  }
  wait_for(exec);
}

void EngineCore::warm_up(const Instance& exec, const std::vector<RawBuffer>& buffers) {
  const std::vector<std::int32_t> capacities = setup_.capacities;
  make_room(exec);
  ++warm_ups_;
  lanes_.drop_graph();
  working_.release_idle();
  try {
    connect_outputs(exec, buffers);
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
    lanes_.capture([this] { enqueue_frame(*network_, setup_, lanes_); });
  }
}

void EngineCore::launch(const Instance& exec) {
  if (setup_.overflows != nullptr) std::fill_n(setup_.overflows, network_->overflow_flags(), 0);
  if (lanes_.has_graph()) return lanes_.replay(exec);
  const PoolScope scope(working_);
  lanes_.run(exec, [this] { enqueue_frame(*network_, setup_, lanes_); });
}

bool EngineCore::is_frame_sound() const {
  const std::size_t count = setup_.capacities.size() + setup_.inputs.size() + 1;
  return std::none_of(setup_.statuses, setup_.statuses + count, [this](SetStatus status) {
    if (setup_.merges_repeats) status.first_row[SetStatus::repeated] = SetStatus::no_row;
    return status.has_fault();
  });
}

void EngineCore::collect_outputs() {
  repeated_rows_ = 0;
  for (std::size_t i = 0; i < setup_.inputs.size(); ++i) {
    repeated_rows_ += setup_.statuses[setup_.capacities.size() + i].rows - setup_.statuses[i].rows;
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    RawOutput& output = outputs_[i];
    const Port& port = setup_.ports[setup_.inputs.size() + i];
    output.values = port.values;
    output.coordinates = port.coordinates;
    if (output.is_dense) continue;
    const std::int64_t rows = setup_.statuses[output.form.set].rows;
    if (rows > port.rows) {
      throw CapacityExceeded(
          message(name, "output ", i, " has ", rows, " rows, but its buffer holds ", port.rows),
          rows);
    }
    output.shape.front() = rows;
    output.value_count = rows * output.form.channels;
  }
}

const std::vector<RawOutput>& EngineCore::run(const Instance& exec,
                                              const std::vector<RawInput>& inputs,
                                              const std::vector<RawBuffer>& buffers) {
  connect_inputs(inputs);
  if (is_warm_) {
    connect_outputs(exec, buffers);
    launch(exec);
  }
  if (!is_warm_ || !is_frame_sound()) warm_up(exec, buffers);
  if (setup_.overflows != nullptr) network_->check_overflows(setup_.overflows);
  collect_outputs();
  return outputs_;
}

std::vector<LayerReport> EngineCore::profile(const Instance& exec,
                                             const std::vector<RawInput>& inputs) {
  connect_inputs(inputs);
  Pool scratch(true);
  const PoolScope scope(scratch);
  const Plan& plan = network_->plan();
  const auto milliseconds_of = [&](const auto& work) {
    wait_for(exec);
    const Kokkos::Timer timer;
    work();
    wait_for(exec);
    return 1e3 * timer.seconds();
  };
  std::vector<LayerReport> reports;
  // The first pass loads the kernels and fills the pool.
  for (int pass = 0; pass < 2; ++pass) {
    reports.clear();
    Measured frame = measure(exec);
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      const Plan::Step& step = plan.steps[i];
      const Plan::Value& input = plan.values[step.inputs.front()];
      const Plan::Value& output = plan.values[step.output];
      const CoordinateSet<>& from = frame.sets[input.set];
      const CoordinateSet<>& onto = frame.sets[output.set];
      const bool has_map = step.kind != Plan::Step::Kind::blend;
      const double map_time =
          has_map ? milliseconds_of([&] { cached_table(exec, from, step.geometry(), onto); }) : 0;
      KernelChoice choice;
      const double time = milliseconds_of(
          [&] { choice = network_->run_step(exec, i, from, onto, frame.features); });
      network_->expire(i, frame.features);
      reports.push_back({step.name, from.rows(exec), onto.rows(exec), input.channels,
                         output.channels,
                         std::string(name_of(input.type)) + " -> " + name_of(output.type),
                         has_map ? to_string(choice) : "elementwise", map_time, time});
    }
  }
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
