#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/segment/scans.hpp>
#include <lacuna/segment/score.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

/// Labelling the points of scans of any size, as `lacuna predict` does. docs/program.md describes
/// how it works. Link `lacuna::segment`.
namespace lacuna::segment {

/// How a Predictor reads scans, and how much of one it holds at a time.
struct PredictOptions {
  /// How to read each scan.
  ScanOptions reading = {};
  /// About the most voxels in a tile, with its overlap. It sets the memory that is needed, and
  /// changes no label. A tile is never cut to much less than the overlap's width.
  std::int64_t tile_voxels = 1000000;
  /// Where large scans are kept meanwhile, in files that have no name and so cannot be left behind.
  /// By default it is `TMPDIR`, or else /var/tmp.
  std::string scratch_directory = {};
  /// Is told after each of this rank's tiles how many are done, and how many there are.
  std::function<void(std::int64_t, std::int64_t)> after_tile = {};
};

/// The labels of one scan. Those of a large scan lie in a temporary file. Copies share them.
class Prediction {
 public:
  // Moving copies, so that no handle is ever empty.
  Prediction(const Prediction&) = default;
  Prediction& operator=(const Prediction&) = default;
  ~Prediction() = default;

  /// The rows of the scan, with those that are not finite.
  [[nodiscard]] std::int64_t points() const;
  /// Into how many the scan was cut.
  [[nodiscard]] std::int64_t tiles() const;
  /// How many finite points got each class id.
  [[nodiscard]] const std::map<std::int32_t, std::int64_t>& counts() const;
  /// Against the true labels. It is empty if the scan has none.
  [[nodiscard]] const Score& score() const;

  /// The class ids of the rows from `first` on: `count` of them, or fewer at the end. A point that
  /// is not finite has the lowest id that the model ignores, or 0. Only rank 0 has the labels, and
  /// on the others this throws InvalidArgument.
  [[nodiscard]] std::vector<std::int32_t> labels(std::int64_t first, std::int64_t count) const;

  /// Writes a file in the format of its extension: `.las`, `.laz`, `.ply`, `.csv`, `.label`, `.npy`
  /// or `.png`. It reads the scan again for those that keep its columns. The file appears only once
  /// it is whole, and replaces any of that name. `after_block` may throw to abandon it. On ranks
  /// other than 0 this does nothing.
  void save(const std::string& path, const std::function<void()>& after_block = {}) const;

 private:
  friend class Predictor;
  struct State;
  explicit Prediction(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A trained segmentation, ready to label scans. It streams each scan, and runs the network on
/// tiles that overlap by its whole receptive field. So the labels equal those of one pass over the
/// scan, whatever the tiles, the threads and the ranks.
///
/// With several ranks, the constructor and label() are collective. Each rank reads the scan itself,
/// and labels its share of the tiles.
class Predictor {
 public:
  /// Throws FileError unless the checkpoint is of a segmentation.
  Predictor(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
            const PredictOptions& options = {}, const Communicator& ranks = {});
  ~Predictor();
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  /// The model's class ids, each with its name, which may be empty.
  [[nodiscard]] const std::map<std::int32_t, std::string>& classes() const;

  /// Throws FileError for a scan that cannot be read, and InvalidArgument for one that is unlike
  /// the model's scans. If the labels are meant for a file, its path in `saved_as` has a format
  /// that cannot hold them refused before the work.
  [[nodiscard]] Prediction label(const ScanFiles& scan, const std::string& saved_as = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lacuna::segment
