#pragma once

#include <lacuna/io/onnx.hpp>

#include "support/gated_unet.hpp"

/// Small networks whose inputs or outputs are not just tensors on one grid of three axes.
namespace lacuna::test {

/// Takes points of four channels. Gives a row for each point, and the five voxels that score best.
template <class T>
struct PointNetwork : nn::MultiModule<T> {
  using Variables = typename nn::MultiModule<T>::Values;
  nn::Module<T>& score = this->add("score", nn::SubMConv3D<T>(4, 1));

  Variables forward_many(const Instance& exec, const Variables& inputs) override {
    const auto cloud = point_cloud(exec, inputs[0], {{0.5, 0.5, 0.5}});
    const auto voxels = voxelize(exec, inputs[0], cloud, Reduction::max);
    const auto scores = score(exec, voxels);
    return {devoxelize(exec, scores, cloud), top_k(exec, voxels, scores, 5)};
  }
};

/// Takes a fine tensor and one of stride 2. Gives their sum, and a tensor of stride 4.
template <class T>
struct TwoLevels : nn::MultiModule<T> {
  using Variables = typename nn::MultiModule<T>::Values;
  nn::Module<T>& down = this->add("down", nn::SparseConv3D<T>(1, 2, 2, 2));

  Variables forward_many(const Instance& exec, const Variables& inputs) override {
    return {inputs[0] + upsample(exec, inputs[1], 2, inputs[0].coords()), down(exec, inputs[1])};
  }
};

/// Takes two tensors on the same cells of four axes, and a list. Gives a coarser tensor and a list.
template <class T>
struct SpaceTime : nn::MultiModule<T> {
  using Variables = typename nn::MultiModule<T>::Values;
  nn::Module<T>& down = this->add("down", nn::SparseConv4D<T>(1, 2, 3, 2, 1));
  nn::Module<T>& linear = this->add("linear", nn::Linear<T>(2, 1));

  Variables forward_many(const Instance& exec, const Variables& inputs) override {
    return {down(exec, inputs[0] * inputs[1]), linear(exec, inputs[2])};
  }
};

/// Eighths from -1 to 1, which every scalar type holds exactly.
inline Values eighths(std::size_t count, int seed = 0) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = static_cast<double>((7 * i + seed) % 17) / 8 - 1;
  }
  return values;
}

template <class T>
SparseTensor<T> list_of(int rows, int channels) {
  return make_row_tensor(
      Instance(), upload<Matrix<T>>(eighths(std::size_t{1} * rows * channels, 5), rows, channels));
}

/// Row i has the digits of 11 i in base 4, and the last axis is periodic.
template <class T>
std::vector<SparseTensor<T>> space_time_inputs(int rows) {
  std::vector<std::int32_t> cells;
  for (int i = 0; i < rows; ++i) {
    cells.push_back(0);
    for (const int unit : {1, 4, 16, 64}) cells.push_back(11 * i / unit % 4);
  }
  const Axis axis = Axis::bounded(4);
  const CoordinateSet<> set(Instance(), upload<Matrix<std::int32_t>>(cells, rows, 5),
                            {{axis, axis, axis, Axis::periodic(4)}});
  return {{set, upload<Matrix<T>>(eighths(rows, 0), rows, 1)},
          {set, upload<Matrix<T>>(eighths(rows, 3), rows, 1)},
          list_of<T>(rows / 2, 2)};
}

/// On a bounded grid of `extent` cells along each axis, and on one of half as many.
template <class T>
std::vector<SparseTensor<T>> two_levels_inputs(int extent) {
  std::mt19937 random(extent);
  std::vector<SparseTensor<T>> inputs;
  for (const int stride : {1, 2}) {
    const Cells cells = random_cells(random, 10 * extent / stride, 1, 0, extent / stride);
    inputs.push_back(make_tensor<T>(cells, eighths(cells.size()),
                                    {Domain::bounded(extent / stride), 1, stride}));
  }
  return inputs;
}

/// Gives the network seeded weights, and saves its trace. Returns the path.
template <class T>
std::string save_traced(const std::string& path, nn::Module<T>& network,
                        const std::vector<SparseTensor<T>>& examples) {
  network.reset_parameters(Instance(), 1);
  network.eval();
  save_onnx(path, trace(Instance(), network, examples));
  return path;
}

/// The active rows of any set, one after another.
inline std::vector<std::int32_t> flat_cells(const CoordinateSet<>& set) {
  auto cells = download<std::int32_t>(set.coordinates(Instance()));
  cells.resize(std::size_t{1} * set.rows(Instance()) * (1 + set.axes()));
  return cells;
}

inline auto is_within(double margin, const Values& expected) {
  return Catch::Matchers::Approx(expected).epsilon(0).margin(margin);
}

}  // namespace lacuna::test
