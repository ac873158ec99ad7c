// Files with a class id for each point of a scan.

#include "io/points/readers.hpp"
#include "io/points/text_file.hpp"
#include "io/points/text_layout.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

Table read_binary(Source& source, NumberType type, std::size_t stride) {
  Table table;
  table.rows = source.size() / stride;
  source.check_rows(table.rows);
  table.columns.push_back({"", type, {}, 0, stride});
  table.body = source.records(0, stride);
  return table;
}

/// SemanticKITTI keeps an instance in the upper half of each word.
Table read_words(Source& source) {
  if (source.size() % 4 != 0)
    source.refuse("has ", source.size(),
                  " bytes, expected a multiple of 4 (a uint32 for each point)");
  return read_binary(source, {'u', 2}, 4);
}

/// Nothing but the size says what the type is.
Table read_bare(Source& source, std::size_t points) {
  if (source.size() == points) return read_binary(source, {'u', 1}, 1);
  if (source.size() == 8 * points) return read_binary(source, {'i', 8}, 8);
  source.refuse("has ", source.size(), " bytes, but its scan has ", points,
                " points; expected a uint8 for each as in nuScenes, or an int64 as in "
                "mmdetection3d. Save labels of another type as .npy");
}

/// After any titles and a header, each line has a class id, alone or after the row's number.
Table read_lines(Source& source, std::size_t points) {
  const Text text(source);
  std::vector<double> values;
  std::size_t width = 0;
  double last_index = -1;
  Words fields;
  for (TextLines lines(text); lines.next();) {
    const std::string_view line = lines.line();
    const auto* const delimiter =
        std::find_first_of(delimiters.begin(), delimiters.end(), line.begin(), line.end());
    split_fields(line, delimiter == delimiters.end() ? ' ' : *delimiter, fields);
    if (filled(fields) == 0 || comment_in(line)) continue;
    const auto first = parse_number(fields.front());
    if (values.empty()) {
      // Below two names, an empty cell is a missing label, and no margin.
      width = first && width == 2 && fields.size() == 2 ? 2 : filled(fields);
      if (!first) continue;
    }
    const bool is_indexed = width == 2 && fields.size() >= 2 && first && *first > last_index;
    const auto label = parse_field(fields[is_indexed ? 1 : 0]);
    if (!label || filled(fields) > width || (width > 1 && !is_indexed)) {
      source.refuse("has ", excerpt(line), " on line ", lines.number(),
                    ", expected a class id, alone or after a row number that rises");
    }
    last_index = first.value_or(0);
    values.push_back(label->value);
  }
  // pandas calls a column 0 if it has no name.
  if (has_extension(source.path(), ".csv") && width == 1 && values.size() == points + 1 &&
      values.front() == 0)
    values.erase(values.begin());
  Table table;
  table.rows = values.size();
  table.add_doubles(std::move(values), {""});
  return table;
}

}  // namespace

Table read_label_table(Source& source, std::size_t points) {
  if (has_extension(source.path(), ".label")) return read_words(source);
  if (has_extension(source.path(), ".bin")) return read_bare(source, points);
  if (has_extension(source.path(), ".npy")) return read_npy(source);
  for (const char* const extension : {".txt", ".csv", ".tsv", ".labels", ".seg"}) {
    if (has_extension(source.path(), extension)) return read_lines(source, points);
  }
  source.refuse(
      "is not named like a label file, expected a .label, .bin, .npy, .txt, .csv, .tsv, .labels or "
      ".seg; for labels inside the scan, pass --label-column");
}

}  // namespace lacuna::detail::points
