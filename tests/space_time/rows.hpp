#pragma once

#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <map>

/// Moving 4D test data between the host and the default device.
namespace lacuna::test {

using Cell4D = std::array<std::int32_t, 5>;
using Cells4D = std::vector<Cell4D>;
using Field4D = std::map<Cell4D, Values>;

template <class Integer = std::int32_t>
Matrix<Integer> upload_4d(const Cells4D& cells) {
  std::vector<std::int32_t> flat;
  for (const Cell4D& cell : cells) flat.insert(flat.end(), cell.begin(), cell.end());
  return upload<Matrix<Integer>>(flat, cells.size(), 5);
}

template <class T = double>
SparseTensor<T> tensor_4d(const Cells4D& cells, const Values& values, const SetOptions& options,
                          int channels = 1, Repeats repeats = Repeats::error) {
  return make_sparse_tensor(Instance(), upload_4d(cells),
                            upload<Matrix<T>>(values, cells.size(), channels), options, repeats);
}

/// The active rows.
inline Cells4D cells_4d(const CoordinateSet<>& set) {
  Cells4D cells(set.rows(Instance()));
  const auto flat = download<std::int32_t>(set.coordinates(Instance()));
  for (std::size_t i = 0; i < 5 * cells.size(); ++i) cells[i / 5][i % 5] = flat[i];
  return cells;
}

template <class T>
Field4D field_4d(const SparseTensor<T>& x) {
  const Values values = values_of(x);
  auto next = values.begin();
  Field4D field;
  for (const Cell4D& cell : cells_4d(x.coords())) {
    field.emplace(cell, Values(next, next + x.channels()));
    next += x.channels();
  }
  CHECK(field.size() * x.channels() == values.size());  // no cell comes twice
  return field;
}

}  // namespace lacuna::test
