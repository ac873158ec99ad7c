// The points are the element "vertex". Other elements are walked too, to notice a damaged file.

#include "io/points/readers.hpp"
#include "io/points/words.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::detail::points {
namespace {

struct Property {
  std::string name;
  NumberType type;
  std::optional<NumberType> length;  ///< of a list
};

struct Element {
  std::string name;
  std::uint64_t count = 0;
  std::vector<Property> properties = {};

  [[nodiscard]] bool has_lists() const {
    return std::any_of(properties.begin(), properties.end(),
                       [](const Property& property) { return property.length.has_value(); });
  }
  /// With every list empty.
  [[nodiscard]] std::uint64_t least_bytes() const {
    std::uint64_t bytes = 0;
    for (const Property& property : properties)
      bytes += property.length.value_or(property.type).bytes;
    return bytes;
  }
};

struct Header {
  bool is_text = false;
  std::vector<Element> elements;
  std::size_t vertices = 0;  ///< which element
  std::size_t bytes = 0;
  std::int64_t lines = 0;
};

std::optional<Property> parse_property(const Words& words, bool is_big_endian) {
  const bool is_list = words.size() >= 5 && words[1] == "list";
  const std::size_t name = is_list ? 4 : 2;
  if (words.size() <= name) return {};
  auto type = type_named(words[name - 1]);
  auto length = is_list ? type_named(words[2]) : std::nullopt;
  if (!type || (is_list && (!length || length->kind == 'f'))) return {};
  type->is_big_endian = is_big_endian;
  if (length) length->is_big_endian = is_big_endian;
  // Some programs write names with spaces in them.
  return Property{{words[name].data(), words.back().data() + words.back().size()}, *type, length};
}

Header read_header(Source& source) {
  const std::string text = source.read(0, most_header_bytes);
  Lines lines(text);
  Words words;
  if (!lines.next_words(words) || words[0] != "ply")
    source.refuse("is not a PLY file: expected it to start with 'ply'");
  if (text.find("end_header") == std::string::npos) {
    source.refuse(source.size() > text.size() ? "has no end_header in its first MiB"
                                              : "is cut short inside its header");
  }
  Header header;
  std::string_view format;
  const auto require = [&](bool holds, const char* expected) {
    if (!holds)
      source.refuse("has ", excerpt(lines.line()), " on line ", lines.number(), ", expected ",
                    expected);
  };
  while (lines.next_words(words) && words[0] != "end_header") {
    if (words[0] == "format") {
      require(format.empty() && words.size() >= 2, "one format");
      format = words[1];
      require(
          format == "ascii" || format == "binary_little_endian" || format == "binary_big_endian",
          "ascii, binary_little_endian or binary_big_endian");
    } else if (words[0] == "element") {
      const auto count = words.size() == 3 ? parse_count(words[2]) : std::nullopt;
      require(!format.empty(), "the format first");
      require(count.has_value(), "an element's name and count");
      header.elements.push_back({lower_case(words[1]), count.value_or(0)});
    } else if (words[0] == "property") {
      const auto property = parse_property(words, format == "binary_big_endian");
      require(property && !header.elements.empty(), "a known type and a name, after an element");
      if (property) header.elements.back().properties.push_back(*property);
      source.check_columns(header.elements.back().properties.size());
    } else {
      require(starts_with(words[0], "comment") || words[0] == "obj_info" || words[0] == "Created",
              "format, element, property, comment or end_header");
    }
  }
  require(!words.empty(), "end_header after it");
  const auto is_vertex = [](const Element& element) {
    return element.name == "vertex" || element.name == "vertices" || element.name == "point";
  };
  const auto& elements = header.elements;
  if (std::count_if(elements.begin(), elements.end(), is_vertex) != 1)
    source.refuse("does not have one element named 'vertex'");
  header.vertices = std::find_if(elements.begin(), elements.end(), is_vertex) - elements.begin();
  header.is_text = format == "ascii";
  header.bytes = lines.offset();
  header.lines = lines.number();
  return header;
}

void check_promises(const Source& source, const Header& header) {
  // A value in text takes a digit and a separator, but the last needs no separator.
  std::uint64_t offset = header.bytes - (header.is_text ? 1 : 0);
  for (const Element& element : header.elements) {
    const std::uint64_t each =
        header.is_text ? 2 * element.properties.size() : element.least_bytes();
    source.check_room(offset, element.count, each, "of " + excerpt(element.name));
    offset += element.count * each;
  }
  source.check_rows(header.elements[header.vertices].count);
}

/// Reads the values that are not in lists, if given somewhere to put them.
void read_text_element(const Source& source, const Element& element, Lines& lines,
                       std::vector<double>* values) {
  Words words;
  for (std::uint64_t row = 0; row < element.count; ++row) {
    if (!lines.next_words(words)) {
      source.refuse("is cut short: its header promises ", element.count, " of ",
                    excerpt(element.name), ", but it has ", row);
    }
    std::size_t word = 0;
    for (const Property& property : element.properties) {
      const std::string_view text = word < words.size() ? words[word] : "0";
      const auto value = parse_number(text);
      const auto length = property.length ? parse_count(text) : 0;
      if (!value || !length)
        source.refuse("has ", excerpt(text), " on line ", lines.number(), ", expected a number");
      word += 1 + std::min<std::uint64_t>(*length, words.size());
      if (values != nullptr && !property.length) values->push_back(*value);
    }
    if (word != words.size()) {
      source.refuse("has ", words.size(), " values on line ", lines.number(), ", too ",
                    word < words.size() ? "many" : "few", " for a ", excerpt(element.name));
    }
  }
}

/// The same. Returns where the element ends.
std::size_t read_binary_element(const Source& source, const Element& element, std::string_view body,
                                std::size_t at, std::vector<double>* values) {
  const auto advance = [&](double count, std::size_t bytes) {
    if (count < 0) source.refuse("has a list of negative length in ", excerpt(element.name));
    if (count * static_cast<double>(bytes) > static_cast<double>(body.size() - at))
      source.refuse("is cut short inside ", excerpt(element.name));
    return body.data() + std::exchange(at, at + static_cast<std::size_t>(count) * bytes);
  };
  if (!element.has_lists()) {
    advance(static_cast<double>(element.count), element.least_bytes());
    return at;
  }
  for (std::uint64_t row = 0; row < element.count; ++row) {
    for (const Property& property : element.properties) {
      const NumberType first = property.length.value_or(property.type);
      const double value = first.decode(advance(1, first.bytes));
      if (property.length) advance(value, property.type.bytes);
      if (values != nullptr && !property.length) values->push_back(value);
    }
  }
  return at;
}

constexpr std::string_view padding{" \t\r\n\0", 5};

[[noreturn]] void refuse_spare_bytes(const Source& source, std::uint64_t count) {
  source.refuse("has ", count,
                " bytes more than its header describes; a count or a property is wrong");
}

Table table_of_records(const Element& vertices, const Bytes& bytes, std::size_t offset) {
  Table table;
  table.rows = vertices.count;
  for (const Property& property : vertices.properties) {
    table.columns.push_back({property.name, property.type, bytes, offset, vertices.least_bytes()});
    offset += property.type.bytes;
  }
  return table;
}

/// Without lists, the header alone says where everything lies.
Table open_records(Source& source, const Header& header) {
  const Element& vertices = header.elements[header.vertices];
  Table table = table_of_records(vertices, nullptr, 0);
  std::uint64_t end = header.bytes;
  for (const Element& element : header.elements) {
    if (&element == &vertices) table.body = source.records(end, vertices.least_bytes());
    end += element.count * element.least_bytes();
  }
  if (!source.ends_in(end, padding)) refuse_spare_bytes(source, source.size() - end);
  return table;
}

}  // namespace

