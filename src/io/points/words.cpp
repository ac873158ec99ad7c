#include "io/points/words.hpp"

#include "io/strings.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace lacuna::detail::points {

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

bool Lines::next() {
  if (offset_ == text_.size()) return false;
  std::size_t end = offset_;
  while (end < text_.size() && text_[end] != '\n' && text_[end] != '\r') ++end;
  line_ = text_.substr(offset_, end - offset_);
  if (starts_with(line_, "\xef\xbb\xbf")) line_.remove_prefix(3);
  offset_ = std::min(end + (text_.substr(end, 2) == "\r\n" ? 2 : 1), text_.size());
  ++number_;
  return true;
}

bool Lines::next_words(Words& words) {
  words.clear();
  while (words.empty() && next()) {
    for (std::string_view rest = trimmed(line_); !rest.empty();) {
      const std::size_t length = std::find_if(rest.begin(), rest.end(), is_blank) - rest.begin();
      words.push_back(rest.substr(0, length));
      rest = trimmed(rest.substr(length));
    }
  }
  return !words.empty();
}

void accept_decimal_commas(std::string& body) {
  if (body.find('.') == std::string::npos) std::replace(body.begin(), body.end(), ',', '.');
}

std::optional<std::uint64_t> parse_count(std::string_view word) {
  std::uint64_t count = 0;
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, count);
  return error == std::errc() && stop == end ? std::optional(count) : std::nullopt;
}

std::optional<double> parse_number(std::string_view word) {
  if (word.size() > 1 && word[0] == '+' && word[1] != '-') word.remove_prefix(1);
  double value = 0;
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error == std::errc::invalid_argument) return {};
  if (stop == end && error == std::errc()) return value;
  if (stop == end) {
    const bool is_tiny = word.find('-', 1) != std::string_view::npos;
    return std::copysign(is_tiny ? 0 : HUGE_VAL, word[0] == '-' ? -1 : 1);
  }
  const std::size_t used = stop - word.data();
  if (*stop == 'd' || *stop == 'D') {
    if (word.find_first_of("dD", used + 1) != std::string_view::npos) return {};
    std::string with_e(word);
    with_e[used] = 'e';
    return parse_number(with_e);
  }
  for (const std::string_view tail : {"#INF", "#IND", "#QNAN", "#SNAN"}) {
    if (starts_with(word.substr(used), tail)) return tail == "#INF" ? value * HUGE_VAL : NAN;
  }
  return {};
}

}  // namespace lacuna::detail::points
