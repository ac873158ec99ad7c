#include "cli/raw_points.hpp"

#include <lacuna/config.hpp>

#include "distributed/collectives.hpp"
#include "io/labels/label_files.hpp"
#include "io/points/columns.hpp"
#include "io/points/model_columns.hpp"
#include "io/points/readers.hpp"
#include "io/strings.hpp"

#include <cinttypes>
#include <cstdio>

namespace lacuna::cli {
namespace {

using detail::points::Table;

std::vector<std::size_t> features_in(const Table& table, const FrameArguments& arguments,
                                     const Preprocessing& preprocessing) {
  const auto names = arguments.scan.feature_columns.value_or(preprocessing.feature_columns);
  detail::points::check_feature_count(names.size(), preprocessing.feature_columns.size());
  std::vector<std::size_t> columns;
  for (const std::string& name : names) {
    columns.push_back(feature_column(table, name));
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
                                const char* flag, const std::map<std::string, double>& given,
                                double otherwise) {
  auto by_column = numbers_by_column(table, columns, flag, given);
  std::vector<double> numbers;
  numbers.reserve(columns.size());
  for (const std::size_t column : columns)
    numbers.push_back(by_column.try_emplace(column, otherwise).first->second);
  return numbers;
}

#if defined(LACUNA_ENABLE_HDF5)
void write_classes(const std::string& path, Table scan, const Preprocessing& preprocessing,
                   const std::vector<char>& classes) {
  detail::LabelledFile file{std::move(scan), {}};
  for (std::size_t i = 0; i < preprocessing.class_ids.size(); ++i) {
    file.classes[preprocessing.class_ids[i]] =
        preprocessing.class_names.empty() ? "" : preprocessing.class_names[i];
  }
  if (file.table.rows * sizeof(std::int32_t) != classes.size())
    throw FileError(file.table.path + " changed while it was labelled");
  file.labels = [&classes](std::size_t first, std::size_t count) {
    detail::ClassIds ids(count);
    std::memcpy(ids.data(), &classes[first * sizeof ids[0]], count * sizeof ids[0]);
    return ids;
  };
  file.warn = [](const std::string& text) {
    std::fprintf(stderr, "warning: %s\n", detail::printable(text).c_str());
  };
  detail::write_labels(path, file);
}
#endif

}  // namespace

detail::Voxels read_raw_points(const std::string& path, const FrameArguments& arguments,
                               const Preprocessing& preprocessing, const Communicator& ranks) {
  const Table table = detail::points::read_table(path, arguments.scan.file);
  std::vector<std::size_t> columns = features_in(table, arguments, preprocessing);
  columns.insert(columns.begin(), table.axes.begin(), table.axes.end());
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

ClassFile::ClassFile(const InferArguments& arguments, Preprocessing preprocessing,
                     const std::vector<std::string>& inputs, const Communicator& ranks)
    : ranks_(ranks),
      file_(arguments.frame.scan.file),
      preprocessing_(std::move(preprocessing)),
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
    std::vector<char> all;
    detail::relay_to_first(
        ranks_, "infer", {classes.data(), classes.size()},
        [&](std::string_view part) { all.insert(all.end(), part.begin(), part.end()); });
    if (ranks_.rank() == 0) {
      output_.save([&] {
        write_classes(output_.path(), detail::points::open_table(points.feature_source.path, file_),
                      preprocessing_, all);
      });
    }
#endif
  }
  std::printf("Save the classes of %" PRId64 " points to %s\n", count, output_.name());
}

}  // namespace lacuna::cli
