#include "io/points/text_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

namespace lacuna::detail::points {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t piece_bytes = 1 << 20;

const char* marked_encoding(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, const char*>, 4> byte_order_marks = {
      {{"\xff\xfe\0\0"sv, "UTF-32"},
       {"\0\0\xfe\xff"sv, "UTF-32"},
       {"\xff\xfe", "UTF-16"},
       {"\xfe\xff", "UTF-16"}}};
  for (const auto& [mark, encoding] : byte_order_marks) {
    if (starts_with(start, mark)) return encoding;
  }
  return nullptr;
}

/// Null where the file system cannot.
Bytes mapped(const Source& source) {
  const int descriptor = ::open(source.path().c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const std::size_t size = source.size();
  void* const start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  ::close(descriptor);
  if (start == MAP_FAILED) return {};
  return {static_cast<char*>(start), [size](char* bytes) { ::munmap(bytes, size); }};
}

}  // namespace

Text::Text(Source& source) : size_(source.size()) {
  const char* const encoding = marked_encoding(source.read(0, 4));
  if (encoding == nullptr && source.is_read_in_blocks() && size_ > piece_bytes)
    bytes_ = mapped(source);
  is_mapped_ = bytes_ != nullptr;
  if (!is_mapped_) {
    std::optional<std::string> text = source.read(0, size_);
    if (encoding != nullptr) text = to_utf8(*text, encoding);
    if (!text) source.refuse("starts as ", encoding, " text, but is cut short or damaged");
    size_ = text->size();
    bytes_ = keep(std::move(*text));
  }
  refuse_zero_bytes(source);
}

void Text::refuse_zero_bytes(const Source& source) const {
  for (std::size_t at = 0; at < size_; at += piece_bytes) {
    const std::size_t zero = view().substr(at, piece_bytes).find('\0');
    release(at, std::min(at + piece_bytes, size_));
    if (zero == std::string_view::npos) continue;
    TextLines lines(*this);
    while (lines.offset() <= at + zero) lines.next();
    source.refuse("has a zero byte on line ", lines.number(), ", expected text. ",
                  lines.number() > 1
                      ? "Mend or remove that line"
                      : "If it is UTF-16 with no byte order mark, save it as UTF-8; if it holds "
                        "raw values, name it .bin");
  }
}

void Text::release(std::size_t begin, std::size_t end) const {
  if (!is_mapped_) return;
  begin -= begin % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(const_cast<char*>(bytes_.get()) + begin, end - begin, MADV_DONTNEED);
}

void Text::drop_last_lines(std::int64_t count) {
  if (count == 0) return;
  TextLines all(*this);
  while (all.next()) continue;
  TextLines kept(*this);
  while (kept.number() < all.number() - count) kept.next();
  size_ = kept.offset();
}

bool TextLines::next() {
  if (offset() - held_ > piece_bytes) text_.release(std::exchange(held_, offset()), offset());
  return lines_.next();
}

}  // namespace lacuna::detail::points
