// Tells the formats apart, and holds the public handles.

#include <lacuna/config.hpp>
#include <lacuna/io/point_reader.hpp>

#include "io/points/columns.hpp"
#include "io/points/readers.hpp"
#include "io/tensor_file.hpp"

#include <algorithm>
#include <filesystem>

namespace lacuna {
namespace detail::points {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  std::vector<std::string_view> starts;
  std::vector<std::string_view> extensions;
  std::string_view refusal = {};
};

const std::vector<Format>& formats() {
  static const std::vector<Format> all = {
      {"ply", {"ply\n", "ply\r"}, {".ply"}},
      {"pcd", {"# .PCD"}, {".pcd"}},
      {"las", {"LASF"}, {".las", ".laz"}},
      {"npy", {"\x93NUMPY"}, {".npy"}},
      {"hdf5", {"\x89HDF\r\n"}, {".h5", ".hdf5", ".hdf", ".he5"}},
      {"tensor", {"\x01\x11\xff\x33"}, {".tensor"}},
      {"text", {}, {".xyz", ".txt", ".csv", ".pts", ".tsv", ".asc", ".xyzi", ".xyzn", ".xyzrgb"}},
      {"raw", {}, {".bin"}},
      {"e57", {"ASTM-E57"}, {".e57"}, "is E57; convert it with `pdal translate in.e57 out.las`"},
      {"zip",
       {"PK\x03\x04"},
       {".npz", ".zip", ".xlsx"},
       "is a zip archive, as .npz and .xlsx files are; unpack it, or save the points as .npy or "
       ".csv"},
      {"gzip", {"\x1f\x8b\x08\x00"sv, "\x1f\x8b\x08\x08"}, {".gz"}, "is compressed; gunzip it"},
  };
  return all;
}

const Format* format_of(Source& source) {
  const std::string start = source.read(0, 8);
  for (const Format& format : formats()) {
    for (const std::string_view magic : format.starts) {
      if (starts_with(start, magic)) return &format;
    }
  }
  for (const Format& format : formats()) {
    for (const std::string_view extension : format.extensions) {
      if (has_extension(source.path(), extension)) return &format;
    }
  }
  // Under any other name, an option says what it is.
  const PointFileOptions& options = source.options();
  const std::string_view implied = options.delimiter                                ? "text"
                                   : options.columns != 0 || !options.dtype.empty() ? "raw"
                                                                                    : "";
  for (const Format& format : formats()) {
    if (format.name == implied) return &format;
  }
  return nullptr;
}

void check_options(const PointFileOptions& options) {
  const std::size_t axes = options.position_columns.size();
  if (axes != 0 && axes != 3) fail(operation, "got ", axes, " position columns, expected 3");
  if (options.columns != 0 &&
      (options.columns < 3 || static_cast<std::size_t>(options.columns) > most_columns))
    fail(operation, "got ", options.columns, " columns, expected 3 to ", most_columns);
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    fail(operation, "got the decimal mark ", excerpt({&*options.decimal, 1}), ", expected . or ,");
  if (options.delimiter && ",;|:\t "sv.find(*options.delimiter) == std::string_view::npos) {
    fail(operation, "got the delimiter ", excerpt({&*options.delimiter, 1}),
         ", expected a comma, semicolon, colon, bar, tab or space");
  }
  if (options.skip_rows.value_or(0) < 0)
    fail(operation, "got ", *options.skip_rows, " rows to skip, expected 0 or more");
  if (options.skip_footer.value_or(0) < 0)
    fail(operation, "got ", *options.skip_footer, " last rows to skip, expected 0 or more");
}

/// Features start with x, y and z. Indices are batch, z, y, x, unless their name says otherwise.
Table read_tensor(Source& source) {
  TensorFile tensor = read_tensor_file(source.path());
  if (tensor.shape.size() != 2)
    source.refuse("is ", describe(tensor), ", expected [points, values]");
  Table table;
  table.rows = tensor.shape[0];
  const std::size_t count = tensor.shape[1];
  source.check_rows(table.rows);
  source.check_columns(count);
  const NumberType type = *type_named(to_string(tensor.type));
  std::vector<std::string> names(count);
  if (type.kind != 'f' && count == 4) {
    const std::string name = lower_case(std::filesystem::path(source.path()).filename().string());
    names = {"batch", "z", "y", "x"};
    if (name.find("xyz") != std::string::npos) std::swap(names[1], names[3]);
  }
  const Bytes bytes = keep(std::move(tensor.bytes));
  for (std::size_t i = 0; i < count; ++i)
    table.columns.push_back({names[i], type, bytes, i * type.bytes, count * type.bytes});
  return table;
}

Table read_as(std::string_view format, Source& source, std::int32_t usual_columns) {
  if (format == "raw") return read_raw(source, usual_columns);
  if (format == "ply") return read_ply(source);
  if (format == "pcd") return read_pcd(source);
  if (format == "las") return read_las(source);
  if (format == "npy") return read_npy(source);
  if (format == "text") return read_text(source);
  if (format == "tensor") return read_tensor(source);
#if defined(LACUNA_ENABLE_HDF5)
  return read_hdf5(source);
#else
  source.refuse("is HDF5, and this build has LACUNA_ENABLE_HDF5 off");
#endif
}

Table table_in(Source& source, std::int32_t usual_columns) {
  const Format* const format = format_of(source);
  if (format == nullptr) {
    source.refuse(
        "is in no known format of points, expected .bin, .ply, .pcd, .las, .laz, .npy, .h5, .xyz, "
        ".txt, .csv or .pts. Under another name, --columns reads raw values and --delimiter text");
  }
  if (!format->refusal.empty()) source.refuse(format->refusal);
  Table table = read_as(format->name, source, usual_columns);
  table.path = source.path();
  table.format = format->name;
  const auto is_named = [](const Column& column) { return !column.name.empty(); };
  table.has_own_names =
      table.format != "raw" && std::any_of(table.columns.begin(), table.columns.end(), is_named);
  settle_columns(table, source.options().position_columns);
  return table;
}

}  // namespace

