#pragma once

#include <array>
#include <cstdint>
#include <istream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

/// Where the parts of an OpenVDB file lie. OpenVDB trusts the lengths in a file, and overruns its
/// buffers if one is wrong. So it gets to read only what has been checked here.
namespace lacuna::detail::vdb {

/// Continues a sentence that begins "cannot read <path>: " or "cannot write <path>: ".
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A voxel's index, wide enough for arithmetic.
using Point = std::array<std::int64_t, 3>;

/// Level 0 of a tree holds voxels, and levels 1 to 3 hold tiles whose edges are 2 to these powers.
/// A node of one level fills a tile of the next.
constexpr std::array<int, 4> tile_bits = {0, 3, 7, 12};
constexpr int root_level = 3;

struct ValueType {
  int channels = 1;
  bool is_double = false;
};

/// OpenVDB's name for the tree of a type.
std::string tree_name(ValueType type);

/// A grid whose transform and tree have been checked.
struct GridLayout {
  ValueType type;
  bool is_half = false;  ///< stored in 16 bits
  std::uint32_t compression = 0;
  std::map<std::string, std::string> metadata;
  std::int64_t transform_at = 0;
  std::int64_t tree_at = 0;
  std::int64_t leaf_voxels = 0;  ///< those that are active
  double tile_voxels = 0;        ///< the same, of which there can be more than 2^63
};

/// All members throw Failure.
class FileLayout {
 public:
  FileLayout(std::istream& stream, std::int64_t size);

  [[nodiscard]] std::uint32_t version() const { return version_; }
  [[nodiscard]] std::vector<std::string> names() const;
  /// By its place in names().
  [[nodiscard]] GridLayout grid(std::size_t index) const;

 private:
  struct Entry {
    std::string name;
    std::string tree;
    std::string parent;  ///< the grid whose tree it shares, if any
    std::int64_t start = 0;
  };
  [[nodiscard]] GridLayout check_grid(const Entry& entry) const;

  std::istream& stream_;
  std::int64_t size_;
  std::uint32_t version_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace lacuna::detail::vdb
