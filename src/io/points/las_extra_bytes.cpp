#include "io/points/las_extra_bytes.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace lacuna::detail::points {
namespace {

constexpr std::size_t entry_bytes = 192;

/// Each program that adds bytes may add a record of its own, or repeat one that is there.
void append_entries(Source& source, const std::vector<LasRecord>& records, std::string& entries) {
  for (const LasRecord& record : records) {
    if (!starts_with(record.user, "LASF_Spec") || record.id != 4) continue;
    source.check_columns((entries.size() + std::min(record.bytes, source.size())) / entry_bytes);
    std::string own = source.read(record.data, record.bytes);
    own.resize(own.size() - own.size() % entry_bytes);
    if (own != entries) entries += own;
  }
}

/// The record widens the value to 8 bytes. Nothing if the column's type cannot hold it.
std::optional<std::uint64_t> no_data_as_stored(const char* wide, NumberType type) {
  if (type.bytes == 8) return load<std::uint64_t>(wide);
  if (type.kind == 'f') {
    const auto single =
        static_cast<float>(std::clamp<double>(load<double>(wide), -FLT_MAX, FLT_MAX));
    return load<std::uint32_t>(reinterpret_cast<const char*>(&single));
  }
  const std::int64_t upper = load<std::int64_t>(wide) >> 8 * type.bytes;
  return upper == 0 || upper == -1 ? std::optional(load<std::uint64_t>(wide)) : std::nullopt;
}

/// Value `i` of an entry, which has up to three.
Column column_of(const char* entry, std::size_t type, std::size_t i) {
  constexpr std::array<const char*, 10> codes = {"u1", "i1", "u2", "i2", "u4",
                                                 "i4", "u8", "i8", "f4", "f8"};
  Column column;
  column.type = type_coded(codes[type]).value_or(NumberType{});
  const auto options = load<std::uint8_t>(entry + 3);
  if ((options & 1) != 0) column.no_data = no_data_as_stored(entry + 40 + 8 * i, column.type);
  if ((options & 8) != 0) column.scale = load<double>(entry + 112 + 8 * i);
  if ((options & 16) != 0) column.shift = load<double>(entry + 136 + 8 * i);
  if (column.scale == 0 || !std::isfinite(column.scale + column.shift))
    column.fault = "has a scale of 0, or a scale or an offset that is not finite";
  return column;
}

}  // namespace

std::vector<Column> extra_columns(Source& source, const LasHeader& header) {
  std::size_t offset = las_formats[header.format].bytes;
  const std::size_t point_bytes = header.point_bytes;
  if (offset == point_bytes) return {};
  std::string entries;
  append_entries(source, header.records, entries);
  append_entries(source, header.extended_records, entries);
  std::vector<Column> columns;
  bool is_lost = false;  // after a value of unknown size
  for (std::size_t at = 0; at < entries.size(); at += entry_bytes) {
    const char* const entry = &entries[at];
    const std::size_t id = load<std::uint8_t>(entry + 2);
    const std::string name(entry + 4, std::find(entry + 4, entry + 36, '\0'));
    is_lost = is_lost || id > 30;
    if (is_lost) {
      columns.emplace_back(Column{name}).fault = "has, or follows, a type that LAS does not define";
      continue;
    }
    if (id == 0) offset += load<std::uint8_t>(entry + 3);  // that many bytes of no stated type
    const std::size_t count = (id + 9) / 10;
    for (std::size_t i = 0; i < count; ++i) {
      Column& column = columns.emplace_back(column_of(entry, (id - 1) % 10, i));
      column.name = count == 1 ? name : name + "_" + std::to_string(i);
      column.offset = offset;
      offset += column.type.bytes;
    }
  }
  for (Column& column : columns) {
    if (offset > point_bytes) column.fault = "is described with more extra bytes than a point has";
  }
  return columns;
}

}  // namespace lacuna::detail::points