bool is_point_file(const std::string& path, const PointFileOptions& options) {
  Source source(path, options);
  return format_of(source) != nullptr;
}

Table read_table(const std::string& path, const PointFileOptions& options,
                 std::int32_t usual_columns) {
  check_options(options);
  Source source(path, options);
  const Table table = table_in(source, usual_columns);
  return rows_of(table, 0, table.rows);
}

Table open_table(const std::string& path, const PointFileOptions& options,
                 std::int32_t usual_columns) {
  check_options(options);
  Source source(path, options);
  source.expect_blocks();
  return table_in(source, usual_columns);
}

}  // namespace detail::points

PointFile read_points(const std::string& path, const PointFileOptions& options) {
  using namespace detail::points;
  return PointFile(std::make_shared<Table>(read_table(path, options)));
}

const std::string& PointFile::format() const { return table_->format; }

std::int64_t PointFile::rows() const { return static_cast<std::int64_t>(table_->rows); }

PointBounds PointFile::bounds() const { return bounds_of(*table_); }

std::vector<double> PointFile::positions() const {
  std::vector<double> values(3 * table_->rows);
  for (std::size_t row = 0; row < table_->rows; ++row)
    std::copy_n(table_->position(row).begin(), 3, &values[3 * row]);
  return values;
}

std::vector<std::string> PointFile::column_names() const { return names_of(*table_); }

bool PointFile::has_column(const std::string& name) const {
  return !detail::points::matching_columns(names_of(*table_), name).empty();
}

std::vector<double> PointFile::column(const std::string& name) const {
  const detail::points::Column& column = table_->columns[find_column(*table_, name)];
  std::vector<double> values(table_->rows);
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = column[row];
  return values;
}

PointReader::PointReader(const std::string& path, const PointFileOptions& options)
    : table_(std::make_shared<detail::points::Table>(detail::points::open_table(path, options))) {}

const std::string& PointReader::format() const { return table_->format; }

std::int64_t PointReader::rows() const { return static_cast<std::int64_t>(table_->rows); }

std::vector<std::string> PointReader::column_names() const { return names_of(*table_); }

PointFile PointReader::read(std::int64_t first, std::int64_t count) const {
  if (first < 0 || first > rows() || count < 0) {
    detail::fail("PointReader::read", "got ", count, " rows from row ", first,
                 ", expected 0 or more from a row of 0 to ", rows());
  }
  return PointFile(std::make_shared<detail::points::Table>(rows_of(*table_, first, count)));
}

}  // namespace lacuna
