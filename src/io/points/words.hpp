#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Lines, words and numbers, for headers and for bodies of text. No locale has a say.
namespace lacuna::detail::points {

using Words = std::vector<std::string_view>;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::string_view trimmed(std::string_view text);

/// Lines may end in LF, CRLF or CR. They lose a UTF-8 byte order mark, which joined files repeat.
class Lines {
 public:
  explicit Lines(std::string_view text, std::int64_t lines_before = 0)
      : text_(text), number_(lines_before) {}

  /// False at the end.
  bool next();
  /// Goes on to the next line that is not blank, and splits it at blanks.
  bool next_words(Words& words);

  [[nodiscard]] std::string_view line() const { return line_; }
  /// Of line(), from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }
  /// Where the line after it starts.
  [[nodiscard]] std::size_t offset() const { return offset_; }

 private:
  std::string_view text_;
  std::string_view line_;
  std::size_t offset_ = 0;
  std::int64_t number_;
};

/// For values between blanks, which some programs print in the user's locale. If there is no
/// decimal point, commas become points.
void accept_decimal_commas(std::string& body);

/// Digits only.
std::optional<std::uint64_t> parse_count(std::string_view word);

/// As C, Fortran and Microsoft's library print them, infinities and NaN too.
std::optional<double> parse_number(std::string_view word);

}  // namespace lacuna::detail::points
