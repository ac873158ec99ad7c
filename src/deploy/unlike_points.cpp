#include "deploy/unlike_points.hpp"

#include "core/fail.hpp"
#include "io/strings.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* way_out =
    ". To take such points as they are, use --allow-unlike, LACUNA_ALLOW_UNLIKE or allows_unlike";

/// Of one column of the sample.
struct Tally {
  double count = 0;
  double outside = 0;
  double sum = 0;
  double magnitudes = 0;
  double nonzeros = 0;

  Tally(const std::vector<double>& sample, std::size_t width, std::size_t column, double low,
        double high) {
    for (std::size_t row = 0; row < sample.size(); row += width) {
      if (std::isnan(sample[row + width - 1])) continue;
      const double value = sample[row + column];
      ++count;
      outside += value < low || value > high ? 1 : 0;
      sum += value;
      magnitudes += std::abs(value);
      nonzeros += value != 0 ? 1 : 0;
    }
  }

  [[nodiscard]] bool has_many_outside() const { return outside > count / 10; }
};

std::string name_of(const Preprocessing& preprocessing, std::size_t measure) {
  if (measure < preprocessing.first_feature()) return "height";
  const std::size_t feature = measure - preprocessing.first_feature();
  return feature < preprocessing.feature_columns.size()
             ? printable(preprocessing.feature_columns[feature])
             : "distance from the origin";
}

}  // namespace

void refuse_unlike_points(const char* operation, const Preprocessing& preprocessing,
                          const std::vector<double>& sample) {
  const std::size_t width = preprocessing.measures() + 1;
  const Tally steps(sample, width, width - 1, 0, preprocessing.voxel_size / 2);
  if (steps.count == 0) return;
  if (steps.has_many_outside()) {
    fail(operation, "got float32 positions so far from the origin that they come in steps of ",
         "about ", steps.sum / steps.count, ", for voxels of ", preprocessing.voxel_size,
         "; keep map coordinates in float64", way_out);
  }
  // From the last, since points in map coordinates have the wrong heights too.
  for (std::size_t i = preprocessing.bounds.size(); i-- > 0;) {
    const auto& [low, high, least_size] = preprocessing.bounds[i];
    const Tally values(sample, width, i, low, high);
    // A flag that was seldom set in training need not be set at all.
    const bool is_small =
        values.nonzeros > 0
            ? values.magnitudes / values.nonzeros < least_size
            : least_size > 0 && std::abs(preprocessing.centres[i]) > preprocessing.spreads[i];
    if (!values.has_many_outside() && !is_small) continue;
    fail(operation, "the ", name_of(preprocessing, i), " of these points has a mean of about ",
         values.sum / values.count, ", but in training it had the mean ", preprocessing.centres[i],
         " and the standard deviation ", preprocessing.spreads[i],
         "; give it in the same unit and from the same origin", way_out);
  }
}

void refuse_sparse_points(const char* operation, const Preprocessing& preprocessing,
                          const Occupancy& occupied) {
  if (!occupied.is_sparser_than(preprocessing.least_fill)) return;
  fail(operation, "these points occupy ", occupied.fill(), " voxels in each block of 8 x 8 x 8 ",
       "that they touch, expected at least ", preprocessing.least_fill,
       "; give their positions in the unit of the training scans", way_out);
}

}  // namespace lacuna::detail
