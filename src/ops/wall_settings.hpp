#pragma once

#include <lacuna/ops/walls.hpp>

#include "distributed/call_log.hpp"

#include <string>

namespace lacuna::detail {

/// Face `2 * axis` is the low one of its axis, and the next is the high one.
constexpr int faces = 6;

inline const std::vector<Wall>& face_of(const Walls& walls, int face) {
  return walls.at(face / 2, static_cast<Side>(face % 2));
}

/// Such as "on the low face of axis 0".
std::string describe_face(int face);

/// All of both, as one setting.
Setting setting_of(const Walls& walls, const Background& background);

}  // namespace lacuna::detail
