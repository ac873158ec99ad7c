#pragma once

#include "coords/tap_relation.hpp"

#include <cstdint>

/// A 4D set stores each row in the four integers of a Coordinate, by *folding* the fourth axis into
/// the batch column. Hashing, joining and owning cells then work as in 3D. Only code that steps
/// along the fourth axis, or that needs a row's sample, has to look inside that column.
namespace lacuna::detail {

/// The sample takes as few high bits as the batch size allows, and the position on the fourth axis
/// takes the rest. So all sets of one batch size fold alike, whatever their extents. A valid column
/// is never negative.
class Fold {
 public:
  static constexpr std::int32_t max_batch_size = 1 << 30;
  /// The columns of rows that could not be folded. Such a row's first position is the bad value.
  static constexpr std::int32_t bad_batch = -1;
  static constexpr std::int32_t bad_position = -2;

  /// That of a 3D set, whose column is the sample.
  Fold() = default;
  Fold(const Domain& domain, std::int32_t batch_size) {
    if (domain.axes() == 3) return;
    bits_ = 31;
    while (bits_ > 1 && std::int64_t{1} << (31 - bits_) < batch_size) --bits_;
  }

  /// Of the position.
  [[nodiscard]] LACUNA_INLINE int bits() const { return bits_; }
  /// Positions lie in [-limit, limit).
  [[nodiscard]] LACUNA_INLINE std::int64_t limit() const { return (std::int64_t{1} << bits_) / 2; }
  [[nodiscard]] LACUNA_INLINE bool holds(std::int64_t position) const {
    return position >= -limit() && position < limit();
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t column(std::int32_t sample,
                                                  std::int64_t position) const {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(sample) << bits_ |
                                     (static_cast<std::uint32_t>(position + limit()) & mask()));
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t sample(std::int32_t column) const {
    return column >> bits_;
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t position(std::int32_t column) const {
    return static_cast<std::int32_t>((static_cast<std::uint32_t>(column) & mask()) - limit());
  }

 private:
  [[nodiscard]] LACUNA_INLINE std::uint32_t mask() const { return (1U << bits_) - 1; }

  int bits_ = 0;
};

/// Whether a geometry pairs cells that differ on the fourth axis. Any other is all in its
/// TapRelation, even on a 4D set.
inline bool steps_fourth_axis(const Geometry& geometry) {
  return geometry.kernel_4d()[3] != 1 || geometry.stride_4d()[3] != 1 ||
         geometry.padding_4d()[3] != 0;
}

/// What a geometry does to the folded column, beside what its TapRelation does to the position.
struct FourthRelation {
  AxisRelation along;
  Fold fold;
  bool is_transposed = false;
  bool steps = false;  ///< see steps_fourth_axis()

  /// Follows a tap from one side to the other. False if no cell can be there.
  LACUNA_INLINE bool follow(bool to_fine, std::int32_t from, int tap, std::int32_t& to) const {
    std::int64_t position = 0;
    const bool exists = along.follow(to_fine, fold.position(from), tap, position);
    to = fold.column(fold.sample(from), position);
    return exists && fold.holds(position);
  }
};

inline FourthRelation make_fourth_relation(const Geometry& geometry, const Domain& input,
                                           const Domain& output, std::int32_t batch_size) {
  if (!steps_fourth_axis(geometry)) return {};
  const Axis& fine = geometry.is_transposed() ? output[3] : input[3];
  return {{geometry.kernel_4d()[3], geometry.stride_4d()[3], geometry.padding_4d()[3],
           geometry.dilation_4d()[3], fine.boundary == Boundary::periodic ? fine.extent : 0},
          Fold(input, batch_size),
          geometry.is_transposed(),
          true};
}

}  // namespace lacuna::detail
