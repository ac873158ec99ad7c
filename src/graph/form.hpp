#pragma once

#include <lacuna/coords/domain.hpp>

#include "kernels/conv_problem.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace lacuna::detail {

enum class ValueKind {
  none,    ///< an optional input that was left out
  tensor,  ///< it has a set too
  set,
  map,    ///< a RowMap
  cloud,  ///< a PointCloud
  dense,  ///< an engine's dense output, which no operation reads
};

/// What is known of a set before there is a frame.
struct SetForm {
  static constexpr int unnumbered = -1;
  /// The node that makes it. Equal numbers are the same set in every frame. An operation leaves a
  /// new set unnumbered.
  int node = unnumbered;
  bool is_list = false;
  std::optional<Domain> domain = {};
  std::int32_t rows = 0;       ///< of a row_list() that is the same in every frame; otherwise 0
  bool is_of_samples = false;  ///< it is a sample_list()

  static SetForm grid(const std::optional<Domain>& domain) { return {unnumbered, false, domain}; }
  static SetForm list(std::int32_t rows = 0) { return {unnumbered, true, Domain(), rows}; }
  static SetForm samples() { return {unnumbered, true, Domain(), 0, true}; }
  /// Some of the same rows.
  [[nodiscard]] SetForm subset() const { return {unnumbered, is_list, domain}; }
};

/// The same of any value.
struct Form {
  ValueKind kind = ValueKind::none;
  SetForm set = {};     ///< of a map its output, and of a cloud its voxels
  SetForm source = {};  ///< of a map its input, and of a cloud its points
  /// 0 if a file does not say. It is wide enough for a sum of any counts.
  std::int64_t channels = 0;
  ScalarType scalar = ScalarType::f32;  ///< the graph sets it, from the operation's signature

  static Form tensor(const SetForm& set, std::int64_t channels) {
    return {ValueKind::tensor, set, {}, channels};
  }
  static Form of_set(const SetForm& set) { return {ValueKind::set, set}; }
  static Form map(const SetForm& input, const SetForm& output) {
    return {ValueKind::map, output, input};
  }
};

using Forms = std::vector<Form>;

}  // namespace lacuna::detail
