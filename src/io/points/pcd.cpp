// The Point Cloud Library's format. Its viewpoint is not applied, as that library does not.

#include <lacuna/config.hpp>

#include "io/points/readers.hpp"
#include "io/points/words.hpp"

#if defined(LACUNA_ENABLE_LZF)
extern "C" {
#include <lzf.h>
}
#endif

#include <cmath>
#include <map>

namespace lacuna::detail::points {
namespace {

struct Field {
  std::string name;
  NumberType type;
  std::size_t count;

  [[nodiscard]] bool is_padding() const { return name == "_"; }
  [[nodiscard]] bool is_colour() const {
    return (name == "rgb" || name == "rgba") && type.bytes == 4 && count == 1;
  }
  [[nodiscard]] std::string name_of(std::size_t i) const {
    return count == 1 ? name : name + "_" + std::to_string(i);
  }
};

struct Header {
  std::vector<Field> fields;
  std::size_t point_bytes = 0;
  std::uint64_t points = 0;
  std::string data;
  std::size_t bytes = 0;
  std::int64_t lines = 0;
};

/// The words after each keyword.
using Entries = std::map<std::string, Words>;

std::vector<Field> parse_fields(const Source& source, Entries& entries) {
  const Words& names = entries[entries.count("columns") != 0 ? "columns" : "fields"];
  if (names.empty()) source.refuse("has no FIELDS");
  const auto list = [&](const char* keyword, std::string_view usual) {
    const Words& given =
        entries.try_emplace(lower_case(keyword), names.size(), usual).first->second;
    if (given.size() != names.size())
      source.refuse("has ", names.size(), " FIELDS but ", given.size(), " values of ", keyword);
    return given;
  };
  const Words sizes = list("SIZE", "4");
  const Words kinds = list("TYPE", "F");
  const Words counts = list("COUNT", "1");
  std::vector<Field> fields;
  std::uint64_t columns = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const NumberType type{lower_case(kinds[i])[0], parse_count(sizes[i]).value_or(0)};
    const auto count = parse_count(counts[i]);
    if (kinds[i].size() != 1 || !type.is_valid() || !count) {
      source.refuse("gives the field ", excerpt(names[i]), " the TYPE ", excerpt(kinds[i]),
                    ", SIZE ", excerpt(sizes[i]), " and COUNT ", excerpt(counts[i]),
                    ", expected F, I or U, a size that it has, and a number");
    }
    source.check_columns(*count);
    source.check_columns(columns += *count);
    if (*count > 0) fields.push_back({std::string(names[i]), type, *count});
  }
  if (fields.empty()) source.refuse("has a COUNT of 0 for every field");
  return fields;
}

std::uint64_t parse_points(const Source& source, const Entries& entries) {
  const auto count = [&](const char* keyword) -> std::optional<std::uint64_t> {
    const auto found = entries.find(lower_case(keyword));
    if (found == entries.end()) return {};
    const auto value = found->second.size() == 1 ? parse_count(found->second[0]) : std::nullopt;
    if (!value) source.refuse("has a ", keyword, " that is not one whole number");
    source.check_rows(*value);
    return value;
  };
  const auto points = count("POINTS");
  const auto width = count("WIDTH");
  if (!points && !width) source.refuse("has neither POINTS nor WIDTH");
  const std::uint64_t cells = width ? *width * count("HEIGHT").value_or(1) : points.value_or(0);
  // Programs that never set the width leave it at 0.
  if (points && cells != 0 && cells != *points)
    source.refuse("has POINTS ", *points, ", but WIDTH times HEIGHT is ", cells);
  source.check_rows(cells);
  return points.value_or(cells);
}

Header read_header(Source& source) {
  const std::string text = source.read(0, most_header_bytes);
  Lines lines(text);
  Entries entries;
  for (Words words; entries.count("data") == 0;) {
    if (!lines.next_words(words)) {
      source.refuse(source.size() > text.size() ? "has no DATA line in its first MiB"
                                                : "is cut short inside its header, before DATA");
    }
    if (starts_with(words[0], "#")) continue;
    const std::string keyword = lower_case(words[0]);
    constexpr std::string_view known =
        " version fields columns size type count width height viewpoint points data ";
    if (known.find(" " + keyword + " ") == std::string_view::npos) {
      source.refuse("has ", excerpt(lines.line()), " on line ", lines.number(),
                    ", expected a line of a PCD header");
    }
    entries[keyword].assign(words.begin() + 1, words.end());
  }
  Header header;
  header.fields = parse_fields(source, entries);
  for (const Field& field : header.fields) header.point_bytes += field.count * field.type.bytes;
  header.points = parse_points(source, entries);
  header.data = entries["data"].empty() ? "" : lower_case(entries["data"][0]);
  header.bytes = lines.offset();
  header.lines = lines.number();
  return header;
}

/// A colour is four bytes, blue first, whatever type the header gives it.
void add_colours(Table& table, const Column& packed) {
  std::size_t byte = 3;
  for (const char* const name : {"red", "green", "blue"})
    table.columns.push_back({name, {'u', 1}, packed.bytes, packed.offset + --byte, packed.stride});
}

/// Text has a colour either as its integer, or as the float of the same bits.
std::uint32_t colour_bits(double value) {
  if (value >= 0 && value < 0x1p32 && value == std::floor(value))
    return static_cast<std::uint32_t>(value);
  const auto single = static_cast<float>(std::abs(value) < 0x1p128 - 0x1p103 ? value : 0);
  return load<std::uint32_t>(reinterpret_cast<const char*>(&single));
}

Table read_text_body(Source& source, const Header& header) {
  std::vector<std::string> names;
  std::vector<std::size_t> floats;
  std::optional<std::size_t> colour;
  std::vector<bool> is_padding;
  for (const Field& field : header.fields) {
    is_padding.insert(is_padding.end(), field.count, field.is_padding());
    if (field.is_colour()) colour = names.size();
    for (std::size_t i = 0; i < field.count && !field.is_padding(); ++i) {
      if (field.type.is_float32()) floats.push_back(names.size());
      names.push_back(field.name_of(i));
    }
  }
  source.check_room(header.bytes - 1, header.points, 2 * names.size());
  std::string body = source.read(header.bytes, source.size());
  accept_decimal_commas(body);
  std::vector<double> values;
  std::vector<std::uint32_t> colours;
  Table table;
  Lines lines(body, header.lines);
  std::size_t width = names.size();
  for (Words words; lines.next_words(words); ++table.rows) {
    // Some writers print the padding, and some leave it out.
    if (table.rows == 0 && words.size() == is_padding.size()) width = words.size();
    if (words.size() != width)
      source.refuse("has ", words.size(), " values on line ", lines.number(), ", expected ", width);
    for (std::size_t i = 0; i < width; ++i) {
      if (width > names.size() && is_padding[i]) continue;
      const auto value = parse_number(words[i]);
      if (!value)
        source.refuse("has ", excerpt(words[i]), " on line ", lines.number(),
                      ", expected a number");
      values.push_back(*value);
    }
    if (colour) colours.push_back(colour_bits(values[table.rows * names.size() + *colour]));
  }
  if (table.rows != header.points) {
    source.refuse(table.rows < header.points ? "is cut short: " : "is too long: ",
                  "its header promises ", header.points, " points, but it has ", table.rows);
  }
  for (const std::size_t column : floats) round_to_float32(values, column, names.size());
  table.add_doubles(std::move(values), names);
  if (colour) add_colours(table, {"", {}, keep(std::move(colours)), 0, sizeof(std::uint32_t)});
  return table;
}

std::shared_ptr<const Body> open_records(Source& source, const Header& header) {
  source.check_room(header.bytes, header.points, header.point_bytes);
  // The library pads its files with zeros.
  const std::size_t end = header.bytes + header.points * header.point_bytes;
  if (!source.ends_in(end, {"\r\n\0", 3})) {
    source.refuse("has ", source.size() - end, " bytes more than the ", header.points,
                  " points that its header describes");
  }
  return source.records(header.bytes, header.point_bytes);
}

/// Two sizes, and then one LZF stream.
std::string read_compressed(Source& source, const Header& header) {
  if (header.points == 0) return {};
  const std::string sizes = source.read(header.bytes, 8);
  if (sizes.size() < 8) source.refuse("is cut short after its header");
  const std::uint64_t packed = load<std::uint32_t>(sizes.data());
  const std::uint64_t whole = load<std::uint32_t>(sizes.data() + 4);
  source.check_room(header.bytes + 8, packed, 1, "compressed bytes");
  constexpr std::uint64_t best_ratio = 88;  // 3 bytes stand for at most 264
  if (whole != header.points * header.point_bytes || whole > packed * best_ratio) {
    source.refuse("says that ", packed, " compressed bytes hold ", whole, ", for ", header.points,
                  " points of ", header.point_bytes, " bytes, which cannot be");
  }
#if defined(LACUNA_ENABLE_LZF)
  const std::string stream = source.read(header.bytes + 8, packed);
  std::string body(whole, '\0');
  if (lzf_decompress(stream.data(), packed, body.data(), whole) != whole)
    source.refuse("has damaged compressed data");
  return body;
#else
  source.refuse("is compressed, and this build has LACUNA_ENABLE_LZF off");
#endif
}

}  // namespace

