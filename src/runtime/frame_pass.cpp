// The main stream computes features, the next derives one set after another, and the others build
// the tables of convolutions in turn. The pool reuses a block only on the stream that made it.
// Features stay on their stream, and sets and maps live to the end of the pass, so no block is
// reused while another stream reads it. If all is on one stream, a table goes after its last layer.

#include "runtime/frame_pass.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "ops/convolve_op.hpp"
#include "ops/fused_ops.hpp"
#include "ops/set_ops.hpp"

namespace lacuna::detail {
namespace {

class FramePass {
 public:
  FramePass(const Executor& executor, const FrameSetup& setup, Streams& streams)
      : executor_(executor),
        plan_(executor.plan()),
        graph_(plan_.graph),
        setup_(setup),
        streams_(streams),
        exec_(streams[main_stream]),
        ports_(allocate_buffer<Port, DefaultDevice>(
            exec_, "Engine",
            static_cast<std::int64_t>(setup.inputs.size() + setup.outputs.size()))),
        fault_(allocate_buffer<std::int32_t, DefaultDevice>(exec_, "Engine", 1)),
        values_(executor.start({})),
        made_(values_.size(), none),
        hashed_(values_.size(), none) {
    for (int node = 0; node < graph_.size(); ++node) {
      if (executor.computes(node)) largest_ = std::max(largest_, bytes_of(node));
    }
  }

  void run() {
    load_ports(exec_, setup_.ports, static_cast<int>(ports_.size), ports_.data, fault_.data);
    for (int input = 0; input < graph_.input_count(); ++input) take_input(input);
    const Streams::Event start = streams_.record(main_stream);
    std::fill_n(hashed_.begin(), graph_.input_count(), start);
    for (int stream = set_stream; stream < Streams::count; ++stream) streams_.wait(stream, start);
    // This stream has nothing else to do until the first table is there.
    for (std::size_t i = 0; i < setup_.outputs.size(); ++i) {
      if (!setup_.outputs[i]) continue;
      const int value_bytes = size_of(plan_.storage[plan_.outputs[i].value].type);
      clear_dense(exec_, output_port(i), setup_.outputs[i]->layout.size * value_bytes);
    }

    executor_.walk(values_, [this](int node) { run_node(node); });
    for (int stream = set_stream; stream < Streams::count; ++stream)
      streams_.wait(main_stream, streams_.record(stream));
    for (std::size_t i = 0; i < setup_.outputs.size(); ++i) {
      const int value = plan_.outputs[i].value;
      write_output(exec_, values_[value], plan_.storage[value], setup_.outputs[i], output_port(i));
    }
    std::vector<CoordinateSet<>> sets;
    for (const int node : setup_.sized_sets) sets.push_back(values_[node].set());
    sets.insert(sets.end(), as_given_.begin(), as_given_.end());
    report_statuses(exec_, sets, fault_.data, setup_.statuses);
  }

 private:
  static constexpr Streams::Event none = -1;

  struct Table {
    int from;
    int onto;
    Geometry geometry;

    bool operator==(const Table& other) const {
      return from == other.from && onto == other.onto && geometry == other.geometry;
    }
  };

  [[nodiscard]] std::optional<Table> table_of(int node) const {
    const Node& own = graph_.nodes[node];
    const auto* const convolve = own.op.as<ConvolveOp>();
    if (convolve == nullptr || graph_.forms[node].set.is_list) return std::nullopt;
    return Table{plan_.storage[own.inputs.front()].set, plan_.storage[node].set,
                 convolve->geometry};
  }

  void drop_if_unneeded(const Table& table, int node) {
    if (queue_key(streams_[first_table_stream]) != queue_key(exec_)) return;
    for (int later = node + 1; later < graph_.size(); ++later) {
      if (table_of(later) == table) return;
    }
    Access::state(values_[table.from].set())
        ->maps.erase(table.geometry, Access::state(values_[table.onto].set()));
  }

  [[nodiscard]] const Port* output_port(std::size_t index) const {
    return ports_.data + setup_.inputs.size() + index;
  }
  [[nodiscard]] std::int32_t* overflow_flag(int node) const {
    return setup_.overflows != nullptr ? setup_.overflows + node : nullptr;
  }
  [[nodiscard]] std::int64_t bytes_of(int value) const {
    return setup_.capacities[plan_.storage[value].set] * plan_.storage[value].row_bytes();
  }
  static CoordinateSet<> watched(const CoordinateSet<>& set) {
    Access::state(set)->is_watched = true;
    return set;
  }
  void wait(int stream, Streams::Event event) {
    if (event != none) streams_.wait(stream, event);
  }

