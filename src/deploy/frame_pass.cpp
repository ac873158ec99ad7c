// Lane 0 computes features, lane 1 derives one set after another, and the others build tables in
// turn. The pool reuses a block only on the lane that made it. Features stay on their lane, and
// sets and tables live to the end of the pass, so no block is reused while another lane reads it.

#include "deploy/frame_pass.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"

namespace lacuna::detail {
namespace {

constexpr int feature_lane = 0;
constexpr int set_lane = 1;
constexpr int first_table_lane = 2;

/// Marks order the lanes, so the set need not fence the device for that.
void trust(const CoordinateSet<>& set) {
  Access::state(set)->origin.finish();
  Access::state(set)->hash_origin.finish();
}

class FramePass {
 public:
  FramePass(const Network& network, const FrameSetup& setup, Lanes& lanes)
      : network_(network),
        plan_(network.plan()),
        setup_(setup),
        lanes_(lanes),
        exec_(lanes[feature_lane]),
        ports_(allocate_buffer<Port, DefaultDevice>(
            exec_, "Engine",
            static_cast<std::int64_t>(setup.inputs.size() + setup.outputs.size()))),
        mismatch_(allocate_buffer<std::int32_t, DefaultDevice>(exec_, "Engine", 1)) {}

  void run() {
    load_ports(exec_, setup_.ports, static_cast<int>(ports_.size), ports_.data, mismatch_.data);
    for (std::size_t i = 0; i < setup_.inputs.size(); ++i) take_input(i);
    const Lanes::Mark start = lanes_.mark(feature_lane);
    hashed_.assign(sets_.size(), start);
    made_ = hashed_;
    for (int lane = set_lane; lane < Lanes::count; ++lane) lanes_.await(lane, start);
    // This lane has nothing else to do until the first table is there.
    for (std::size_t i = 0; i < setup_.outputs.size(); ++i) {
      if (!setup_.outputs[i]) continue;
      const int value_bytes = size_of(plan_.values[plan_.outputs[i].value].type);
      clear_dense(exec_, output_port(i), setup_.outputs[i]->layout.size * value_bytes);
    }
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) run_step(i);
    for (int lane = set_lane; lane < Lanes::count; ++lane)
      lanes_.await(feature_lane, lanes_.mark(lane));
    for (std::size_t i = 0; i < setup_.outputs.size(); ++i) give_output(i);
    sets_.insert(sets_.end(), as_given_.begin(), as_given_.end());
    report_statuses(exec_, sets_, mismatch_.data, setup_.statuses);
  }

 private:
  struct Table {
    int from;
    int onto;
    Geometry geometry;
  };

  [[nodiscard]] const Port* output_port(std::size_t index) const {
    return ports_.data + setup_.inputs.size() + index;
  }

  [[nodiscard]] std::int32_t* overflow_flag(std::size_t index) const {
    return setup_.overflows != nullptr ? setup_.overflows + index : nullptr;
  }

  void take_input(std::size_t index) {
    const std::int32_t capacity = setup_.capacities[index];
    const std::int64_t row_bytes = plan_.values[index].row_bytes();
    StagedInput staged =
        stage_input(exec_, ports_.data + index, capacity, row_bytes, overflow_flag(index));
    SetOptions options = setup_.inputs[index];
    options.defer_checks = true;
    options.memory = Memory::share;
    CoordinateSet<> set(exec_, staged.coordinates, DeviceCount<>(staged.rows.data), options);
    trust(set);
    as_given_.push_back(set);
    if (setup_.merges_repeats) {
      set = output_coords(exec_, set, Geometry::strided(1, 1), capacity);
      staged.features = gather_first_rows(exec_, as_given_.back(), set, staged.features, row_bytes);
      hash_index(exec_, set);
      trust(set);
    }
    sets_.push_back(set);
    features_.push_back(staged.features);
  }

  /// Rules are in the order of the steps that first need them.
  void derive_sets_through(int set) {
    const Graph& graph = network_.graph();
    const Instance& exec = lanes_[set_lane];
    while (static_cast<int>(sets_.size()) <= set) {
      const Graph::SetRule& rule = graph.set_rules[sets_.size() - graph.inputs.size()];
      sets_.push_back(
          output_coords(exec, sets_[rule.source], rule.geometry, setup_.capacities[sets_.size()]));
      trust(sets_.back());
      made_.push_back(lanes_.mark(set_lane));
      hashed_.push_back(none);
    }
  }

