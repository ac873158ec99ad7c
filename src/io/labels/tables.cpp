// PLY and CSV: the columns of the scan, and then its labels.

#include "io/labels/writers.hpp"
#include "io/points/text_fields.hpp"
#include "io/points/text_file.hpp"

#include <algorithm>
#include <charconv>
#include <set>

namespace lacuna::detail::labels {
namespace {

using points::Column;
using points::NumberType;
using points::Table;

/// The columns whose values can be written. It warns of the others.
std::vector<std::size_t> kept_columns(const LabelledFile& file, bool holds_text) {
  const Table& table = file.table;
  std::vector<std::size_t> kept;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (column.fault.empty() || (table.text && holds_text)) {
      kept.push_back(i);
    } else if (file.warn) {
      file.warn("column " + excerpt(column.name) + " of " + table.path + " " + column.fault +
                ", and is left out" + (table.text ? "; a .csv keeps it" : ""));
    }
  }
  return kept;
}

/// Gives out each name once.
class Names {
 public:
  /// Readers find the new columns under these names, so the scan's own must give way.
  explicit Names(const std::vector<std::string>& reserved)
      : taken_(reserved.begin(), reserved.end()) {}

  std::string free(const std::string& wanted) {
    std::string name = wanted;
    for (int copy = 1; !taken_.insert(name).second; ++copy)
      name = "input_" + wanted + (copy == 1 ? "" : "_" + std::to_string(copy));
    return name;
  }

 private:
  std::set<std::string> taken_;
};

bool is_scaled(const Column& column) { return column.scale != 1 || column.shift != 0; }

/// The column's own type, if PLY has it.
NumberType ply_type_of(const Column& column) {
  if (is_scaled(column) || column.no_data || column.type.bytes == 8) return {'f', 8};
  return {column.type.kind, column.type.kind == 'f' ? 4 : column.type.bytes};
}

std::string ply_name_of(NumberType type) {
  if (type.kind == 'f') return type.bytes == 4 ? "float" : "double";
  const char* const name = type.bytes == 1 ? "char" : type.bytes == 2 ? "short" : "int";
  return std::string(type.kind == 'u' ? "u" : "") + name;
}

void append_as(std::string& bytes, NumberType type, double value) {
  if (type.kind != 'f') {
    const auto whole = static_cast<std::int64_t>(value);
    bytes.append(reinterpret_cast<const char*>(&whole), type.bytes);
  } else if (type.bytes == 4) {
    append(bytes, static_cast<float>(value));
  } else {
    append(bytes, value);
  }
}

/// A spreadsheet would run a cell that starts like a formula, so that one gets an apostrophe.
void append_text(std::string& line, std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  if (text.empty()) return;
  const bool needs_quotes = is_formula || text.find_first_of(",;\"#% \t\r\n") != std::string::npos;
  if (needs_quotes) line += '"';
  if (is_formula) line += '\'';
  for (const char c : as_utf8(text)) line.append(c == '"' ? 2 : 1, c);
  if (needs_quotes) line += '"';
}

/// As few digits as give the value back. One that is missing is an empty cell.
void append_number(std::string& line, const Column& column, double value) {
  if (std::isnan(value)) return;
  std::array<char, 32> digits;
  char* const first = digits.data();
  char* const last = first + digits.size();
  char* end = nullptr;
  if (is_scaled(column)) {  // whose last digits are only the rounding of the product
    end = std::to_chars(first, last, value, std::chars_format::general, 15).ptr;
  } else if (value == std::floor(value) && std::abs(value) < 0x1p63) {
    end = std::to_chars(first, last, static_cast<std::int64_t>(value)).ptr;
  } else if (column.type.kind == 'f' && column.type.bytes <= 4) {
    end = std::to_chars(first, last, static_cast<float>(value)).ptr;
  } else {
    end = std::to_chars(first, last, value).ptr;
  }
  line.append(first, end);
}

bool is_plain_number(std::string_view field) {
  return field.find_first_not_of("0123456789+-.eE") == std::string_view::npos &&
         points::parse_number(field);
}

/// A number keeps its spelling, such as leading zeros, if that means the same between commas.
void append_field(std::string& line, const Column& column, std::string_view source,
                  std::string_view field, double value) {
  const bool is_plain = is_plain_number(field);
  if (is_plain && (column.is_text || points::parse_number(field) == value)) {
    line += field;
  } else if (!column.is_text && (!std::isnan(value) || column.fault.empty())) {
    append_number(line, column, value);
  } else {
    const std::string_view before = points::trimmed(source.substr(0, field.data() - source.data()));
    std::string text(field);
    for (std::size_t at = 0; !before.empty() && before.back() == '"' &&
                             (at = text.find("\"\"", at)) != std::string::npos;)
      text.erase(++at, 1);
    append_text(line, text);
  }
}

}  // namespace

