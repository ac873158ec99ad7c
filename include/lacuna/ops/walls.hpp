#pragma once

#include <array>
#include <cstdint>
#include <vector>

/// What a window reads where a tensor has no cell: beyond the walls, and in inactive cells.
namespace lacuna {

/// What one channel holds beyond one face of a bounded axis. A mirror lies on the face itself, so
/// cell -1 is the image of cell 0, and cell -2 that of cell 1.
struct Wall {
  enum class Kind : std::int8_t { zero, constant, even, odd };

  Kind kind = Kind::zero;
  double value = 0;  ///< for `constant` and `odd`

  static constexpr Wall zero() { return {}; }
  static constexpr Wall constant(double value) { return {Kind::constant, value}; }
  /// The image's value, so that the field has no slope across the face.
  static constexpr Wall even() { return {Kind::even, 0}; }
  /// `2 * value` minus the image's value, so that the field is `value` on the face.
  static constexpr Wall odd(double value = 0) { return {Kind::odd, value}; }
};

/// The two faces of an axis: before its first cell, and after its last.
enum class Side { low, high };

/// The six faces of a 3D domain, which start as Wall::zero(). Any other kind needs a bounded axis.
/// Periodic faces are a property of the Domain instead.
class Walls {
 public:
  Walls() = default;
  /// The same on every face, in every channel.
  Walls(const Wall& everywhere);

  /// `by_channel` has one Wall for each channel, or a single one for all. Throws InvalidArgument
  /// for an axis other than 0, 1 or 2, and for a value that is not finite.
  Walls& set(int axis, Side side, std::vector<Wall> by_channel);
  /// The same for both faces of the axis.
  Walls& set(int axis, const std::vector<Wall>& by_channel);

  /// Empty if the face is zero in every channel.
  [[nodiscard]] const std::vector<Wall>& at(int axis, Side side) const;
  /// Whether all faces are.
  [[nodiscard]] bool is_zero() const;

 private:
  std::array<std::vector<Wall>, 6> faces_;
};

/// The value of the inactive cells within a domain.
class Background {
 public:
  Background() = default;
  /// The same in every channel.
  Background(double value);
  /// One value for each channel, or a single one for all.
  static Background by_channel(std::vector<double> values);
  /// For a level set. In each channel, an inactive cell gets the negative of its value if the
  /// nearest active cell is negative there.
  static Background with_sign(std::vector<double> values);

  /// Empty if it is zero in every channel.
  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] bool is_signed() const { return is_signed_; }
  [[nodiscard]] bool is_zero() const { return values_.empty(); }
  /// Whether all inactive cells and channels have one value.
  [[nodiscard]] bool is_uniform() const { return values_.size() <= 1 && !is_signed_; }
  /// That of channel 0.
  [[nodiscard]] double first() const { return values_.empty() ? 0 : values_.front(); }

 private:
  std::vector<double> values_;
  bool is_signed_ = false;
};

}  // namespace lacuna
