#include <lacuna/io/vtk_file.hpp>

#include "core/fail.hpp"
#include "io/hdf5_file.hpp"

#include <cmath>
#include <numeric>

namespace lacuna::detail {
namespace {

using hdf5::Handle;

constexpr const char* operation = "write_vtk";
// VTK's numbers for two kinds of cell.
constexpr std::int32_t vtk_vertex = 1;
constexpr std::int32_t vtk_voxel = 11;

void write_skeleton(hid_t file) {
  const Handle root = hdf5::new_group(file, "VTKHDF");
  const hsize_t two = 2;
  const std::int64_t version[] = {1, 0};
  hdf5::write_attribute(root, "Version", H5T_NATIVE_INT64,
                        Handle(H5Screate_simple(1, &two, nullptr)), version);
  // Some versions of VTK would count a closing zero as part of the name.
  const std::string kind = "UnstructuredGrid";
  const Handle text(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(text, kind.size()));
  hdf5::check(H5Tset_strpad(text, H5T_STR_NULLPAD));
  hdf5::write_attribute(root, "Type", text, Handle(H5Screate(H5S_SCALAR)), kind.data());
  hdf5::new_group(root, "CellData");
}

nn::Array counting(std::int64_t count, std::int64_t step) {
  nn::Array array(nn::ElementType::int64, {count});
  for (std::int64_t i = 0; i < count; ++i) static_cast<std::int64_t*>(array.data())[i] = i * step;
  return array;
}

/// A box has eight corners of its own, with x fastest.
nn::Array points_of(const nn::State& tensor, const VtkOptions& options, int corners) {
  const std::int64_t rows = tensor.at("coordinates").shape().front();
  const auto* const cells = static_cast<const std::int32_t*>(tensor.at("coordinates").data());
  const auto stride = tensor.at("stride").values<double>();
  nn::Array array(nn::ElementType::float64, {rows * corners, 3});
  auto* const points = static_cast<double*>(array.data());
  for (std::int64_t point = 0; point < rows * corners; ++point) {
    for (int axis = 0; axis < 3; ++axis) {
      const double within = options.as_points ? 0.5 : static_cast<double>(point >> axis & 1);
      const std::int32_t position = cells[point / corners * 4 + 1 + axis];
      points[3 * point + axis] =
          options.origin[axis] + (position + within) * options.voxel_size[axis] * stride[axis];
    }
  }
  return array;
}

/// VTK has no 16-bit floats.
nn::Array values_of(const nn::Array& features) {
  nn::Shape shape = features.shape();
  if (shape.back() == 1) shape.pop_back();
  if (features.type() == nn::ElementType::float64) return {features.values<double>(), shape};
  return {features.values<float>(), shape};
}

void check_options(const VtkOptions& options) {
  for (int axis = 0; axis < 3; ++axis) {
    const double size = options.voxel_size[axis];
    if (!(size > 0) || !std::isfinite(size) || !std::isfinite(options.origin[axis])) {
      fail(operation, "got voxel size ", size, " and origin ", options.origin[axis], " on axis ",
           axis, ", expected finite numbers and a size above 0");
    }
  }
}

}  // namespace

void write_vtk_file(const std::string& path, const std::map<std::string, nn::State>& fields,
                    const VtkOptions& options, const Communicator& ranks) {
  check_options(options);
  const nn::State& first = fields.begin()->second;
  const std::int64_t rows = first.at("coordinates").shape().front();
  const int corners = options.as_points ? 1 : 8;
  const auto one = [](std::int64_t value) { return nn::Array(std::vector{value}); };
  nn::State arrays = {{"NumberOfCells", one(rows)},
                      {"NumberOfPoints", one(rows * corners)},
                      {"NumberOfConnectivityIds", one(rows * corners)}};
  arrays["Points"] = points_of(first, options, corners);
  arrays["Connectivity"] = counting(rows * corners, 1);
  arrays["Offsets"] = counting(rows + 1, corners);
  arrays["Types"] = nn::Array(std::vector(rows, options.as_points ? vtk_vertex : vtk_voxel));
  if (first.at("batch_size").values<std::int64_t>().front() > 1) {
    std::vector<std::int32_t> batches(rows);
    const auto* const cells = static_cast<const std::int32_t*>(first.at("coordinates").data());
    for (std::int64_t row = 0; row < rows; ++row) batches[row] = cells[4 * row];
    arrays["CellData/batch"] = nn::Array(batches);
  }
  for (const auto& [name, field] : fields) {
    if (name.empty() || name.find_first_of(std::string("./\0", 3)) != std::string::npos ||
        !arrays.emplace("CellData/" + name, values_of(field.at("features"))).second) {
      fail(operation, "got the name '", name,
           "', expected one with no '.' or '/', and not 'batch' for several samples");
    }
  }
  std::vector<hdf5::SharedArray> shared;
  for (const auto& [name, array] : arrays)
    shared.push_back({"/VTKHDF/" + name, &array, name == "Types"});
  hdf5::write_file(operation, path, ranks, write_skeleton, shared);
}

}  // namespace lacuna::detail
