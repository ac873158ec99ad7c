#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/io/onnx.hpp>

#include "io/scan_voxels.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

/// The commands for ONNX models. Each starts Kokkos if it needs it.
namespace lacuna::cli {

enum class Precision { f16, bf16, tf32, f32, f64 };

/// A model, and where its frames come from: tensor files, or raw scans.
struct FrameArguments {
  std::string onnx;
  std::optional<PointwiseWeights> pointwise;
  std::string feature;
  std::string indice;
  std::vector<std::int32_t> grid_size;
  std::vector<std::string> scans;
  detail::ScanSettings scan;
  // For a model that carries its preprocessing. A column is scaled first, and then shifted.
  std::map<std::string, double> scales;
  std::map<std::string, double> shifts;
  bool allows_unlike = false;
};

/// The flags that change how a frame runs, and not its result.
struct Tuning {
  bool cudagraph = true;
  bool auxiliary_stream = true;
  bool dds = false;
};

struct InferArguments {
  FrameArguments frame;
  std::optional<Precision> precision;  ///< by default that of the model's weights
  bool int8 = false;
  bool int8_weights = false;
  Tuning tuning;
  bool profiling = false;
  bool search_best_perf = false;
  bool stress = false;
  bool verbose = false;
  std::optional<int> runs;
  std::string out;  ///< for the classes of raw points
  bool overwrite = false;
  // Only printed.
  bool fp16 = true;
  bool sortmask = false;
  bool blackwell = false;
  int fixed_points = 10000;
};

void infer(const InferArguments& arguments, const Communicator& ranks);

struct CalibrateArguments {
  FrameArguments frames;
  std::string out;
  bool overwrite = false;
  std::optional<WeightType> weights;
};

void calibrate(const CalibrateArguments& arguments);

struct ExportArguments {
  std::string checkpoint;
  std::string out;
  bool overwrite = false;
  OnnxOptions file;
  std::vector<std::int32_t> grid_size;
  bool is_dense = false;
  bool is_xyz = false;
};

void export_model(const ExportArguments& arguments);

}  // namespace lacuna::cli
