#pragma once

#include "io/points/source.hpp"
#include "io/points/words.hpp"

#include <functional>

namespace lacuna::detail::points {

/// The whole of a text file, as UTF-8 if a byte order mark names another encoding. A large file
/// that is read in blocks is mapped, so that only the part in use takes memory.
class Text {
 public:
  /// Refuses a file with a zero byte.
  explicit Text(Source& source);

  [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }
  /// Lets go of the memory behind a part, which stays readable.
  void release(std::size_t begin, std::size_t end) const;
  void drop_last_lines(std::int64_t count);

 private:
  void refuse_zero_bytes(const Source& source) const;

  Bytes bytes_;
  std::size_t size_ = 0;
  bool is_mapped_ = false;
};

/// Lines that release the text behind them.
class TextLines {
 public:
  explicit TextLines(const Text& text, std::size_t start = 0, std::int64_t lines_before = 0)
      : text_(text), lines_(text.view().substr(start), lines_before), start_(start), held_(start) {}
  ~TextLines() { text_.release(held_, offset()); }
  TextLines(const TextLines&) = delete;
  TextLines& operator=(const TextLines&) = delete;

  bool next();
  [[nodiscard]] std::string_view line() const { return lines_.line(); }
  [[nodiscard]] std::int64_t number() const { return lines_.number(); }
  [[nodiscard]] std::size_t offset() const { return start_ + lines_.offset(); }

 private:
  const Text& text_;
  Lines lines_;
  std::size_t start_;
  std::size_t held_;
};

/// The rows of a table in a text file, as they are written.
class TextBody : public Body {
 public:
  /// Gives each row's line, and its fields, which lie in that line.
  using Visitor = std::function<void(std::string_view line, const Words& fields)>;
  virtual void visit(std::size_t first, std::size_t count, const Visitor& visitor) const = 0;
};

}  // namespace lacuna::detail::points
