// ASPRS LAS and LAZ 1.0 to 1.5, point formats 0 to 10. Columns have laspy's names.

#include "io/points/las_extra_bytes.hpp"
#include "io/points/laz.hpp"
#include "io/points/readers.hpp"

namespace lacuna::detail::points {
namespace {

std::vector<Column> standard_columns(const LasHeader& header) {
  std::vector<Column> columns;
  const auto add = [&](const char* name, NumberType type, std::size_t offset) -> Column& {
    return columns.emplace_back(Column{name, type, {}, offset});
  };
  const auto add_bits = [&](const char* name, std::size_t offset, int first, int count) {
    add(name, {'u', 1}, offset).first_bit = first;
    columns.back().bits = count;
  };
  for (const char* const name : {"x", "y", "z"}) {
    const std::size_t axis = columns.size();
    add(name, {'i', 4}, 4 * axis).scale = header.scale[axis];
    columns.back().shift = header.shift[axis];
  }
  add("intensity", {'u', 2}, 12);
  const bool is_wide = header.format >= first_wide_format;
  const int return_bits = is_wide ? 4 : 3;
  add_bits("return_number", 14, 0, return_bits);
  add_bits("number_of_returns", 14, return_bits, return_bits);
  add_bits("classification", is_wide ? 16 : 15, 0, is_wide ? 8 : 5);
  add_bits("withheld", 15, is_wide ? 2 : 7, 1);
  if (is_wide) {
    add("scan_angle", {'i', 2}, 18);
  } else {
    add("scan_angle_rank", {'i', 1}, 16);
  }
  add("user_data", {'u', 1}, 17);
  add("point_source_id", {'u', 2}, is_wide ? 20 : 18);
  const LasFormat& format = las_formats[header.format];
  if (format.time != 0) add("gps_time", {'f', 8}, format.time);
  if (format.colour != 0) {
    add("red", {'u', 2}, format.colour);
    add("green", {'u', 2}, format.colour + 2);
    add("blue", {'u', 2}, format.colour + 4);
  }
  if (format.infrared != 0) add("nir", {'u', 2}, format.infrared);
  return columns;
}

}  // namespace

Table read_las(Source& source) {
  const LasHeader header = read_las_header(source);
  Table table;
  table.rows = header.points;
  table.columns = standard_columns(header);
  for (Column& column : extra_columns(source, header)) table.columns.push_back(std::move(column));
  source.check_columns(table.columns.size());
  for (Column& column : table.columns) column.stride = header.point_bytes;
  table.body = header.is_compressed ? open_laz(source, header)
                                    : source.records(header.first_point, header.point_bytes);
  return table;
}

}  // namespace lacuna::detail::points
