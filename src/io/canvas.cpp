#include "io/canvas.hpp"

#include "core/fail.hpp"

#include <png.h>

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -_.,:/()+%?";

/// Seven rows of five dots for each letter, from the highest bit down.
constexpr std::array<std::uint64_t, letters.size()> shapes = {
    0x3a31fc631, 0x7a31f463e, 0x3a308422e, 0x7a318c63e, 0x7e10f421f, 0x7e10f4210, 0x3a309c62e,
    0x4631fc631, 0x38842108e, 0x04210c62e, 0x4654c5251, 0x42108421f, 0x4775ac631, 0x4739ace71,
    0x3a318c62e, 0x7a31f4210, 0x3a318d64d, 0x7a31f4a31, 0x3a307062e, 0x7c8421084, 0x46318c62e,
    0x463152884, 0x4631ad771, 0x462a22a31, 0x462a21084, 0x7c222221f, 0x3a33ae62e, 0x11942109f,
    0x3a213221f, 0x3a213062e, 0x08ca97c42, 0x7e1e0862e, 0x3a10f462e, 0x7c2211084, 0x3a317462e,
    0x3a317842e, 0x000000000, 0x000070000, 0x00000001f, 0x000000004, 0x000000088, 0x008000080,
    0x044222110, 0x088842082, 0x208210888, 0x0084f9080, 0x674222173, 0x3a2131004};

/// Takes the first character off `text`.
std::uint64_t take_shape(std::string_view& text) {
  // For U+00C0 to U+00DF, and for the small letters 32 further on.
  constexpr std::string_view unaccented = "AAAAAAACEEEEIIIIDNOOOOO?OUUUUY?S";
  char letter = text.front();
  if (letter == '\xc3' && text.size() > 1) letter = unaccented[text[1] & 31];
  if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  text.remove_prefix(1);
  while (!text.empty() && (text.front() & 0xc0) == 0x80) text.remove_prefix(1);
  return shapes[std::min(letters.find(letter), letters.size() - 1)];
}

}  // namespace

Canvas::Canvas(int width, int height, Colour background)
    : width_(width), height_(height), pixels_(std::size_t{1} * width * height, background) {}

void Canvas::fill(int x, int y, int width, int height, Colour colour) {
  for (int row = std::max(y, 0); row < std::min(y + height, height_); ++row) {
    for (int column = std::max(x, 0); column < std::min(x + width, width_); ++column)
      pixels_[std::size_t{1} * row * width_ + column] = colour;
  }
}

void Canvas::text(int x, int y, std::string_view utf8, Colour colour, int scale) {
  constexpr int dots = 35;
  for (; !utf8.empty(); x += letter_width * scale) {
    const std::uint64_t shape = take_shape(utf8);
    for (int dot = 0; dot < dots; ++dot) {
      if ((shape >> (dots - 1 - dot) & 1) != 0)
        fill(x + dot % 5 * scale, y + dot / 5 * scale, scale, scale, colour);
    }
  }
}

std::string Canvas::png() const {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width_;
  image.height = height_;
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels_.data(), 0, nullptr) == 0)
    fail<FileError>("png", "cannot encode the picture: ", image.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace lacuna::detail
