#pragma once

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/points/table.hpp"
#include "io/strings.hpp"

namespace lacuna::detail::points {

/// An open file of points. Readers check what its header promises against size() before they read
/// the rest.
class Source {
 public:
  Source(const std::string& path, const PointFileOptions& options, const char* reader = operation)
      : reader_(reader), path_(path), options_(options), file_(open_input(reader, path)) {}

  /// The caller will ask for a block of rows at a time.
  void expect_blocks() { is_read_in_blocks_ = true; }
  [[nodiscard]] bool is_read_in_blocks() const { return is_read_in_blocks_; }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const PointFileOptions& options() const { return options_; }
  [[nodiscard]] std::uint64_t size() const { return file_.size; }

  /// Fewer bytes if the file ends first.
  std::string read(std::uint64_t offset, std::uint64_t count) {
    std::string bytes(offset < size() ? std::min(count, size() - offset) : 0, '\0');
    if (bytes.empty()) return bytes;
    file_.stream.seekg(static_cast<std::streamoff>(offset));
    if (!file_.stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size())))
      refuse("could not be read to its end");
    return bytes;
  }

  /// Records of one size from `offset` on. The result outlives this source.
  [[nodiscard]] std::shared_ptr<const Body> records(std::uint64_t offset, std::size_t stride) const;

  /// Whether only these bytes follow `offset`.
  bool ends_in(std::uint64_t offset, std::string_view padding);

  /// The parts continue a sentence whose subject is the file.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(reader_, printable(path_), " ", parts...);
  }

  void check_rows(std::uint64_t rows) const {
    if (rows > most_rows) refuse("has ", rows, " points, expected at most ", most_rows);
  }

  void check_columns(std::uint64_t columns) const {
    if (columns > most_columns) refuse("has more than ", most_columns, " columns");
  }

  /// Refuses a promise of more records than fit between `offset` and the end.
  void check_room(std::uint64_t offset, std::uint64_t count, std::uint64_t bytes_each,
                  const std::string& what = "points") const {
    const std::uint64_t held = offset < size() ? size() - offset : 0;
    if (bytes_each == 0 || count <= held / bytes_each) return;
    refuse("is cut short: its header promises ", count, " ", what, ", but it has room for ",
           held / bytes_each);
  }

 private:
  const char* reader_;
  const std::string& path_;
  const PointFileOptions& options_;
  InputFile file_;
  bool is_read_in_blocks_ = false;
};

}  // namespace lacuna::detail::points
