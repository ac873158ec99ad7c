#pragma once

#include "cli/deployment.hpp"
#include "cli/output.hpp"

/// The files of a model that takes raw points, and gives their classes.
namespace lacuna::cli {

/// This rank's even share of a scan, as a list of rows of doubles with the model's columns.
detail::Voxels read_raw_points(const std::string& path, const FrameArguments& arguments,
                               const Preprocessing& preprocessing, const Communicator& ranks);

/// Where `infer` saves the classes: --out, or else a tensor file.
class ClassFile {
 public:
  /// Checks all that it can before the work.
  ClassFile(const InferArguments& arguments, Preprocessing preprocessing,
            const std::vector<std::string>& inputs, const Communicator& ranks);

  /// Collective. `classes` has an int32 for each of this rank's points.
  void save(const detail::Voxels& points, const std::vector<char>& classes);

 private:
  Communicator ranks_;
  PointFileOptions file_;
  Preprocessing preprocessing_;
  bool is_tensor_;
  Output output_;
};

}  // namespace lacuna::cli
