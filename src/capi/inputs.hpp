#pragma once

#include <lacuna/deploy/model.hpp>

#include "capi/arrays.hpp"

namespace lacuna::detail {

/// The cells and features that a model's inputs keep from call to call. The sets hold their maps.
/// The caller has checked each `input`, and holds the ranks together.
class Inputs {
 public:
  /// Features are kept as `scalar`.
  Inputs(const Model& model, ScalarType scalar);

  [[nodiscard]] const Communicator& ranks() const { return ranks_; }
  /// Forgets all cells and features.
  void reset(const Communicator& ranks);

  [[nodiscard]] int count() const { return static_cast<int>(kept_.size()); }
  [[nodiscard]] std::int32_t channels(int input) const { return model_.inputs()[input].channels; }
  /// Of its cells, or 0 for a list.
  [[nodiscard]] std::int32_t columns(int input) const;
  /// The grid that it was made for, or an unbounded one if the model does not say.
  [[nodiscard]] Domain own_domain(int input) const;
  /// The first input on the same cells.
  [[nodiscard]] int cells_of(int input) const;

  /// Both also forget the features of all inputs on those cells.
  void forget_cells(int input);
  void set_cells(const char* operation, const Exec<DefaultDevice>& exec, int input,
                 const std::int32_t* cells, std::int64_t rows, const Domain& domain,
                 std::int32_t batch_size);

  void forget_features(int input) { kept_[input].features.reset(); }
  void set_features(const char* operation, const Exec<DefaultDevice>& exec, int input,
                    const ArrayRef& features);

  /// Each array with its cells, and the kept features for those that are left out.
  [[nodiscard]] std::vector<ArrayOnSet> frame(const char* operation,
                                              const Exec<DefaultDevice>& exec,
                                              const ArrayRefs& arrays);

 private:
  struct Features {
    ArrayOnSet rows;
    Owner memory;
  };
  struct Kept {
    std::optional<CoordinateSet<>> cells;  ///< only where cells_of() points
    std::optional<Features> features;
  };

  [[nodiscard]] const CoordinateSet<>& cells(const char* operation, int input) const;
  [[nodiscard]] CoordinateSet<> set_for(const char* operation, const Exec<DefaultDevice>& exec,
                                        int input, const ArrayRef& features) const;
  void check_grids(const char* operation);

  Model model_;
  ScalarType scalar_;
  Communicator ranks_;
  std::vector<Kept> kept_;
  bool are_grids_checked_ = false;
};

}  // namespace lacuna::detail
