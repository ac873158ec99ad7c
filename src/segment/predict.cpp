#include <lacuna/core/memory.hpp>
#include <lacuna/segment/predict.hpp>

#include "core/host_threads.hpp"
#include "io/labels/label_files.hpp"
#include "segment/likeness.hpp"
#include "segment/scan_reader.hpp"
#include "segment/tile_network.hpp"

#include <unordered_map>

namespace lacuna::segment {
namespace {

using detail::fail;

constexpr const char* name = "predict";
constexpr bool is_on_cpu = std::is_same_v<DefaultDevice, HostDevice>;

/// Each holds a block of rows, so their number is bounded as well.
int count_workers() {
  constexpr int most = 16;
  const int threads = detail::host_threads(Exec<HostDevice>());
  return threads == 1 ? 0 : std::min(threads, most);
}

/// How many points had each true label and got each channel. It has a row for each pair.
class Confusion {
 public:
  struct Pair {
    std::int32_t label;
    std::int32_t channel;
    std::int64_t points;
  };

  explicit Confusion(std::size_t channels) : channels_(channels) {}

  void add(const std::vector<std::int32_t>& channels, const ClassIds& labels) {
    std::int64_t* counts = nullptr;
    for (std::size_t p = 0; p < channels.size(); ++p) {
      if (counts == nullptr || (!labels.empty() && labels[p] != labels[p - 1]))
        counts =
            by_label_.try_emplace(labels.empty() ? 0 : labels[p], channels_).first->second.data();
      if (channels[p] >= 0) ++counts[channels[p]];
    }
  }

  /// Collective. Those of rank 0.
  [[nodiscard]] std::vector<Pair> pairs(const Communicator& ranks) const {
    std::vector<Pair> all;
    for (const auto& [label, counts] : by_label_) {
      for (std::size_t channel = 0; channel < channels_; ++channel) {
        if (counts[channel] > 0)
          all.push_back({label, static_cast<std::int32_t>(channel), counts[channel]});
      }
    }
    all.resize(detail::all_reduce(ranks, name, static_cast<std::int64_t>(all.size()),
                                  detail::Combine::max));
    detail::broadcast(ranks, name, all.data(), all.size() * sizeof(Pair));
    return all;
  }

 private:
  std::size_t channels_;
  std::unordered_map<std::int32_t, std::vector<std::int64_t>> by_label_;
};

}  // namespace

struct Prediction::State {
  detail::LabelledFile file;
  Spill ids;
  std::optional<Spill::Extent> extent = {};  ///< on rank 0
  std::int64_t tiles = 0;
  std::map<std::int32_t, std::int64_t> counts = {};
  Score score = {};

  State(detail::LabelledFile labelled, const std::string& scratch_directory)
      : file(std::move(labelled)), ids(scratch_directory) {}

  [[nodiscard]] Spill::Extent extent_of(std::size_t first, std::size_t count) const {
    if (!extent) fail("Prediction::labels", "only rank 0 has the labels");
    return {extent->offset + first * sizeof(std::int32_t), count * sizeof(std::int32_t)};
  }
};

std::int64_t Prediction::points() const {
  return static_cast<std::int64_t>(state_->file.table.rows);
}

std::int64_t Prediction::tiles() const { return state_->tiles; }

const std::map<std::int32_t, std::int64_t>& Prediction::counts() const { return state_->counts; }

const Score& Prediction::score() const { return state_->score; }

std::vector<std::int32_t> Prediction::labels(std::int64_t first, std::int64_t count) const {
  if (first < 0 || first > points() || count < 0) {
    fail("Prediction::labels", "got ", count, " rows from row ", first,
         ", expected 0 or more from a row of 0 to ", points());
  }
  return state_->ids.read<std::int32_t>(
      state_->extent_of(first, std::min(count, points() - first)));
}

void Prediction::save(const std::string& path, const std::function<void()>& after_block) const {
  if (!state_->extent) return;
  detail::LabelledFile file = state_->file;
  file.labels = [this](std::size_t first, std::size_t count) {
    return state_->ids.read<std::int32_t>(state_->extent_of(first, count));
  };
  file.after_block = after_block;
  detail::write_labels(path, file);
}

struct Predictor::State {
  Instance exec;
  Communicator ranks;
  PredictOptions options;
  std::string source;
  Task task;
  TileNetwork network;
  detail::ClassNames classes;

