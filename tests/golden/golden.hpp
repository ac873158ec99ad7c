#pragma once

#include "io/hdf5.hpp"
#include "support/fields.hpp"
#include "support/guarded.hpp"

/// Reading the files of spconv's results. The data's README describes them.
namespace lacuna::test::golden {

namespace hdf5 = detail::hdf5;

/// A group or a dataset.
class Entry {
 public:
  Entry(hid_t file, std::string path) : file_(file), path_(std::move(path)) {}

  [[nodiscard]] Entry operator/(const std::string& name) const {
    return {file_, path_ + "/" + name};
  }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool exists() const { return H5Lexists(file_, path_.c_str(), H5P_DEFAULT) > 0; }
  [[nodiscard]] std::vector<std::string> members() const { return hdf5::members(open()); }
  [[nodiscard]] nn::Array array() const {
    return hdf5::StoredArray(file_, path_, ~std::uint64_t{0}).read();
  }
  [[nodiscard]] Values values() const { return array().values<double>(); }

  [[nodiscard]] bool has(const char* attribute) const { return H5Aexists(open(), attribute) > 0; }
  [[nodiscard]] std::string text(const char* attribute) const {
    return hdf5::read_text(open(), attribute);
  }
  [[nodiscard]] Values numbers(const char* name) const {
    const hdf5::Handle attribute(H5Aopen(open(), name, H5P_DEFAULT));
    Values all(H5Sget_simple_extent_npoints(hdf5::Handle(H5Aget_space(attribute))));
    hdf5::check(H5Aread(attribute, H5T_NATIVE_DOUBLE, all.data()));
    return all;
  }
  [[nodiscard]] int integer(const char* name) const {
    return static_cast<int>(numbers(name).at(0));
  }

 private:
  [[nodiscard]] hdf5::Handle open() const {
    return hdf5::Handle(H5Oopen(file_, path_.c_str(), H5P_DEFAULT));
  }

  hid_t file_;
  std::string path_;
};

/// Fewer than three axes get leading ones of size 1. More are merged into the first.
inline Index3 as_three_axes(const Values& sizes, int missing) {
  Index3 result = missing;
  const int extra = static_cast<int>(sizes.size()) - 3;
  for (int axis = 0; axis < static_cast<int>(sizes.size()); ++axis) {
    const int size = static_cast<int>(sizes[axis]);
    std::int32_t& place = result[std::max(axis - extra, 0)];
    place = axis > 0 && axis <= extra ? place * size : size;
  }
  return result;
}

inline SetOptions options_in(const Entry& sparse) {
  return {Domain::bounded(as_three_axes(sparse.numbers("spatial_shape"), 1)),
          sparse.integer("batch_size")};
}

inline Cells cells_in(const Entry& sparse) {
  const Values extents = sparse.numbers("spatial_shape");
  const int axes = static_cast<int>(extents.size());
  const auto flat = (sparse / "coords").array().values<std::int32_t>();
  Cells cells(flat.size() / (axes + 1));
  for (std::size_t row = 0; row < cells.size(); ++row) {
    cells[row][0] = flat[row * (axes + 1)];
    for (int axis = 0; axis < axes; ++axis) {
      std::int32_t& place = cells[row][1 + std::max(axis + 3 - axes, 0)];
      place = place * static_cast<int>(extents[axis]) + flat[row * (axes + 1) + 1 + axis];
    }
  }
  return cells;
}

template <class T>
SparseTensor<T> tensor_in(const Entry& sparse) {
  const nn::Array features = (sparse / "features").array();
  return make_tensor<T>(cells_in(sparse), features.values<double>(), options_in(sparse),
                        features.shape().at(1));
}

/// Within the dataset's `atol`, or exactly if it has none.
inline void check_against(const Entry& dataset, const Values& got) {
  INFO(dataset.path());
  const Values expected = dataset.values();
  const double tolerance = dataset.has("atol") ? dataset.numbers("atol").at(0) : 0;
  compare(got, {expected, Values(expected.size(), tolerance)}, dataset.array().shape().back());
}

/// `sparse` has its rows sorted.
template <class T>
void check_sparse(const Entry& sparse, const SparseTensor<T>& got) {
  Cells cells;
  Values values;
  for (const auto& [cell, row] : field_of(got)) {
    cells.push_back(cell);
    values.insert(values.end(), row.begin(), row.end());
  }
  const bool has_right_cells = cells == cells_in(sparse);
  REQUIRE(has_right_cells);
  CHECK(got.coords().domain() == options_in(sparse).domain);
  check_against(sparse / "features", values);
}

void check_graph(const Entry& test);

}  // namespace lacuna::test::golden
