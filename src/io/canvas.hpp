#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lacuna::detail {

using Colour = std::array<std::uint8_t, 3>;

/// A picture with its origin at the top left. What falls outside it is dropped.
class Canvas {
 public:
  /// The room that a letter takes at scale 1.
  static constexpr int letter_width = 6;
  static constexpr int letter_height = 7;

  Canvas(int width, int height, Colour background);

  void fill(int x, int y, int width, int height, Colour colour);
  /// From its top left corner, in capitals. Latin letters lose their accents, and other scripts
  /// become question marks.
  void text(int x, int y, std::string_view utf8, Colour colour, int scale = 1);
  /// The bytes of the file.
  [[nodiscard]] std::string png() const;

 private:
  int width_;
  int height_;
  std::vector<Colour> pixels_;
};

}  // namespace lacuna::detail