void write_ply(PendingFile& out, const LabelledFile& file) {
  const Table& table = file.table;
  Names names({"x", "y", "z", "label"});
  std::string header = "ply\nformat binary_little_endian 1.0\nelement vertex " +
                       std::to_string(table.rows) +
                       "\nproperty double x\nproperty double y\nproperty double z\n";
  std::vector<std::pair<std::size_t, NumberType>> others;
  bool adds_colours = true;
  for (const std::size_t i : kept_columns(file, false)) {
    if (std::count(table.axes.begin(), table.axes.end(), i) > 0) continue;
    std::string name = printable(table.columns[i].name);
    std::replace(name.begin(), name.end(), ' ', '_');
    adds_colours = adds_colours && name != "red" && name != "green" && name != "blue";
    others.emplace_back(i, ply_type_of(table.columns[i]));
    header += "property " + ply_name_of(others.back().second) + " " + names.free(name) + "\n";
  }
  if (adds_colours) header += "property uchar red\nproperty uchar green\nproperty uchar blue\n";
  out.append(header + "property int label\nend_header\n");
  write_blocks(out, file, [&](std::size_t first, std::size_t count) {
    const Table rows = rows_of(table, first, count);
    const ClassIds ids = file.labels(first, count);
    std::string bytes;
    for (std::size_t row = 0; row < count; ++row) {
      append(bytes, rows.position(row));
      for (const auto& [i, type] : others) append_as(bytes, type, rows.columns[i][row]);
      if (adds_colours) append(bytes, colour_of(ids[row]));
      append(bytes, ids[row]);
    }
    return bytes;
  });
}

void write_csv(PendingFile& out, const LabelledFile& file) {
  const Table& table = file.table;
  const std::vector<std::size_t> kept = kept_columns(file, true);
  const bool has_names = std::any_of(file.classes.begin(), file.classes.end(),
                                     [](const auto& entry) { return !entry.second.empty(); });
  Names names({"label", "label_name"});
  std::string header;
  for (const std::size_t i : kept) {
    append_text(header, names.free(table.columns[i].name));
    header += ',';
  }
  out.append(header + (has_names ? "label,label_name\n" : "label\n"));
  write_blocks(out, file, [&](std::size_t first, std::size_t count) {
    const Table rows = rows_of(table, first, count);
    const ClassIds ids = file.labels(first, count);
    std::string text;
    std::size_t row = 0;
    const auto add_row = [&](std::string_view line, const points::Words& fields) {
      for (const std::size_t i : kept) {
        if (fields.empty())
          append_number(text, rows.columns[i], rows.columns[i][row]);
        else
          append_field(text, rows.columns[i], line, fields[i], rows.columns[i][row]);
        text += ',';
      }
      text += std::to_string(ids[row]);
      if (has_names) text += ',';
      if (const auto named = file.classes.find(ids[row++]); named != file.classes.end())
        append_text(text, named->second);
      text += '\n';
    };
    if (table.text) table.text->visit(first, count, add_row);
    while (row < count) add_row({}, {});
    return text;
  });
}

}  // namespace lacuna::detail::labels
