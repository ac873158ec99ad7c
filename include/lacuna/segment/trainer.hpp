#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/segment/training.hpp>

#include <memory>

namespace lacuna::segment {

/// What a Trainer has found in its scans, and the settings that it has settled on.
struct TrainingSummary {
  std::size_t scans = 0;               ///< that it learns from
  std::int64_t points = 0;             ///< the finite ones of those
  std::int64_t validation_points = 0;  ///< the finite ones of the validation scans
  std::int64_t parameters = 0;         ///< of the network
  std::vector<std::string> features;   ///< the columns that the network sees
  bool sensor_frame = false;           ///< as in TrainOptions
  TrainingPrecision precision = TrainingPrecision::float32;  ///< as in TrainOptions
};

/// Trains a U-Net to label points, as `lacuna train` does.
///
/// Making one reads each scan once, and copies its points to a scratch file, from which the batches
/// are then read ahead of the steps. So its memory depends on neither the number nor the size of
/// the scans. Bad settings throw InvalidArgument, and bad files FileError.
///
/// A step depends only on the scans, the settings and the steps before it. So a run that is
/// stopped, resumed and made longer has the same weights as an unbroken one, bit for bit.
///
/// With several ranks, all calls but the accessors are collective. Each rank gives the same scans,
/// and they share each batch.
class Trainer {
 public:
  /// Starts a new network.
  Trainer(const Exec<DefaultDevice>& exec, const TrainOptions& options,
          const Communicator& ranks = {});
  /// Goes on from a checkpoint(). It refuses another voxel size, frame, seed, class map, or other
  /// widths, features or ignored classes.
  static Trainer resume(const Exec<DefaultDevice>& exec, const Checkpoint& earlier,
                        const TrainOptions& options, const Communicator& ranks = {});
  /// Starts at step 0 with the network, frame and features of a checkpoint(), and by default its
  /// voxel size. The classes are those of the new scans. If they differ, the last layer is new.
  static Trainer fine_tune(const Exec<DefaultDevice>& exec, const Checkpoint& earlier,
                           const TrainOptions& options, const Communicator& ranks = {});

  /// One that was moved from can only be destroyed or assigned to.
  Trainer(Trainer&& other) noexcept;
  /// The same holds here.
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Learns from one batch, and returns its loss. Throws Error, with the weights unchanged, if that
  /// is not finite. Waits for `exec`.
  double step(const Exec<DefaultDevice>& exec);
  /// Scores the model that checkpoint() would give, and adds the result to the history. It changes
  /// no later step. Throws InvalidArgument if there are no validation scans.
  Validation validate(const Exec<DefaultDevice>& exec);
  /// The model, and all that resume() needs. Its weights are an average over the recent steps.
  [[nodiscard]] Checkpoint checkpoint(const Exec<DefaultDevice>& exec) const;

  /// Those taken so far, with those of the runs that this one resumes.
  [[nodiscard]] std::int64_t steps() const;
  /// A run that is resumed with other validation scans starts without validations.
  [[nodiscard]] const History& history() const;
  /// For a report before the first step.
  [[nodiscard]] const TrainingSummary& summary() const;

 private:
  struct Run;
  explicit Trainer(std::unique_ptr<Run> run);

  std::unique_ptr<Run> run_;
};

}  // namespace lacuna::segment