  State(const Instance& instance, const Checkpoint& checkpoint, PredictOptions given,
        Communicator communicator)
      : exec(instance),
        ranks(std::move(communicator)),
        options(std::move(given)),
        source(checkpoint.source),
        task(Task::in(checkpoint)),
        network(exec, checkpoint, task) {
    if (options.tile_voxels < 1)
      fail(name, "got tiles of ", options.tile_voxels, " voxels, expected 1 or more");
    for (const std::int32_t id : task.class_ids) classes[id] = task.name_of(id);
  }

  void check(const Scan& scan, const TiledScan::Census& census) const {
    const std::string& path = scan.table.path;
    if (census.far_row) {
      fail(name, "point ", *census.far_row + 1, " of ", path, " lies so far from the others that ",
           "its cell overflows int32, for voxels of ", task.voxel_size);
    }
    if (options.reading.allows_unlike) return;
    // A tiny scan may straddle the faces of the grid. Its sample is counted on one that moves with
    // it.
    constexpr std::int64_t few_voxels = 4096;
    if (census.voxels.estimate() < few_voxels)
      return require_usual(task, {path, census.sample, {}});
    require_usual(task, {path, census.sample, {}},
                  {census.finite_points, static_cast<std::size_t>(census.voxels.estimate()),
                   static_cast<std::size_t>(census.bricks.estimate())});
  }

  void classify(TiledScan& tiled, Prediction::State& result) const {
    const Tiling tiling(tiled.census().voxels, network.reach(), options.tile_voxels, ranks.size());
    result.tiles = static_cast<std::int64_t>(tiling.tiles().size());
    // A GPU takes less time for a tile than one thread takes to make it ready.
    const int ahead = std::min(result.file.workers, is_on_cpu ? 1 : 3);
    const auto run = [&](const TileVoxels& tile) {
      // The pool would keep up to three times what a tile needs.
      constexpr std::size_t bytes_per_voxel = 1000;
      if (is_on_cpu && memory_usage().cached_bytes / bytes_per_voxel >
                           static_cast<std::size_t>(options.tile_voxels))
        release_cached_memory();
      auto channels = network.classify(exec, tile);
      if (!channels) {
        fail<Error>(name, "the model in ", source, " gives scores that are not finite on ",
                    result.file.table.path);
      }
      return std::move(*channels);
    };
    tiled.classify(tiling, ahead, run, options.after_tile);
  }

  void collect(const Scan& scan, const TiledScan& tiled, Prediction::State& result) const {
    if (ranks.rank() == 0) result.extent = result.ids.reserve(scan.rows() * sizeof(std::int32_t));
    Confusion confusion(task.class_ids.size());
    std::size_t first = 0;
    tiled.collect([&](const std::vector<std::int32_t>& channels, const ClassIds& labels) {
      confusion.add(channels, labels);
      ClassIds ids = channels;
      for (std::int32_t& id : ids) id = id < 0 ? task.not_finite_id : task.class_ids[id];
      result.ids.write(result.extent_of(first, ids.size()), ids.data());
      first += ids.size();
    });
    for (const auto& [label, channel, points] : confusion.pairs(ranks)) {
      result.counts[task.class_ids[channel]] += points;
      if (scan.has_labels() && !task.ignores(task.class_of(label)))
        result.score.add(task.class_of(label), task.class_ids[channel], points);
    }
  }
};

Predictor::Predictor(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                     const PredictOptions& options, const Communicator& ranks) {
  ranks.together([&] {
    state_ = std::make_unique<State>(exec, checkpoint, options, ranks);
    detail::compare(ranks, name, "the size of their tiles", {options.tile_voxels});
  });
}

Predictor::~Predictor() = default;

const std::map<std::int32_t, std::string>& Predictor::classes() const { return state_->classes; }

Prediction Predictor::label(const ScanFiles& scan, const std::string& saved_as) {
  const State& state = *state_;
  const PredictOptions& options = state.options;
  return state.ranks.together([&] {
    ScanReader reader(name, options.reading, &state.task, state.ranks);
    const Scan opened = reader.open(scan.points, scan.labels);
    const auto result = std::make_shared<Prediction::State>(
        detail::LabelledFile{
            opened.table, state.classes, {}, count_workers(), {}, options.reading.warn},
        options.scratch_directory);
    if (!saved_as.empty()) detail::check_label_format(saved_as, result->file);

    TiledScan tiled(opened, state.task, state.ranks, options.scratch_directory,
                    result->file.workers);
    reader.close(opened, tiled.census().finite_points, tiled.census().digest);
    state.check(opened, tiled.census());
    state.classify(tiled, *result);
    state.collect(opened, tiled, *result);
    return Prediction(result);
  });
}

}  // namespace lacuna::segment
