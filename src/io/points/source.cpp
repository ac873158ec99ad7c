#include "io/points/source.hpp"

#include <mutex>

namespace lacuna::detail::points {
namespace {

class Records : public Body {
 public:
  Records(const char* reader, std::string path, std::uint64_t offset, std::size_t stride)
      : path_(std::move(path)), source_(path_, none_, reader), offset_(offset), stride_(stride) {}

  [[nodiscard]] Bytes read(std::size_t first, std::size_t count) const override {
    const std::lock_guard<std::mutex> lock(mutex_);
    source_.check_room(offset_, first + count, stride_);
    return keep(source_.read(offset_ + first * stride_, count * stride_));
  }

 private:
  std::string path_;
  PointFileOptions none_;
  mutable std::mutex mutex_;
  mutable Source source_;
  std::uint64_t offset_;
  std::size_t stride_;
};

}  // namespace

std::shared_ptr<const Body> Source::records(std::uint64_t offset, std::size_t stride) const {
  return std::make_shared<Records>(reader_, path_, offset, stride);
}

bool Source::ends_in(std::uint64_t offset, std::string_view padding) {
  constexpr std::uint64_t piece = 1 << 16;
  for (; offset < size(); offset += piece) {
    if (read(offset, piece).find_first_not_of(padding) != std::string::npos) return false;
  }
  return true;
}

}  // namespace lacuna::detail::points
