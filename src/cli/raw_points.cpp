#include "cli/raw_points.hpp"

#include <lacuna/config.hpp>

#include "distributed/collectives.hpp"
#include "io/label_files.hpp"
#include "io/points/columns.hpp"
#include "io/points/readers.hpp"
#include "io/strings.hpp"

#include <cinttypes>
#include <cstdio>
#include <set>

namespace lacuna::cli {
namespace {

using detail::points::find_column;
using detail::points::Table;

/// Those of x, y, z and the features.
std::vector<std::size_t> columns_in(const Table& table, const FrameArguments& arguments,
                                    const Preprocessing& preprocessing) {
  const auto names = arguments.scan.feature_columns.value_or(preprocessing.feature_columns);
  if (names.size() != preprocessing.feature_columns.size()) {
    throw InvalidArgument("--feature-columns names " + std::to_string(names.size()) +
                          ", but the model was trained on " +
                          std::to_string(preprocessing.feature_columns.size()));
  }
  std::vector<std::size_t> columns(table.axes.begin(), table.axes.end());
  for (const std::string& name : names) {
    try {
      columns.push_back(find_column(table, name));
    } catch (const FileError& error) {
      throw FileError(error.what() + std::string(". The model was trained on it, and ") +
                      "--feature-columns says which to use");
    }
    // "i" beside "j" is an index.
    if (name == "intensity" && !arguments.scan.feature_columns && !intensity_column(table)) {
      throw FileError(table.path + " has no intensity, which the model was trained on. " +
                      "--feature-columns names another column");
    }
  }
  return columns;
}

/// For each of `columns`, the number that a flag gives it.
std::vector<double> numbers_for(const Table& table, const std::vector<std::size_t>& columns,
                                const std::string& flag, const std::map<std::string, double>& given,
                                double otherwise) {
  std::vector<double> numbers(columns.size(), otherwise);
  std::set<std::size_t> named;
  const auto refuse = [&flag](const std::string& name, const char* cause) {
    throw InvalidArgument(flag + " names " + name + cause);
  };
  for (const auto& [name, number] : given) {
    const std::size_t column = find_column(table, name);
    if (std::count(columns.begin(), columns.end(), column) == 0)
      refuse(name, ", which is no position or feature");
    if (!named.insert(column).second) refuse(name, " twice");
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i] == column) numbers[i] = number;
    }
  }
  return numbers;
}

#if defined(LACUNA_ENABLE_HDF5)
/// `rows` holds doubles, `columns` for each point.
void write_classes(const std::string& path, const std::vector<char>& rows, std::size_t columns,
                   const std::vector<char>& classes) {
  detail::Points points;
  detail::ClassIds ids(classes.size() / sizeof(std::int32_t));
  std::copy(classes.begin(), classes.end(), reinterpret_cast<char*>(ids.data()));
  bool has_finite = false;
  for (std::size_t p = 0; p < ids.size(); ++p) {
    points.positions.push_back(
        detail::points::load<detail::Position>(&rows[p * columns * sizeof(double)]));
    has_finite = has_finite || points.is_finite(p);
  }
  if (!has_finite) {
    throw FileError("the scan has no finite point to write to " + path +
                    "; a .tensor file takes the classes of any scan");
  }
  detail::write_labels(path, points, ids);
}
#endif

}  // namespace

detail::Voxels read_raw_points(const std::string& path, const FrameArguments& arguments,
                               const Preprocessing& preprocessing, const Communicator& ranks) {
  const Table table = detail::points::read_table(path, arguments.scan.file);
  const std::vector<std::size_t> columns = columns_in(table, arguments, preprocessing);
  const auto scales = numbers_for(table, columns, "--scale", arguments.scales, 1);
  const auto shifts = numbers_for(table, columns, "--shift", arguments.shifts, 0);
  const auto rows = static_cast<std::int64_t>(table.rows);
  const auto width = static_cast<std::int32_t>(columns.size());
  const detail::Share share = detail::even_share(rows, ranks);

  detail::Voxels points{{path, detail::FileType::float32, {rows, width}}, {}, share.count, width};
  points.features.resize(share.count * columns.size() * sizeof(double));
  char* next = points.features.data();
  std::int64_t not_finite = 0;
  for (std::int64_t row = share.first; row < share.first + share.count; ++row) {
    bool is_finite = true;
    for (std::size_t i = 0; i < columns.size(); ++i, next += sizeof(double)) {
      const double value = table.columns[columns[i]][row] * scales[i] + shifts[i];
      is_finite = is_finite && std::isfinite(value);
      std::memcpy(next, &value, sizeof value);
    }
    not_finite += is_finite ? 0 : 1;
  }
  not_finite = all_reduce(ranks, "infer", not_finite, detail::Combine::sum);
  const auto warn = [&](std::int64_t count, const char* what, const char* fate) {
    if (count == 0 || ranks.rank() != 0) return;
    std::fprintf(stderr, "warning: %" PRId64 " %s of %s %s\n", count, what,
                 detail::printable(path).c_str(), fate);
  };
  warn(not_finite, "points", "are not finite, and are left out");
  warn(static_cast<std::int64_t>(table.bare_rows), "empty rows between the points",
       "are passed over, and get no class");
  return points;
}

ClassFile::ClassFile(const InferArguments& arguments, const std::vector<std::string>& inputs,
                     const Communicator& ranks)
    : ranks_(ranks),
      is_tensor_(arguments.out.empty() || detail::has_extension(arguments.out, ".tensor")),
      output_("infer", arguments.out.empty() ? "output0_classes.tensor" : arguments.out, inputs,
              is_tensor_ ? Output::Kind::tensor : Output::Kind::result, arguments.overwrite,
              ranks) {
  if (is_tensor_) return;
#if defined(LACUNA_ENABLE_HDF5)
  if (ranks.rank() == 0) detail::check_label_path(arguments.out);
#else
  throw InvalidArgument("--out must end in .tensor, since this build has no LACUNA_ENABLE_HDF5");
#endif
}

void ClassFile::save(const detail::Voxels& points, const std::vector<char>& classes) {
  const std::int64_t count = points.feature_source.shape.front();
  if (is_tensor_) {
    output_.save([&] {
      detail::write_tensor_shares(output_.path(), {detail::FileType::int32, {count}, classes},
                                  ranks_);
    });
  } else {
#if defined(LACUNA_ENABLE_HDF5)
    const auto on_first_rank = [this](const std::vector<char>& own) {
      std::vector<char> all;
      detail::relay_to_first(ranks_, "infer", {own.data(), own.size()}, [&](std::string_view part) {
        all.insert(all.end(), part.begin(), part.end());
      });
      return all;
    };
    const std::vector<char> rows = on_first_rank(points.features);
    const std::vector<char> ids = on_first_rank(classes);
    if (ranks_.rank() == 0)
      output_.save([&] { write_classes(output_.path(), rows, points.channels, ids); });
#endif
  }
  std::printf("Save the classes of %" PRId64 " points to %s\n", count, output_.name());
}

}  // namespace lacuna::cli
