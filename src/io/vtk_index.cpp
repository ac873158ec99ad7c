#include "io/vtk_index.hpp"

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/hdf5_file.hpp"
#include "io/vtk_format.hpp"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

namespace lacuna::detail {
namespace {

using hdf5::check;
using hdf5::Handle;
using Counts = std::vector<std::int64_t>;

/// Each step's `file` and `group_file`, ended by zeros. VTK ignores what lies outside `VTKHDF`.
constexpr const char* step_files = "lacuna_step_files";

template <class Reader>
VtkIndex reading(const char* operation, const std::string& path, const Reader& reader) {
  const std::uint64_t bytes = open_input(operation, path).size;
  try {
    const hdf5::Session session;
    return reader(hdf5::open_to_read(path), bytes);
  } catch (const hdf5::Failure& failure) {
    fail<FileError>(operation, "cannot read ", path, " as a time series: ", failure.what(),
                    ". Choose another name, or remove the file");
  }
}

void expect_match(bool holds) {
  if (!holds) throw hdf5::Failure("its lists of steps do not match");
}

/// With a step for each partition.
VtkIndex describe_grid(hid_t file, std::uint64_t bytes) {
  const Handle root = hdf5::open_member(file, "VTKHDF");
  const auto counts = [&](const char* name) {
    return hdf5::StoredArray(root, name, bytes).read().values<std::int64_t>();
  };
  const Counts cells = counts("NumberOfCells");
  const Counts points = counts("NumberOfPoints");
  const Counts corners = counts("NumberOfConnectivityIds");
  expect_match(points.size() == cells.size() && corners.size() == cells.size());
  VtkIndex index;
  for (std::size_t i = 0; i < cells.size(); ++i)
    index.steps.push_back({0, "", cells[i], points[i], corners[i]});
  const Handle group = hdf5::open_member(root, "CellData");
  for (const std::string& name : hdf5::members(group)) {
    const Handle dataset = hdf5::open_member(group, name);
    const Handle type(H5Dget_type(dataset));
    const std::vector<hsize_t> extents = hdf5::extents_of(Handle(H5Dget_space(dataset)));
    if (extents.empty()) throw hdf5::Failure("its array '" + name + "' has no rows");
    const auto real = H5Tget_size(type) == 8 ? nn::ElementType::float64 : nn::ElementType::float32;
    index.cell_data[name] = {H5Tget_class(type) == H5T_INTEGER ? nn::ElementType::int32 : real,
                             {extents.begin() + 1, extents.end()}};
  }
  return index;
}

VtkIndex read_steps(hid_t file, std::uint64_t bytes) {
  if (check(H5Lexists(file, step_files, H5P_DEFAULT)) == 0)
    throw hdf5::Failure("append_vtk_series did not write it");
  VtkIndex index = describe_grid(file, bytes);
  const Handle group = hdf5::open_member(hdf5::open_member(file, "VTKHDF"), "Steps");
  const auto times = hdf5::StoredArray(group, "Values", bytes).read().values<double>();
  const auto letters = hdf5::StoredArray(file, step_files, bytes).read().values<std::int64_t>();
  expect_match(times.size() == index.steps.size());
  auto letter = letters.begin();
  for (std::size_t i = 0; i < times.size(); ++i) {
    VtkStep& step = index.steps[i];
    step.time = times[i];
    for (std::string* const name : {&step.file, &step.group_file}) {
      const auto end = std::find(letter, letters.end(), 0);
      expect_match(end != letters.end());
      name->assign(letter, end);
      letter = end + 1;
    }
  }
  return index;
}

Counts starts_of(Counts rows) {
  std::int64_t sum = 0;
  for (std::int64_t& count : rows) sum += std::exchange(count, sum);
  return rows;
}

/// HDF5 reads the names of a virtual dataset's sources as patterns.
std::string as_pattern(const std::string& name) {
  std::string pattern;
  for (const char letter : name) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

/// An array that joins those of that name in the steps' files.
void link_array(hid_t file, const VtkIndex& index, const std::string& name, hid_t type,
                const nn::Shape& row_shape, const Counts& rows) {
  const std::string path = "/VTKHDF/" + name;
  std::vector<hsize_t> extents = {
      static_cast<hsize_t>(std::accumulate(rows.begin(), rows.end(), std::int64_t{0}))};
  extents.insert(extents.end(), row_shape.begin(), row_shape.end());
  const int rank = static_cast<int>(extents.size());
  const Handle whole(H5Screate_simple(rank, extents.data(), nullptr));
  const Handle properties = hdf5::new_dataset_properties();
  std::vector<hsize_t> start(rank);
  for (std::size_t step = 0; step < rows.size();) {
    const std::size_t last = step + vtk_group_steps - 1;
    const bool is_group = last < rows.size() && !index.steps[last].group_file.empty();
    const std::string& source = is_group ? index.steps[last].group_file : index.steps[step].file;
    extents.front() = 0;
    for (const std::size_t end = (is_group ? last : step) + 1; step < end; ++step)
      extents.front() += rows[step];
    if (extents.front() == 0) continue;
    check(
        H5Sselect_hyperslab(whole, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr));
    check(H5Pset_virtual(properties, whole, as_pattern(source).c_str(), as_pattern(path).c_str(),
                         Handle(H5Screate_simple(rank, extents.data(), nullptr))));
    start.front() += extents.front();
  }
  const Handle dataset(
      H5Dcreate2(file, path.c_str(), type, whole, H5P_DEFAULT, properties, H5P_DEFAULT));
}

void write_steps(hid_t file, const VtkIndex& index) {
  write_vtk_groups(file, 2);
  const Handle root = hdf5::open_member(file, "VTKHDF");
  std::string files;
  std::vector<double> times;
  Counts cells;
  Counts cell_bounds;
  Counts points;
  Counts corners;
  for (const VtkStep& step : index.steps) {
    files.append(step.file).push_back('\0');
    files.append(step.group_file).push_back('\0');
    times.push_back(step.time);
    cells.push_back(step.cells);
    cell_bounds.push_back(step.cells + 1);
    points.push_back(step.points);
    corners.push_back(step.corners);
  }
  hdf5::write_bytes(file, step_files, files);
  hdf5::write_array(root, "NumberOfCells", nn::Array(cells));
  hdf5::write_array(root, "NumberOfPoints", nn::Array(points));
  hdf5::write_array(root, "NumberOfConnectivityIds", nn::Array(corners));
  link_array(file, index, "Points", H5T_NATIVE_DOUBLE, {3}, points);
  link_array(file, index, "Connectivity", H5T_NATIVE_INT64, {}, corners);
  link_array(file, index, "Offsets", H5T_NATIVE_INT64, {}, cell_bounds);
  link_array(file, index, "Types", H5T_NATIVE_UINT8, {}, cells);

  const Handle steps = hdf5::new_group(root, "Steps");
  const auto count = static_cast<std::int64_t>(times.size());
  const Counts parts(count, 1);
  hdf5::write_attribute(steps, "NSteps", count);
  hdf5::write_array(steps, "Values", nn::Array(times));
  hdf5::write_array(steps, "NumberOfParts", nn::Array(parts));
  hdf5::write_array(steps, "PartOffsets", nn::Array(starts_of(parts)));
  hdf5::write_array(steps, "PointOffsets", nn::Array(starts_of(points)));
  hdf5::write_array(steps, "CellOffsets", nn::Array(starts_of(cells), {count, 1}));
  hdf5::write_array(steps, "ConnectivityIdOffsets", nn::Array(starts_of(corners), {count, 1}));
  const Handle offsets = hdf5::new_group(steps, "CellDataOffsets");
  for (const auto& [name, form] : index.cell_data) {
    link_array(file, index, "CellData/" + name, hdf5::type_of(form.first), form.second, cells);
    hdf5::write_array(offsets, name, nn::Array(starts_of(cells)));
  }
}

}  // namespace

VtkIndex read_vtk_index(const char* operation, const std::string& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return {};
  return reading(operation, path, read_steps);
}

VtkIndex describe_vtk_step(const char* operation, const std::string& path) {
  return reading(operation, path, describe_grid);
}

void write_vtk_index(const char* operation, const std::string& path, const VtkIndex& index) {
  const std::size_t arrays = index.cell_data.size() + 8;
  std::size_t bytes = 2 * arrays * hdf5::metadata_bytes;
  for (const VtkStep& step : index.steps) bytes += arrays * (256 + step.file.size());
  hdf5::write_file(
      operation, path, {}, [&](hid_t file) { write_steps(file, index); }, {},
      static_cast<std::int64_t>(bytes));
}

}  // namespace lacuna::detail
