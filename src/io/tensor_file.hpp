#pragma once

#include <lacuna/core/scalar.hpp>
#include <lacuna/distributed/communicator.hpp>

#include <cstdint>
#include <string>
#include <vector>

/// libspconv's tensor file, which docs/libspconv.md describes. Failures throw FileError.
namespace lacuna::detail {

/// The values are the file's own ids.
enum class FileType : std::int32_t {
  int32 = 1,
  float16,
  float32,
  int64,
  uint64,
  uint32,
  int8,
  uint8,
  uint16,
  int16,
};

std::string to_string(FileType type);

struct TensorFile {
  FileType type = FileType::float32;
  std::vector<std::int64_t> shape;
  std::vector<char> bytes;  ///< row-major

  /// The caller has checked that `T` matches `type`.
  template <class T>
  [[nodiscard]] const T* values() const {
    return reinterpret_cast<const T*>(bytes.data());
  }
};

/// Calls `visit` with a pointer to the values, in their own type.
template <class Visitor>
void visit_values(const TensorFile& file, const Visitor& visit) {
  switch (file.type) {
    case FileType::int32:
      return visit(file.values<std::int32_t>());
    case FileType::float16:
      return visit(file.values<half>());
    case FileType::float32:
      return visit(file.values<float>());
    case FileType::int64:
      return visit(file.values<std::int64_t>());
    case FileType::uint64:
      return visit(file.values<std::uint64_t>());
    case FileType::uint32:
      return visit(file.values<std::uint32_t>());
    case FileType::int8:
      return visit(file.values<std::int8_t>());
    case FileType::uint8:
      return visit(file.values<std::uint8_t>());
    case FileType::uint16:
      return visit(file.values<std::uint16_t>());
    case FileType::int16:
      return visit(file.values<std::int16_t>());
  }
}

/// Whether it starts as a tensor file does.
bool is_tensor_file(const std::string& path);

/// For example "float16 [13092, 4]".
std::string describe(const TensorFile& tensor);

TensorFile read_tensor_file(const std::string& path);

/// The same with the whole shape, but the bytes of only this rank's even_share() of the first axis.
TensorFile read_tensor_share(const std::string& path, const Communicator& ranks);

/// Leaves either the whole new file or whatever was there before.
void write_tensor_file(const std::string& path, const TensorFile& tensor);

/// Collective. `share` has the whole shape, and this rank's stretch of the values. Rank 0 writes,
/// and holds one stretch at a time.
void write_tensor_shares(const std::string& path, const TensorFile& share,
                         const Communicator& ranks);

}  // namespace lacuna::detail