Table read_ply(Source& source) {
  const Header header = read_header(source);
  check_promises(source, header);
  const Element& vertices = header.elements[header.vertices];
  const auto varies = [](const Element& element) {
    return element.count > 0 && element.has_lists();
  };
  if (!header.is_text && !vertices.has_lists() &&
      std::none_of(header.elements.begin(), header.elements.end(), varies))
    return open_records(source, header);
  std::string body = source.read(header.bytes, source.size());
  if (header.is_text) accept_decimal_commas(body);
  std::vector<double> values;
  Lines lines(body, header.lines);
  std::size_t end = 0;
  std::size_t first_vertex = 0;
  for (const Element& element : header.elements) {
    if (element.properties.empty()) continue;
    if (&element == &vertices) first_vertex = end;
    std::vector<double>* const kept = &element == &vertices ? &values : nullptr;
    if (header.is_text) read_text_element(source, element, lines, kept);
    end = header.is_text ? lines.offset() : read_binary_element(source, element, body, end, kept);
  }
  if (body.find_first_not_of(padding, end) != std::string::npos)
    refuse_spare_bytes(source, body.size() - end);
  if (!header.is_text && !vertices.has_lists())
    return table_of_records(vertices, keep(std::move(body)), first_vertex);

  Table table;
  table.rows = vertices.count;
  std::vector<std::string> names;
  std::vector<std::size_t> floats;
  for (const Property& property : vertices.properties) {
    if (property.length) continue;
    if (property.type.is_float32()) floats.push_back(names.size());
    names.push_back(property.name);
  }
  for (const std::size_t column : floats) round_to_float32(values, column, names.size());
  table.add_doubles(std::move(values), names);
  return table;
}

}  // namespace lacuna::detail::points
