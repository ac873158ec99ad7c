#pragma once

#include <lacuna/io/point_file.hpp>

#include <cstring>
#include <string_view>

/// What every reader of points gives: columns that describe the file's own bytes, and are decoded
/// only when asked for.
namespace lacuna::detail::points {

constexpr const char* operation = "read_points";
constexpr std::uint64_t most_rows = 1 << 30;
constexpr std::size_t most_columns = 4096;
constexpr std::size_t most_header_bytes = 1 << 20;

struct NumberType {
  char kind = 'f';  ///< 'f', 'i' or 'u', as in NumPy
  std::size_t bytes = 8;
  bool is_big_endian = false;

  /// Whether decode() knows it.
  [[nodiscard]] bool is_valid() const;
  [[nodiscard]] bool is_float32() const { return kind == 'f' && bytes == 4; }
  [[nodiscard]] double decode(const char* at) const;
  /// As in "float32".
  [[nodiscard]] std::string name() const;
};

/// From a name of NumPy's or of PLY's, such as "float32" or "uchar".
std::optional<NumberType> type_named(std::string_view name);
/// From a code of NumPy's, such as ">f4".
std::optional<NumberType> type_coded(std::string_view code);

/// A little-endian value that need not be aligned.
template <class Value>
Value load(const char* at) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  Value value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

using Bytes = std::shared_ptr<const char>;

/// Takes over a string or a vector.
template <class Container>
Bytes keep(Container values) {
  const auto owner = std::make_shared<Container>(std::move(values));
  return {owner, reinterpret_cast<const char*>(owner->data())};
}

struct Column {
  std::string name;  ///< empty until settle_columns(), if the file gives none
  NumberType type = {};
  Bytes bytes = {};
  std::size_t offset = 0;
  std::size_t stride = 0;
  double scale = 1;
  double shift = 0;
  int first_bit = 0;
  int bits = 0;            ///< if it is only part of a byte
  std::string fault = {};  ///< why it cannot be used, as in "has 'n' on line 3"
  bool is_text = false;    ///< it is meant to hold words, and has a fault that says so
  std::optional<std::uint64_t> no_data = {};  ///< its first bytes, if stored, stand for NaN

  [[nodiscard]] double operator[](std::size_t row) const;
};

/// The part of a file that has the points, which is read on demand. Any thread may call it.
class Body {
 public:
  virtual ~Body() = default;
  /// One record for each row, to which the offsets and the stride of the columns refer.
  [[nodiscard]] virtual Bytes read(std::size_t first, std::size_t count) const = 0;
};

class TextBody;

struct Table {
  std::string path;
  std::string format;
  std::size_t rows = 0;
  std::vector<Column> columns;
  std::array<std::size_t, 3> axes = {};  ///< the columns of x, y and z
  std::size_t bare_rows = 0;   ///< lines of only delimiters between the rows of a text file
  bool has_own_names = false;  ///< the file names a column, and not just its reader
  std::size_t first_row = 0;   ///< in the file
  /// If there is one, the columns have no bytes, and only rows_of() gives values.
  std::shared_ptr<const Body> body;
  std::shared_ptr<const TextBody> text;  ///< the words of a text file, from open_table()

  [[nodiscard]] std::array<double, 3> position(std::size_t row) const {
    return {columns[axes[0]][row], columns[axes[1]][row], columns[axes[2]][row]};
  }
  /// Appends a column for each name, over values that lie row by row.
  void add_doubles(std::vector<double> values, const std::vector<std::string>& names);
};

/// Some rows, with their values in memory. Fewer if the table ends first.
Table rows_of(const Table& table, std::size_t first, std::size_t count);

PointBounds bounds_of(const Table& table);

/// Rounds a column of text to the float32 that its header declares, so that it equals the binary
/// form. One whose values are so large that this would cost real digits stays as it is.
void round_to_float32(std::vector<double>& values, std::size_t column, std::size_t columns);

}  // namespace lacuna::detail::points
