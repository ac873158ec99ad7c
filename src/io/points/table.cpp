#include "io/points/table.hpp"

#include <lacuna/core/scalar.hpp>

#include <algorithm>
#include <cmath>

namespace lacuna::detail::points {

bool NumberType::is_valid() const {
  const bool is_integer = kind == 'i' || kind == 'u';
  if (bytes == 1) return is_integer;
  return (is_integer || kind == 'f') && (bytes == 2 || bytes == 4 || bytes == 8);
}

double NumberType::decode(const char* at) const {
  std::uint64_t word = bytes == 4   ? load<std::uint32_t>(at)
                       : bytes == 8 ? load<std::uint64_t>(at)
                       : bytes == 2 ? load<std::uint16_t>(at)
                                    : load<std::uint8_t>(at);
  const std::size_t spare_bits = 64 - 8 * bytes;
  if (is_big_endian) word = __builtin_bswap64(word) >> spare_bits;
  if (kind == 'u') return static_cast<double>(word);
  if (kind == 'i')
    return static_cast<double>(static_cast<std::int64_t>(word << spare_bits) >> spare_bits);
  const char* const native = reinterpret_cast<const char*>(&word);
  if (bytes == 8) return load<double>(native);
  return bytes == 4 ? load<float>(native) : static_cast<float>(load<half>(native));
}

std::string NumberType::name() const {
  return (kind == 'f' ? "float" : kind == 'i' ? "int" : "uint") + std::to_string(8 * bytes);
}

std::optional<NumberType> type_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, NumberType>, 11> types = {{
      {"char", {'i', 1}},
      {"uchar", {'u', 1}},
      {"short", {'i', 2}},
      {"ushort", {'u', 2}},
      {"int", {'i', 4}},
      {"uint", {'u', 4}},
      {"long", {'i', 8}},
      {"ulong", {'u', 8}},
      {"half", {'f', 2}},
      {"float", {'f', 4}},
      {"double", {'f', 8}},
  }};
  for (const auto& [in_c, type] : types) {
    if (name == in_c || name == type.name()) return type;
  }
  return {};
}

std::optional<NumberType> type_coded(std::string_view code) {
  const bool is_big_endian = !code.empty() && code.front() == '>';
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.size() != 2) return {};
  const NumberType type{code == "b1" ? 'u' : code[0], static_cast<std::size_t>(code[1] - '0'),
                        is_big_endian};
  return type.is_valid() ? std::optional(type) : std::nullopt;
}

double Column::operator[](std::size_t row) const {
  const char* const at = bytes.get() + offset + row * stride;
  if (bits > 0) return load<std::uint8_t>(at) >> first_bit & ((1 << bits) - 1);
  if (no_data && std::memcmp(at, &*no_data, type.bytes) == 0) return NAN;
  return scale == 1 && shift == 0 ? type.decode(at) : type.decode(at) * scale + shift;
}

void Table::add_doubles(std::vector<double> values, const std::vector<std::string>& names) {
  const Bytes bytes = keep(std::move(values));
  for (std::size_t i = 0; i < names.size(); ++i)
    columns.push_back({names[i], {}, bytes, i * sizeof(double), names.size() * sizeof(double)});
}

Table rows_of(const Table& table, std::size_t first, std::size_t count) {
  Table part = table;
  part.rows = std::min(count, table.rows - first);
  part.first_row += first;
  part.body = nullptr;
  const Bytes bytes = table.body ? table.body->read(first, part.rows) : nullptr;
  for (Column& column : part.columns) {
    if (table.body)
      column.bytes = bytes;
    else
      column.offset += first * column.stride;
  }
  return part;
}

PointBounds bounds_of(const Table& table) {
  PointBounds bounds{0, {NAN, NAN, NAN}, {NAN, NAN, NAN}};
  for (std::size_t row = 0; row < table.rows; ++row) {
    const auto point = table.position(row);
    if (!std::isfinite(point[0]) || !std::isfinite(point[1]) || !std::isfinite(point[2])) continue;
    if (bounds.points++ == 0) bounds.min = bounds.max = point;
    for (int axis = 0; axis < 3; ++axis) {
      bounds.min[axis] = std::min(bounds.min[axis], point[axis]);
      bounds.max[axis] = std::max(bounds.max[axis], point[axis]);
    }
  }
  return bounds;
}

void round_to_float32(std::vector<double>& values, std::size_t column, std::size_t columns) {
  constexpr double coarser_than_a_thousandth = 16384;
  for (std::size_t i = column; i < values.size(); i += columns) {
    if (std::isfinite(values[i]) && std::abs(values[i]) >= coarser_than_a_thousandth) return;
  }
  for (std::size_t i = column; i < values.size(); i += columns)
    values[i] = static_cast<float>(values[i]);
}

}  // namespace lacuna::detail::points
