#pragma once

#include <lacuna/coords/domain.hpp>
#include <lacuna/deploy/preprocessing.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lacuna {

namespace detail {
struct ModelData;
struct ModelAccess;
}  // namespace detail

/// One sparse tensor that a Model takes.
struct ModelInput {
  std::string name;
  std::int32_t channels = 0;          ///< 0 if the model does not say
  std::optional<Index3> grid;         ///< the extents that it was exported for, if they are bounded
  std::optional<Domain> domain = {};  ///< the whole domain that it was exported for
  bool is_list = false;               ///< its rows have no place on a grid
  std::optional<int> cells_of = {};   ///< an earlier input whose cells it shares
};

/// A trained network for an Engine, with its weights in host memory. load_onnx() and trace() make
/// one, and round no weight. It is immutable, and its copies share it.
class Model {
 public:
  // Moving copies, so that no handle is ever empty.
  Model(const Model&) = default;
  Model& operator=(const Model&) = default;
  ~Model() = default;

  /// 2, 3 or 4. A 2D model runs on a grid whose first axis has the extent 1.
  [[nodiscard]] int axes() const;
  [[nodiscard]] const std::vector<ModelInput>& inputs() const;
  [[nodiscard]] std::vector<std::string> output_names() const;
  [[nodiscard]] std::int64_t parameter_count() const;
  /// Whether any layer asks for int8, and has the dynamic range for it.
  [[nodiscard]] bool has_ranges() const;
  /// Its inputs, a line for each node, and its outputs.
  [[nodiscard]] std::string summary() const;

  /// What it makes of raw points, if it is a segmentation. See Engine::classify().
  [[nodiscard]] const std::optional<Preprocessing>& preprocessing() const;
  /// A copy that carries `preprocessing`, also into its file. Throws InvalidArgument unless the
  /// model has one input, of its channels on an unbounded 3D grid, and one output, with a score for
  /// each of its classes on the same cells.
  [[nodiscard]] Model with_preprocessing(const Preprocessing& preprocessing) const;

 private:
  friend struct detail::ModelAccess;
  explicit Model(std::shared_ptr<const detail::ModelData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::ModelData> data_;
};

}  // namespace lacuna
