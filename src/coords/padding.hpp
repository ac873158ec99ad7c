#pragma once

#include <lacuna/coords/geometry.hpp>

#include "coords/links.hpp"

/// The set of a padded tensor has the active rows of the input, and then the *added cells*: those
/// beyond a wall that the target reads, and with a background also the inactive ones. The *image*
/// of an added cell is where mirrors at the walls put it in the domain.
namespace lacuna::detail {

/// As much of the walls and the background as decides which cells are added.
struct PaddingRule {
  enum class Face : std::int8_t {
    zero,    ///< there are no cells beyond it
    mirror,  ///< a cell beyond it has a value if its image has one
    valued,  ///< every cell beyond it has a value
  };
  enum class Inactive : std::int8_t { zero, valued, signed_by_nearest };

  Face faces[6] = {};
  Inactive inactive = Inactive::zero;

  /// Differs between rules.
  [[nodiscard]] int key() const {
    int key = static_cast<int>(inactive);
    for (const Face face : faces) key = 3 * key + static_cast<int>(face);
    return key;
  }
};

struct alignas(8) AddedCell {
  /// The own or ghost row of the image. For an inactive image it is that of the nearest active cell
  /// if the sign matters, and otherwise `not_found`.
  std::int32_t source;
  /// How often the way to the image meets a wall of each axis. It is negative below the domain.
  std::int8_t crossings[3];
  bool has_active_image;

  /// Calls `visit(face)` for each of those walls, from the image outwards. So the wall of the last
  /// axis has the last word at an edge or a corner.
  template <class Visit>
  LACUNA_INLINE void for_each_face(const Visit& visit) const {
    LACUNA_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const int outermost = crossings[axis] < 0 ? 0 : 1;
      for (int left = crossings[axis] < 0 ? -crossings[axis] : +crossings[axis]; left > 0; --left)
        visit(2 * axis + (outermost + left - 1) % 2);
    }
  }
};

/// How the rows of a padded set follow from those of the input.
template <class Device>
struct Padding {
  std::weak_ptr<SetState<Device>> input;
  PaddingRule rule;
  std::int32_t own_rows = 0;  ///< of the input
  Buffer<AddedCell> added;
  std::shared_ptr<const Route> route;  ///< of the sources; null on one rank
  OwnedLinks readers;                  ///< for each own or ghost row, the cells whose image it is
  Buffer<std::int32_t> images;         ///< the own rows that have readers, and all the ghosts
};

/// The domain of a padded set.
Domain padded_domain(Domain input, const PaddingRule& rule);

/// From the cache of `input`, or else made. Collective, and waits for `exec`.
template <class Device>
CoordinateSet<Device> derive_padded_coords(const Exec<Device>& exec,
                                           const CoordinateSet<Device>& input,
                                           const Geometry& geometry,
                                           const CoordinateSet<Device>& target,
                                           const PaddingRule& rule);

/// Throws InvalidArgument unless `padded` was derived from `input` by that rule. The result is safe
/// to read on `exec` while `padded` lives.
template <class Device>
const Padding<Device>& padding_of(const Exec<Device>& exec, const char* operation,
                                  const CoordinateSet<Device>& padded,
                                  const CoordinateSet<Device>& input, const PaddingRule& rule);

}  // namespace lacuna::detail
