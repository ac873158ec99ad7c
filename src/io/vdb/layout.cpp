// A file is a header, metadata, and then each grid: its names, three offsets, its compression,
// metadata, transform and tree. A tree lists its nodes depth first, each with bit masks and the
// values of its tiles, and then the values of its leaves.

#include "io/vdb/layout.hpp"

#include <algorithm>
#include <bitset>
#include <optional>

namespace lacuna::detail::vdb {
namespace {

constexpr std::int64_t magic = 0x56444220;
constexpr std::uint32_t oldest_version = 222;
constexpr std::uint32_t newest_version = 224;
constexpr std::uint32_t uses_zip = 1;
constexpr std::uint32_t omits_inactive = 2;
constexpr std::uint32_t uses_blosc = 4;

using Mask = std::vector<std::uint64_t>;

std::int64_t bits_on(const Mask& mask) {
  std::size_t count = 0;
  for (const std::uint64_t word : mask) count += std::bitset<64>(word).count();
  return static_cast<std::int64_t>(count);
}

/// Reads on from a place in the file, and never past its end.
class Cursor {
 public:
  Cursor(std::istream& stream, std::int64_t size, std::int64_t start)
      : stream_(stream), size_(size), at_(start) {
    stream_.seekg(start);
  }

  [[nodiscard]] std::int64_t at() const { return at_; }

  void expect(bool holds, const char* otherwise) const {
    if (holds) return;
    throw Failure("it is damaged near byte " + std::to_string(at_) + ": " + otherwise);
  }

  void skip(std::int64_t bytes) {
    advance(bytes);
    // A seek would drop the stream's buffer.
    if (bytes > 1 << 16) {
      stream_.seekg(at_);
    } else if (bytes > 0) {
      stream_.ignore(bytes);
    }
  }

  template <class Value>
  Value next() {
    Value value{};
    read(&value, sizeof value);
    return value;
  }

  std::string text() {
    const auto length = next<std::uint32_t>();
    check_room(length);
    std::string letters(length, '\0');
    read(letters.data(), length);
    return letters;
  }

  /// Messages show names, so those must be fit to print.
  std::string name() {
    std::string letters = text();
    const auto is_control = [](unsigned char letter) { return letter < '\t'; };
    expect(letters.size() < 4096 && std::none_of(letters.begin(), letters.end(), is_control),
           "a name is not text");
    return letters;
  }

  Mask mask(std::int64_t bits) {
    Mask words(bits / 64);
    read(words.data(), bits / 8);
    return words;
  }

 private:
  void check_room(std::int64_t bytes) const {
    expect(bytes >= 0, "a length is negative");
    if (bytes <= size_ - at_) return;
    throw Failure("it is cut short or damaged: " + std::to_string(bytes) + " bytes should follow " +
                  "byte " + std::to_string(at_) + ", and it has only " + std::to_string(size_));
  }

  void advance(std::int64_t bytes) {
    check_room(bytes);
    at_ += bytes;
  }

  void read(void* place, std::int64_t bytes) {
    advance(bytes);
    if (!stream_.read(static_cast<char*>(place), bytes)) throw Failure("a read from it failed");
  }

  std::istream& stream_;
  std::int64_t size_;
  std::int64_t at_;
};

/// Returns the strings, less those that describe the file rather than the grid.
std::map<std::string, std::string> read_metadata(Cursor& cursor) {
  std::map<std::string, std::string> strings;
  for (auto left = cursor.next<std::uint32_t>(); left > 0; --left) {
    const std::string key = cursor.name();
    if (cursor.name() == "string" && key != "name" && key.rfind("file_", 0) != 0) {
      strings[key] = cursor.text();
    } else {
      cursor.skip(cursor.next<std::uint32_t>());
    }
  }
  return strings;
}

void skip_transform(Cursor& cursor, const std::string& grid) {
  static const std::map<std::string, int> doubles_in = {
      {"AffineMap", 16},       {"UnitaryMap", 16},        {"ScaleMap", 15},
      {"UniformScaleMap", 15}, {"ScaleTranslateMap", 18}, {"UniformScaleTranslateMap", 18},
      {"TranslationMap", 3}};
  const std::string map = cursor.name();
  if (doubles_in.count(map) == 0) {
    throw Failure("the grid '" + grid + "' has a transform of the kind '" + map +
                  "', expected a linear one");
  }
  cursor.skip(8 * doubles_in.at(map));
}

/// Passes over a tree, and counts its active voxels.
class TreeCheck {
 public:
  TreeCheck(Cursor& cursor, GridLayout& grid)
      : cursor_(cursor),
        grid_(grid),
        value_bytes_(grid.type.channels * (grid.type.is_double ? 8 : 4)) {}