Table read_pcd(Source& source) {
  const Header header = read_header(source);
  if (header.data == "ascii") return read_text_body(source, header);
  // pypcd4 can write the second spelling.
  const bool is_compressed =
      header.data == "binary_compressed" || header.data == "binaryscompressed";
  if (!is_compressed && header.data != "binary")
    source.refuse("has DATA ", excerpt(header.data),
                  ", expected ascii, binary or binary_compressed");
  const Bytes bytes = is_compressed ? keep(read_compressed(source, header)) : nullptr;

  // Compressed data lies field after field, and plain data point after point.
  Table table;
  table.rows = header.points;
  if (!is_compressed) table.body = open_records(source, header);
  std::optional<Column> colour;
  std::size_t offset = 0;
  for (const Field& field : header.fields) {
    const std::size_t size = field.count * field.type.bytes;
    for (std::size_t i = 0; i < field.count && !field.is_padding(); ++i) {
      table.columns.push_back({field.name_of(i), field.type, bytes, offset + i * field.type.bytes,
                               is_compressed ? size : header.point_bytes});
    }
    if (field.is_colour()) colour = table.columns.back();
    offset += is_compressed ? size * header.points : size;
  }
  if (colour) add_colours(table, *colour);
  return table;
}

}  // namespace lacuna::detail::points
