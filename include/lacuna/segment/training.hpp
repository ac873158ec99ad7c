#pragma once

#include <lacuna/segment/scans.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// The settings and the record of a Trainer. docs/segmentation.md explains them. Nothing here needs
/// Kokkos to be running.
namespace lacuna::segment {

/// The scalar of the features in training. Weights and losses are always float.
enum class TrainingPrecision { float32, float16, bfloat16 };

/// A setting that is left empty has the value of the checkpoint in a resumed run, and otherwise its
/// default. Error messages call each field by the program's flag for it.
struct TrainOptions {
  /// What to learn from. Each needs labels, unless `reading` names a column of them.
  std::vector<ScanFiles> scans = {};
  /// What Trainer::validate() scores. A file that is among `scans` too is not learnt from.
  std::vector<ScanFiles> validation = {};
  /// How to read both.
  ScanOptions reading = {};

  /// In the units of the scans. A new network needs it.
  std::optional<double> voxel_size = {};
  /// Lets the network see each point's height and its distance from a sensor at the origin.
  bool sensor_frame = false;
  /// The U-Net's channels at full resolution and after each halving: 2 to 6 numbers.
  std::vector<std::int32_t> widths = {};

  /// The class id that each of these labels stands for. The ids below are those after this map.
  std::map<std::int32_t, std::int32_t> class_map = {};
  /// Classes that are neither learnt nor scored.
  std::vector<std::int32_t> ignored_ids = {};
  /// For tables and pictures.
  std::map<std::int32_t, std::string> class_names = {};
  /// Weights in the loss, where a class that is not listed has 1. By default, rare classes weigh
  /// more.
  std::optional<std::map<std::int32_t, double>> class_weights = {};

  /// The highest learning rate, which is reached after a short warm-up.
  std::optional<double> learning_rate = {};
  /// The steps in which the learning rate then halves.
  std::optional<double> half_life = {};
  /// The samples in a step.
  std::optional<std::int32_t> batch_size = {};
  /// The rough size of a sample.
  std::optional<std::int32_t> sample_voxels = {};
  /// By default bfloat16 on a GPU, and float32 on a CPU.
  std::optional<TrainingPrecision> precision = {};
  /// For the first weights and the augmentation.
  std::optional<std::int64_t> seed = {};

  /// Where the prepared scans are kept during the run. By default it is `TMPDIR`, or else /var/tmp.
  std::string scratch_directory = {};
  /// Is told how many of all scans have been read, after each.
  std::function<void(std::size_t read, std::size_t all)> on_scan = {};
};

/// `source` is either pairs such as "40:road,48:sidewalk", or the path of a text file with an id
/// and a value on each line. Throws InvalidArgument for bad pairs, and FileError for a bad file.
std::map<std::int32_t, std::string> read_class_names(const std::string& source);
/// The same for pairs of a label and its class id.
std::map<std::int32_t, std::int32_t> read_class_map(const std::string& source);
/// The same for pairs of a class id and its weight.
std::map<std::int32_t, double> read_class_weights(const std::string& source);

/// The score of the validation scans at one step. Each figure lies between 0 and 1.
struct Validation {
  std::int64_t step = 0;     ///< the steps that had been taken
  double mean_iou = 0;       ///< over the classes that occur in the labels
  double accuracy = 0;       ///< of the points whose class is not ignored
  std::vector<double> ious;  ///< for each of the model's classes; NaN if no label has it
};

/// The course of a run, with the runs that it resumes.
struct History {
  std::vector<std::int32_t> class_ids;   ///< those of the model
  std::vector<std::string> class_names;  ///< one for each id, or none
  std::int64_t first_step = 1;           ///< that of the first loss
  std::vector<float> losses;             ///< one for each step
  std::vector<Validation> validations;   ///< in the order of their steps

  /// The first with the highest mean IoU, or null if there is none.
  [[nodiscard]] const Validation* best() const;
};

/// Draws the loss, the mean IoU, and each class's IoU at the best step, as an SVG file. The file
/// appears only once it is whole. Throws FileError if it cannot be written.
void write_training_plot(const std::string& path, const History& history, const std::string& title);

/// Whether write_training_plot() wrote this file.
bool is_training_plot(const std::string& path);

}  // namespace lacuna::segment
