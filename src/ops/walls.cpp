#include "core/draw.hpp"
#include "core/fail.hpp"
#include "ops/wall_settings.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lacuna {
namespace {

using detail::fail;

int face_at(int axis, Side side) {
  if (axis < 0 || axis > 2) fail("Walls", "got axis ", axis, ", expected 0, 1 or 2");
  return 2 * axis + (side == Side::high ? 1 : 0);
}

}  // namespace

Walls::Walls(const Wall& everywhere) {
  for (int axis = 0; axis < 3; ++axis) set(axis, {everywhere});
}

Walls& Walls::set(int axis, Side side, std::vector<Wall> by_channel) {
  const int face = face_at(axis, side);
  if (by_channel.empty()) fail("Walls", "got an empty list, expected a Wall for each channel");
  bool is_zero = true;
  for (Wall& wall : by_channel) {
    if (!std::isfinite(wall.value)) {
      fail("Walls", "got the value ", wall.value, " ", detail::describe_face(face),
           ", expected a finite one");
    }
    if (wall.kind == Wall::Kind::zero || wall.kind == Wall::Kind::even) wall.value = 0;
    is_zero = is_zero && wall.kind == Wall::Kind::zero;
  }
  if (is_zero) by_channel.clear();
  faces_.at(face) = std::move(by_channel);
  return *this;
}

Walls& Walls::set(int axis, const std::vector<Wall>& by_channel) {
  return set(axis, Side::low, by_channel).set(axis, Side::high, by_channel);
}

const std::vector<Wall>& Walls::at(int axis, Side side) const {
  return faces_.at(face_at(axis, side));
}

bool Walls::is_zero() const {
  return std::all_of(faces_.begin(), faces_.end(), [](const auto& face) { return face.empty(); });
}

Background::Background(double value) {
  if (value != 0) values_ = {value};
}

Background Background::by_channel(std::vector<double> values) {
  if (values.empty()) fail("Background", "got an empty list, expected a value for each channel");
  Background background;
  if (std::any_of(values.begin(), values.end(), [](double value) { return value != 0; }))
    background.values_ = std::move(values);
  return background;
}

Background Background::with_sign(std::vector<double> values) {
  Background background = by_channel(std::move(values));
  background.is_signed_ = !background.is_zero();
  return background;
}

std::string detail::describe_face(int face) {
  return std::string(face % 2 == 0 ? "on the low" : "on the high") + " face of axis " +
         std::to_string(face / 2);
}

detail::Setting detail::setting_of(const Walls& walls, const Background& background) {
  std::uint64_t digest = background.is_signed() ? 1 : 0;
  const auto add = [&digest](int label, double value) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(bits));
    digest = draw(draw(digest, label), bits);
  };
  for (int face = 0; face < faces; ++face) {
    for (const Wall& wall : face_of(walls, face))
      add(4 * face + static_cast<int>(wall.kind), wall.value);
  }
  for (const double value : background.values()) add(4 * faces, value);
  return {nullptr, digest};
}

}  // namespace lacuna
