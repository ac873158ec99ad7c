#pragma once

#include <lacuna/deploy/model.hpp>
#include <lacuna/io/onnx.hpp>
#include <lacuna/nn/state.hpp>

#include "runtime/executor.hpp"

#include <optional>
#include <string>
#include <vector>

namespace lacuna::detail {

struct LoadSettings {
  ScalarType scalar;
  Quantization quantization = Quantization::none;
  OnnxOptions file = {};
};

/// From a checkpoint or an ONNX file, whichever its first bytes say that it is.
Model load_model(const std::string& path, const LoadSettings& settings);

struct HostOutput {
  nn::Array values;
  std::optional<nn::Array> cells;  ///< unless it is dense
};

/// An Executor between arrays in host memory. It keeps the inputs' sets, and so their maps, from
/// run to run. The caller has checked each `input`, and holds its ranks together.
class HostModel {
 public:
  HostModel(const Model& model, const LoadSettings& settings);

  [[nodiscard]] const Communicator& ranks() const { return ranks_; }
  /// Forgets all cells and features.
  void set_ranks(const Communicator& ranks);

  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] std::int32_t channels(int input) const;
  /// Of its cells, or 0 for a list.
  [[nodiscard]] std::int32_t columns(int input) const;
  /// The grid that it was made for, or an unbounded one if the model does not say.
  [[nodiscard]] const Domain& own_domain(int input) const { return domains_[cells_of(input)]; }
  /// The first input on the same cells.
  [[nodiscard]] int cells_of(int input) const;

  /// Also forgets the features of all inputs on those cells.
  void forget_cells(int input);
  void set_cells(const char* operation, int input, const std::int32_t* cells, std::int64_t rows,
                 const Domain& domain, std::int32_t batch_size);
  void forget_features(int input) { inputs_[input].tensor.reset(); }
  /// `T` is float or double.
  template <class T>
  void set_features(const char* operation, int input, const T* features, std::int64_t rows);

  [[nodiscard]] std::vector<HostOutput> run(const char* operation);

 private:
  struct Input {
    std::int32_t columns;
    std::optional<CoordinateSet<>> cells = {};  ///< only where cells_of() points
    std::optional<Held> tensor = {};
  };

  [[nodiscard]] const CoordinateSet<>& cells(const char* operation, int input) const;
  void check_grids(const char* operation);

  Executor executor_;
  Communicator ranks_;
  std::vector<Domain> domains_;
  std::vector<Input> inputs_;
  bool are_grids_checked_ = false;
};

}  // namespace lacuna::detail