  void run() {
    cursor_.expect(cursor_.next<std::int32_t>() == 1, "a tree should start here");
    cursor_.skip(value_bytes_);  // the background
    const auto tiles = cursor_.next<std::uint32_t>();
    const auto children = cursor_.next<std::uint32_t>();
    std::optional<Origin> last;
    for (std::uint32_t tile = 0; tile < tiles; ++tile) {
      last = origin_after(last);
      cursor_.skip(value_bytes_);
      const auto is_active = cursor_.next<std::uint8_t>();
      cursor_.expect(is_active <= 1, "a tile is neither active nor inactive");
      count_tiles(root_level, is_active);
    }
    last.reset();
    for (std::uint32_t child = 0; child < children; ++child) {
      last = origin_after(last);
      node(root_level - 1);
    }
    for (const Mask& active : leaves_) {
      cursor_.expect(cursor_.mask(slots_in(0)) == active, "a leaf's two masks differ");
      values(active);
      grid_.leaf_voxels += bits_on(active);
    }
  }

 private:
  using Origin = std::array<std::int32_t, 3>;

  static std::int64_t slots_in(int level) {
    return std::int64_t{1} << 3 * (tile_bits[level + 1] - tile_bits[level]);
  }

  void count_tiles(int level, std::int64_t count) {
    grid_.tile_voxels += static_cast<double>(count << 3 * tile_bits[level]);
  }

  Origin origin_after(const std::optional<Origin>& last) {
    const auto origin = cursor_.next<Origin>();
    const bool is_aligned = (origin[0] | origin[1] | origin[2]) % (1 << tile_bits[root_level]) == 0;
    cursor_.expect(is_aligned && last < origin, "a node is out of place");
    return origin;
  }

  void node(int level) {
    if (level == 0) return leaves_.push_back(cursor_.mask(slots_in(0)));
    const Mask children = cursor_.mask(slots_in(level));
    const Mask active = cursor_.mask(slots_in(level));
    for (std::size_t i = 0; i < active.size(); ++i)
      cursor_.expect((children[i] & active[i]) == 0, "a place holds both a node and a tile");
    values(active);
    count_tiles(level, bits_on(active));
    for (std::int64_t left = bits_on(children); left > 0; --left) node(level - 1);
  }

  /// A first byte says how the inactive values are given: by up to two values and a mask that picks
  /// between them, or along with the active ones.
  void values(const Mask& active) {
    constexpr int inactive_values[] = {0, 0, 1, 0, 1, 2, 0};
    constexpr std::uint8_t all_stored = 6;
    const auto slots = static_cast<std::int64_t>(64 * active.size());
    const auto form = cursor_.next<std::uint8_t>();
    cursor_.expect(form <= all_stored, "a node's values have no known form");
    cursor_.skip(inactive_values[form] * value_bytes_ + (form >= 3 && form <= 5 ? slots / 8 : 0));
    const bool is_masked = (grid_.compression & omits_inactive) != 0 && form != all_stored;
    const std::int64_t count = is_masked ? bits_on(active) : slots;
    if (!grid_.is_half) return block(count * value_bytes_);
    if (count > 0) block(count * grid_.type.channels * 2);
  }

  void block(std::int64_t bytes) {
    if ((grid_.compression & (uses_zip | uses_blosc)) == 0) return cursor_.skip(bytes);
    constexpr const char* wrong = "a block of values has the wrong length";
    const auto stored = cursor_.next<std::int64_t>();
    if (stored <= 0) {  // it was left uncompressed
      cursor_.expect(stored == -bytes, wrong);
      return cursor_.skip(bytes);
    }
    if ((grid_.compression & uses_blosc) == 0) return cursor_.skip(stored);
    const auto header = cursor_.next<std::array<std::int32_t, 4>>();  // Blosc's own
    cursor_.expect(header[1] == bytes && header[3] == stored, wrong);
    cursor_.skip(stored - static_cast<std::int64_t>(sizeof header));
  }