  void take_input(int input) {
    const int owner = plan_.storage[input].set;
    const std::int32_t capacity = setup_.capacities[owner];
    const std::int64_t row_bytes = plan_.storage[input].row_bytes();
    SetOptions options = setup_.inputs[input];
    StagedInput staged = stage_input(exec_, ports_.data + input, options, capacity, row_bytes,
                                     {fault_.data, overflow_flag(input)});
    if (owner == input) {
      options.defer_checks = true;
      options.memory = Memory::share;
      as_given_.push_back(watched(Access::create<DefaultDevice>(
          exec_, staged.coordinates, DeviceCount<>(staged.rows.data), options)));
      values_[input].handle = as_given_.back();
      if (setup_.merges_repeats) {
        values_[input].handle =
            watched(output_coords(exec_, as_given_.back(), Geometry::strided(1, 1), capacity));
        hash_index(exec_, values_[input].set());
      }
    } else {
      flag_other_rows(exec_, ports_.data + owner, ports_.data + input, capacity, fault_.data);
      as_given_.push_back(as_given_[owner]);
      values_[input].handle = values_[owner].handle;
    }
    values_[input].features = setup_.merges_repeats
                                  ? gather_first_rows(exec_, as_given_.back(), values_[input].set(),
                                                      staged.features, row_bytes)
                                  : staged.features;
  }

  void build_table(const Table& wanted) {
    if (std::find(tables_.begin(), tables_.end(), wanted) != tables_.end()) return;
    const int stream = Streams::of_table(tables_.size());
    tables_.push_back(wanted);

    const CoordinateSet<> from = values_[wanted.from].set();
    const CoordinateSet<> onto = values_[wanted.onto].set();
    wait(stream, made_[wanted.from]);
    if (choose_method(from, wanted.geometry, onto).reads_index) {
      if (hashed_[wanted.from] == none) {
        hash_index(streams_[stream], from);
        hashed_[wanted.from] = streams_.record(stream);
      }
      wait(stream, hashed_[wanted.from]);
    }
    wait(stream, made_[wanted.onto]);
    cached_table(streams_[stream], from, wanted.geometry, onto);
    wait(main_stream, streams_.record(stream));
  }

  /// A convolution writes over a residual that nothing else needs. Other outputs within a factor of
  /// two of the largest take its size, so that they can share blocks.
  void make_room_for(int node, int residual) {
    const std::vector<int>& expiring = plan_.expiring[node];
    Buffer<char>& output = values_[node].features;
    if (residual != Node::absent && residual != graph_.nodes[node].inputs.front() &&
        plan_.storage[residual].type == plan_.storage[node].type &&
        values_[residual].features.owner.use_count() == 1 &&
        std::count(expiring.begin(), expiring.end(), residual) != 0) {
      output = values_[residual].features;
      return;
    }
    const std::int64_t bytes = bytes_of(node);
    output =
        allocate_bytes<DefaultDevice>(exec_, "Engine", 2 * bytes >= largest_ ? largest_ : bytes);
  }

  /// Any operation may read the sets that it is given, and build their hash tables.
  void run_on_main_stream(int node) {
    std::vector<int> sets;
    for (const int input : graph_.nodes[node].inputs) {
      if (input == Node::absent) continue;
      for (const SetForm& set : {graph_.forms[input].set, graph_.forms[input].source}) {
        if (set.node != SetForm::unnumbered && !set.is_list) sets.push_back(set.node);
      }
    }
    for (const int set : sets) wait(main_stream, made_[set]);
    executor_.run_node(exec_, node, values_, overflow_flag(node));
    if (graph_.nodes[node].op.as<AlignOp>() != nullptr) {
      flag_other_sites(exec_, values_[sets.front()].set(), values_[node].set(), fault_.data);
    }
    for (const int set : sets) {
      if (hashed_[set] == none && Access::state(values_[set].set())->hash) {
        hashed_[set] = streams_.record(main_stream);
      }
    }
  }

  void run_node(int node) {
    const Node& own = graph_.nodes[node];
    if (takes_capacity(own.op)) {
      executor_.run_node(streams_[set_stream], node, values_, nullptr, setup_.capacities[node]);
      watched(values_[node].set());
      made_[node] = streams_.record(set_stream);
      return;
    }
    if (!has_own_kernel(graph_, node)) return run_on_main_stream(node);
    const std::optional<Table> table = table_of(node);
    if (table) build_table(*table);
    make_room_for(node, own.op.as<ConvolveOp>() != nullptr ? own.inputs[ConvolveOp::residual_input]
                                                           : Node::absent);
    executor_.run_node(exec_, node, values_, overflow_flag(node));
    if (table) drop_if_unneeded(*table, node);
  }

  const Executor& executor_;
  const Plan& plan_;
  const Graph& graph_;
  const FrameSetup& setup_;
  Streams& streams_;
  const Instance& exec_;
  Buffer<Port> ports_;
  Buffer<std::int32_t> fault_;
  FrameValues values_;
  std::vector<CoordinateSet<>> as_given_;  ///< for each input
  std::vector<Streams::Event> made_;       ///< for each node that derives a set
  std::vector<Streams::Event> hashed_;     ///< for each set whose hash table has been launched
  std::vector<Table> tables_;
  std::int64_t largest_ = 0;
};

}  // namespace

void enqueue_frame(const Executor& executor, const FrameSetup& setup, Streams& streams) {
  const Region region("lacuna::Engine");
  const OrderedByEvents ordered;
  FramePass(executor, setup, streams).run();
}

}  // namespace lacuna::detail