  void build_table(const Table& wanted) {
    const auto is_wanted = [&](const Table& table) {
      return table.from == wanted.from && table.onto == wanted.onto &&
             table.geometry == wanted.geometry;
    };
    if (std::any_of(tables_.begin(), tables_.end(), is_wanted)) return;
    const int lane =
        first_table_lane + static_cast<int>(tables_.size()) % (Lanes::count - first_table_lane);
    tables_.push_back(wanted);
    derive_sets_through(std::max(wanted.from, wanted.onto));
    const CoordinateSet<>& from = sets_[wanted.from];
    const bool reads_index = choose_method(from, wanted.geometry, sets_[wanted.onto]).reads_index;
    if (reads_index && hashed_[wanted.from] == none) {
      lanes_.await(lane, made_[wanted.from]);
      hash_index(lanes_[lane], from);
      trust(from);
      hashed_[wanted.from] = lanes_.mark(lane);
    }
    lanes_.await(lane, (reads_index ? hashed_ : made_)[wanted.from]);
    lanes_.await(lane, made_[wanted.onto]);
    cached_table(lanes_[lane], from, wanted.geometry, sets_[wanted.onto])->origin.finish();
    lanes_.await(feature_lane, lanes_.mark(lane));
  }

  /// A convolution writes over a residual that nothing else needs. Other outputs within a factor of
  /// two of the largest take its size, so that they can share blocks.
  void make_room_for(const Plan::Step& step) {
    const auto bytes_of = [this](int value) {
      return setup_.capacities[plan_.values[value].set] * plan_.values[value].row_bytes();
    };
    features_.resize(plan_.values.size());
    Buffer<char>& output = features_[step.output];
    if (output.owner) return;
    const int residual = step.inputs.back();
    if (step.kind == Plan::Step::Kind::convolution && residual != step.inputs.front() &&
        plan_.values[residual].type == plan_.values[step.output].type &&
        std::count(step.expiring.begin(), step.expiring.end(), residual) != 0) {
      output = features_[residual];
      return;
    }
    std::int64_t largest = 0;
    for (const Plan::Step& other : plan_.steps) largest = std::max(largest, bytes_of(other.output));
    const std::int64_t bytes = bytes_of(step.output);
    output = allocate_bytes<DefaultDevice>(exec_, "Engine", 2 * bytes >= largest ? largest : bytes);
  }

  void run_step(std::size_t index) {
    const Plan::Step& step = plan_.steps[index];
    const int from = plan_.values[step.inputs.front()].set;
    const int onto = plan_.values[step.output].set;
    if (step.kind != Plan::Step::Kind::blend) build_table({from, onto, step.geometry()});
    if (step.kind == Plan::Step::Kind::align) {
      flag_other_sites(exec_, sets_[from], sets_[onto], mismatch_.data);
    }
    make_room_for(step);
    network_.run_step(exec_, index, sets_[from], sets_[onto], features_,
                      overflow_flag(setup_.inputs.size() + index));
    network_.expire(index, features_);
  }

  void give_output(std::size_t index) {
    const int value = plan_.outputs[index].value;
    const Plan::Value& form = plan_.values[value];
    if (const auto& dense = setup_.outputs[index]) {
      scatter_dense(exec_, sets_[form.set], features_[value], form, dense->layout,
                    output_port(index));
    } else {
      export_sparse(exec_, sets_[form.set], features_[value], form.row_bytes(), output_port(index));
    }
  }

  static constexpr Lanes::Mark none = -1;

  const Network& network_;
  const Plan& plan_;
  const FrameSetup& setup_;
  Lanes& lanes_;
  const Instance& exec_;
  Buffer<Port> ports_;
  Buffer<std::int32_t> mismatch_;
  Sets sets_;
  Sets as_given_;
  std::vector<Lanes::Mark> made_;    ///< for each set
  std::vector<Lanes::Mark> hashed_;  ///< likewise
  std::vector<Table> tables_;
  Features features_;
};

}  // namespace

void enqueue_frame(const Network& network, const FrameSetup& setup, Lanes& lanes) {
  const Region region("lacuna::Engine");
  FramePass(network, setup, lanes).run();
}

}  // namespace lacuna::detail