  Cursor& cursor_;
  GridLayout& grid_;
  std::int64_t value_bytes_;
  std::vector<Mask> leaves_;
};

/// OpenVDB stores `name[1]` with a separator instead of brackets.
std::string shown(std::string name) {
  const std::size_t separator = name.find('\x1e');
  return separator == std::string::npos ? name : name.replace(separator, 1, "[") + "]";
}

}  // namespace

std::string tree_name(ValueType type) {
  if (type.channels == 3) return type.is_double ? "Tree_vec3d_5_4_3" : "Tree_vec3s_5_4_3";
  return type.is_double ? "Tree_double_5_4_3" : "Tree_float_5_4_3";
}

FileLayout::FileLayout(std::istream& stream, std::int64_t size) : stream_(stream), size_(size) {
  Cursor cursor(stream, size, 0);
  const std::int64_t first = size >= 8 ? cursor.next<std::int64_t>() : 0;
  if ((first & 0xffff) == 0x8b1f) throw Failure("it is compressed with gzip; unpack it first");
  if (first != magic) throw Failure("it is not an OpenVDB file");
  version_ = cursor.next<std::uint32_t>();
  if (version_ < oldest_version || version_ > newest_version) {
    throw Failure("it has version " + std::to_string(version_) + " of the format, expected " +
                  std::to_string(oldest_version) + " to " + std::to_string(newest_version));
  }
  cursor.skip(8);  // the writer's version
  const bool has_offsets = cursor.next<std::uint8_t>() != 0;
  cursor.skip(36);  // a UUID
  read_metadata(cursor);
  for (auto left = cursor.next<std::uint32_t>(); left > 0; --left) {
    Entry& entry = entries_.emplace_back();
    entry.name = shown(cursor.name());
    entry.tree = cursor.name();
    entry.parent = shown(cursor.name());
    std::int64_t end = cursor.next<std::array<std::int64_t, 3>>()[2];
    entry.start = cursor.at();
    // In a file that was written as a stream, only a grid's contents tell where it ends.
    if (!has_offsets) {
      static_cast<void>(check_grid(entry));
      end = stream.tellg();
      stream.seekg(entry.start);
    }
    cursor.expect(end > entry.start, "a grid ends before it starts");
    cursor.skip(end - entry.start);
  }
}

std::vector<std::string> FileLayout::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.name);
  return all;
}

GridLayout FileLayout::check_grid(const Entry& entry) const {
  GridLayout grid;
  bool is_known = false;
  for (const ValueType type : {ValueType{1, false}, {1, true}, {3, false}, {3, true}}) {
    const bool is_half = entry.tree == tree_name(type) + "_HalfFloat";
    if (!is_half && entry.tree != tree_name(type)) continue;
    grid.type = type;
    grid.is_half = is_half;
    is_known = true;
  }
  if (!is_known) {
    throw Failure("the grid '" + entry.name + "' has the type " + entry.tree +
                  ", expected a grid of float, double, vec3s or vec3d");
  }
  Cursor cursor(stream_, size_, entry.start);
  grid.compression = cursor.next<std::uint32_t>();
  cursor.expect(grid.compression <= (uses_zip | omits_inactive | uses_blosc),
                "a grid has no known compression");
  grid.metadata = read_metadata(cursor);
  grid.transform_at = cursor.at();
  skip_transform(cursor, entry.name);
  grid.tree_at = cursor.at();
  if (entry.parent.empty()) TreeCheck(cursor, grid).run();
  return grid;
}

GridLayout FileLayout::grid(std::size_t index) const {
  const Entry& entry = entries_.at(index);
  GridLayout own = check_grid(entry);
  if (entry.parent.empty()) return own;
  const auto parent = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& other) {
    return other.name == entry.parent && other.parent.empty();
  });
  if (parent == entries_.end()) {
    throw Failure("it is damaged: the grid '" + entry.name + "' shares the voxels of '" +
                  entry.parent + "', which is missing");
  }
  GridLayout shared = check_grid(*parent);
  shared.metadata = std::move(own.metadata);
  shared.transform_at = own.transform_at;
  return shared;
}

}  // namespace lacuna::detail::vdb
