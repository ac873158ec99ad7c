#pragma once

#include <lacuna/segment/training.hpp>

#include "segment/pieces.hpp"
#include "segment/scan_reader.hpp"
#include "segment/scan_statistics.hpp"

/// The one pass over a run's scans. Each function is collective.
namespace lacuna::segment {

/// Reads scans with the same features, a part at a time, with their labels mapped to class ids.
class DataReader {
 public:
  /// `model` is the task of the network that the run starts from, or null. It refers to all three.
  DataReader(const TrainOptions& options, const Task* model, const Communicator& ranks);

  /// Their names in the first scan, once that is read.
  [[nodiscard]] const std::vector<std::string>& features() const { return reader_.features(); }
  /// Those of the options, less the validation scans.
  [[nodiscard]] const std::vector<ScanFiles>& training_scans() const { return training_scans_; }

  /// Fills `pieces`, and widens `task.usual` to these scans. A resumed task refuses scans that do
  /// not fit it. Any other takes its features, classes, centres and spreads from them.
  ClassCounts read_training_scans(Task& task, bool is_resumed, double sample_voxels,
                                  PieceStore& pieces);

  struct Checked {
    std::int64_t points = 0;
    std::int64_t digest = 0;
  };
  /// Finds now what would otherwise stop the run at its first validation.
  Checked check_validation_scans(const Task& task);

 private:
  void read(const ScanFiles& files, const Task& task,
            const std::function<void(LabelledScan)>& take);

  const TrainOptions& options_;
  const Communicator& ranks_;
  ScanReader reader_;
  std::vector<ScanFiles> training_scans_;
  std::size_t scans_read_ = 0;
};

}  // namespace lacuna::segment
