// NumPy's .npy: a Python dictionary that describes one array, and then its bytes.

#include "io/points/readers.hpp"
#include "io/points/words.hpp"

namespace lacuna::detail::points {
namespace {

/// A string, a bare word, or the items between brackets. A dictionary's keys and values alternate.
struct Literal {
  std::string_view text;
  std::vector<Literal> items;
  bool is_sequence = false;
};

class LiteralParser {
 public:
  LiteralParser(const Source& source, std::string_view text) : source_(source), rest_(text) {}

  Literal parse(int depth = 0) {
    constexpr int most_nesting = 16;
    if (depth > most_nesting) source_.refuse("nests its header more than ", most_nesting, " deep");
    Literal literal;
    const char first = peek();
    if (const std::size_t bracket = std::string_view("([{").find(first); bracket != npos) {
      literal.is_sequence = true;
      rest_.remove_prefix(1);
      while (peek() != ")]}"[bracket]) literal.items.push_back(parse(depth + 1));
      rest_.remove_prefix(1);
      return literal;
    }
    const bool is_string = first == '\'' || first == '"';
    std::size_t end = is_string ? 1 : rest_.find_first_of(" ,:)]}");
    while (is_string && end < rest_.size() && rest_[end] != first)
      end += rest_[end] == '\\' ? 2 : 1;
    if (end == 0 || end >= rest_.size()) refuse();
    literal.text = is_string ? rest_.substr(1, end - 1) : rest_.substr(0, end);
    rest_.remove_prefix(is_string ? end + 1 : end);
    return literal;
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  [[noreturn]] void refuse() const {
    source_.refuse("has a header that is not a Python dictionary");
  }

  char peek() {
    const std::size_t next = rest_.find_first_not_of(" \n,:");
    if (next == npos) refuse();
    rest_.remove_prefix(next);
    return rest_.front();
  }

  const Source& source_;
  std::string_view rest_;
};

const Literal& entry(const Source& source, const Literal& header, std::string_view key) {
  for (std::size_t i = 0; i + 1 < header.items.size(); i += 2) {
    if (header.items[i].text == key) return header.items[i + 1];
  }
  source.refuse("has no '", key, "' in its header");
}

std::vector<std::uint64_t> parse_shape(const Source& source, const Literal& shape) {
  std::vector<std::uint64_t> extents;
  for (const Literal& item : shape.items) {
    const auto extent = parse_count(item.text.substr(0, item.text.find('L')));  // Python 2 wrote 3L
    if (!extent) source.refuse("has ", excerpt(item.text), " in a shape, expected a whole number");
    extents.push_back(*extent);
  }
  return extents;
}

/// The columns of one item of the array.
struct Item {
  std::vector<Column> columns;
  std::size_t bytes = 0;
};

/// Strings, times and padding are passed over.
void add_value(const Source& source, std::string_view code, const std::string& name, Item& item) {
  if (const auto type = type_coded(code)) {
    item.columns.push_back({name, *type, {}, item.bytes});
    item.bytes += type->bytes;
    return;
  }
  if (code == "|O") source.refuse("holds pickled Python objects; save an array of numbers");
  const auto size =
      code.size() > 2 ? parse_count(code.substr(2, code.find('[') - 2)) : std::nullopt;
  if (!size || *size > most_header_bytes) source.refuse("has the unknown type ", excerpt(code));
  item.bytes += *size * (code[1] == 'U' ? 4 : 1);
  if (code[1] == 'V') return;
  Column& column = item.columns.emplace_back(Column{name});
  column.is_text = true;
  column.fault = "has the type " + excerpt(code) + ", expected real numbers";
}

/// `type` is a code, or a list of (name, type) and (name, type, shape). `visited` bounds the work.
void add_values(const Source& source, const Literal& type, const std::string& name, Item& item,
                std::size_t& visited) {
  source.check_columns(visited++ / 4);
  if (!type.is_sequence) return add_value(source, type.text, name, item);
  for (const Literal& field : type.items) {
    if (field.items.size() < 2) source.refuse("has a field without a name and a type");
    const Literal& label =
        field.items[0].items.empty() ? field.items[0] : field.items[0].items.back();
    constexpr std::size_t most_name_bytes = 1024;
    if (name.size() + label.text.size() > most_name_bytes)
      source.refuse("has a field whose name is longer than ", most_name_bytes, " bytes");
    const std::string own = (name.empty() ? "" : name + "_") + std::string(label.text);
    std::uint64_t count = 1;
    for (const std::uint64_t extent :
         parse_shape(source, field.items.size() > 2 ? field.items[2] : Literal{})) {
      source.check_columns(extent);
      source.check_columns(count *= extent);
    }
    source.check_columns(visited++ / 4);
    for (std::uint64_t i = 0; i < count; ++i)
      add_values(source, field.items[1], count == 1 ? own : own + "_" + std::to_string(i), item,
                 visited);
  }
}

/// Items in Fortran's order, put in C's.
std::string in_c_order(const std::string& bytes, std::vector<std::uint64_t> extents,
                       std::size_t item_bytes) {
  extents.resize(3, 1);
  std::string result;
  result.reserve(bytes.size());
  for (std::uint64_t i = 0; i < extents[0] && !bytes.empty(); ++i) {
    for (std::uint64_t j = 0; j < extents[1]; ++j) {
      for (std::uint64_t k = 0; k < extents[2]; ++k)
        result.append(bytes, (i + extents[0] * (j + extents[1] * k)) * item_bytes, item_bytes);
    }
  }
  return result;
}

}  // namespace

Table read_npy(Source& source) {
  const std::string lead = source.read(0, 12);
  if (!starts_with(lead, "\x93NUMPY"))
    source.refuse("is not a .npy file: it does not start as one");
  if (lead.size() < 12) source.refuse("is cut short inside its header");
  const int version = load<std::uint8_t>(&lead[6]);
  if (version < 1 || version > 3) source.refuse("has version ", version, ", expected 1 to 3");
  const std::size_t start = version == 1 ? 10 : 12;
  const std::size_t length =
      version == 1 ? load<std::uint16_t>(&lead[8]) : load<std::uint32_t>(&lead[8]);
  if (length > most_header_bytes) source.refuse("has a header of more than 1 MiB");
  const std::string text = source.read(start, length);
  if (text.size() < length) source.refuse("is cut short inside its header");
  const Literal header = LiteralParser(source, text).parse();

  const Literal& type = entry(source, header, "descr");
  const std::string_view order = entry(source, header, "fortran_order").text;
  if (order != "True" && order != "False") source.refuse("has the fortran_order ", excerpt(order));
  const std::vector<std::uint64_t> extents = parse_shape(source, entry(source, header, "shape"));
  Item item;
  std::size_t visited = 0;
  add_values(source, type, "", item, visited);
  source.check_columns(item.columns.size());
  if (!type.is_sequence && (item.columns.empty() || item.columns[0].is_text))
    source.refuse("has the type ", excerpt(type.text), ", expected real numbers");

  // An array of records has a point in each item.
  std::vector<std::uint64_t> as_points = extents;
  const bool is_records = type.is_sequence && extents.size() == 2;
  if (is_records)
    as_points.insert(source.options().transpose ? as_points.begin() : as_points.end(), 1);
  if (type.is_sequence && extents.size() > 2) source.refuse("has records on more than two axes");
  const ArrayShape shape = shape_as_table(source, as_points);
  const std::size_t point_bytes = shape.columns * item.bytes;
  source.check_room(start + length, shape.rows, point_bytes);
  if (const std::uint64_t spare = source.size() - start - length - shape.rows * point_bytes)
    source.refuse("has ", spare, " bytes after its array; expected one array in a file");

  Table table;
  table.rows = shape.rows;
  Bytes bytes;
  if (order == "True" || shape.is_transposed) {
    std::string body = source.read(start + length, source.size());
    bytes = keep(order == "True" ? in_c_order(body, extents, item.bytes) : std::move(body));
  } else {
    table.body = source.records(start + length, point_bytes);
  }
  for (std::size_t i = 0; i < shape.columns; ++i) {
    for (Column column : item.columns) {
      column.bytes = bytes;
      column.offset += i * item.bytes * (shape.is_transposed ? shape.rows : 1);
      column.stride = shape.is_transposed ? item.bytes : point_bytes;
      table.columns.push_back(std::move(column));
    }
  }
  return table;
}

}  // namespace lacuna::detail::points
