#pragma once

#include <lacuna/config.hpp>
#include <lacuna/deploy/engine.hpp>
#include <lacuna/deploy/trace.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/io/onnx.hpp>

#include "support/conv_case.hpp"
#include "support/fields.hpp"

#include <cmath>
#include <random>

/// A network as a user would write it, with frames for it, and ways to hold a deployed copy to it.
namespace lacuna::test {

/// From a level set and a velocity to two values for each cell, and three for each sample.
template <class T>
struct GatedUNet : nn::MultiModule<T> {
  using Variables = typename nn::MultiModule<T>::Values;

  static nn::ConvConfig with_background(double background) {
    nn::ConvConfig config;
    config.background = background;
    return config;
  }

  nn::Module<T>& stem =
      this->add("stem", nn::Sequential<T>(nn::SubMConv3D<T>(4, 16, 3, with_background(0.5)),
                                          nn::LayerNorm<T>(16), nn::GELU<T>()));
  nn::Module<T>& down = this->add(
      "down", nn::Sequential<T>(nn::MaxPool3D<T>(Geometry::strided(2, 2)),
                                nn::SubMConv3D<T>(16, 32), nn::GroupNorm<T>(4, 32), nn::GELU<T>()));
  nn::Module<T>& excite =
      this->add("excite", nn::Sequential<T>(nn::GlobalAvgPool<T>(), nn::Linear<T>(32, 8),
                                            nn::ReLU<T>(), nn::Linear<T>(8, 32), nn::Sigmoid<T>()));
  nn::Module<T>& gate =
      this->add("gate", nn::Sequential<T>(nn::Linear<T>(32, 16), nn::Sigmoid<T>()));
  nn::Module<T>& cell_head =
      this->add("cell_head",
                nn::Sequential<T>(nn::SubMConv3D<T>(48, 16), nn::GELU<T>(), nn::Linear<T>(16, 2)));
  nn::Module<T>& sample_head =
      this->add("sample_head", nn::Sequential<T>(nn::GlobalMaxPool<T>(), nn::Linear<T>(32, 3)));

  /// In evaluation. Its norms get weights and biases other than 1 and 0.
  GatedUNet() {
    this->reset_parameters(Instance(), 7);
    for (const auto& parameter : this->parameters()) {
      if (parameter.initial.spread != 0) continue;
      const auto& value = parameter.value;
      this->assign(Instance(), value,
                   padded_like<Accumulator<T>>(3, value.coords(), value.channels(),
                                               parameter.initial.centre));
    }
    this->eval();
  }

  Variables forward_many(const Instance& exec, const Variables& inputs) override {
    const CoordinateSet<> cells = inputs[0].coords();
    const auto velocity = reindex(exec, inputs[1], cells, -0.25);
    const auto fine = stem(exec, concatenate(exec, inputs[0], velocity));
    auto coarse = down(exec, fine);
    coarse = coarse * broadcast(exec, excite(exec, coarse), coarse.coords());
    const auto up = upsample(exec, coarse, 2, cells, Interpolation::trilinear);
    // The factor brings these values to about 1, like those of the other head.
    return {scale(exec, cell_head(exec, concatenate(exec, up, fine * gate(exec, up))), 8),
            sample_head(exec, coarse)};
  }
};

constexpr Domain unet_domain = {Axis::periodic(8), Axis::bounded(10), Axis::unbounded()};

/// Rows in host memory.
struct Rows {
  int channels = 1;
  Cells cells = {};
  Values values = {};

  [[nodiscard]] Field field() const {
    Field field;
    for (std::size_t row = 0; row < cells.size(); ++row) {
      const double* const first = values.data() + row * channels;
      field[cells[row]].assign(first, first + channels);
    }
    return field;
  }
};

/// The two inputs of a GatedUNet.
struct UNetFrame {
  int batch_size;
  bool shares_cells;
  std::array<Rows, 2> inputs = {Rows{1}, Rows{3}};

  /// Of three samples, the second is empty. Every scalar type holds the values exactly.
  UNetFrame(std::uint32_t seed, int rows, int samples, bool shares)
      : batch_size(samples), shares_cells(shares) {
    std::mt19937 random(seed);
    for (Rows& input : inputs) {
      for (const Cell& cell : random_cells(random, rows, samples, {0, 0, -4}, {8, 10, 8})) {
        if (samples != 3 || cell[0] != 1) input.cells.push_back(cell);
      }
      if (shares) input.cells = inputs[0].cells;
      input.values.resize(input.cells.size() * input.channels);
      for (double& value : input.values) value = pick(random, -128, 128) / 128.0;
    }
  }

  /// Every so many rows, which leaves each rank's cells scattered among the others'.
  [[nodiscard]] UNetFrame part(const Communicator& ranks) const {
    UNetFrame own = *this;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Rows& all = inputs[i];
      Rows& kept = own.inputs[i] = Rows{all.channels};
      for (std::size_t row = ranks.rank(); row < all.cells.size(); row += ranks.size()) {
        const double* const first = all.values.data() + row * all.channels;
        kept.cells.push_back(all.cells[row]);
        kept.values.insert(kept.values.end(), first, first + all.channels);
      }
    }
    return own;
  }

  template <class T>
  [[nodiscard]] std::vector<SparseTensor<T>> tensors() const {
    std::vector<SparseTensor<T>> all;
    for (const Rows& input : inputs) {
      all.push_back(
          make_tensor<T>(input.cells, input.values, {unet_domain, batch_size}, input.channels));
    }
    if (shares_cells) all[1] = all[0].with_features(all[1].features());
    return all;
  }
};

/// None is that of unet_examples(). The first is the largest.
inline std::vector<UNetFrame> unet_frames(int batch_size, bool shares_cells) {
  return {{2, 400, batch_size, shares_cells},
          {3, 150, batch_size, shares_cells},
          {4, 2, batch_size, shares_cells},
          {5, 300, batch_size, shares_cells}};
}

template <class T>
std::vector<SparseTensor<T>> unet_examples(bool shares_cells) {
  return UNetFrame(1, 60, 1, shares_cells).tensors<T>();
}

template <class T>
Model traced_unet(nn::Module<T>& network, bool shares_cells) {
  return trace(Instance(), network, unet_examples<T>(shares_cells));
}

/// A way to bring the network into a file.
struct UNetFile {
  bool is_checkpoint;
  bool shares_cells;

  static std::vector<UNetFile> all() {
    std::vector<UNetFile> files = {{false, true}, {false, false}};
#if defined(LACUNA_ENABLE_HDF5)
    files.insert(files.end(), {{true, true}, {true, false}});
#endif
    return files;
  }

  template <class T>
  void save(const std::string& path, GatedUNet<T>& network) const {
#if defined(LACUNA_ENABLE_HDF5)
    if (is_checkpoint) {
      write_checkpoint(path, make_checkpoint(Instance(), network, unet_examples<T>(shares_cells)));
      return;
    }
#endif
    save_onnx(path, traced_unet(network, shares_cells));
  }

  /// Without the network's class.
  template <class T>
  [[nodiscard]] Model load(const std::string& path) const {
#if defined(LACUNA_ENABLE_HDF5)
    if (is_checkpoint)
      return traced_unet(*rebuild<T>(Instance(), read_checkpoint(path)), shares_cells);
#endif
    return load_onnx(path);
  }
};

template <class T>
std::vector<Rows> run_module(nn::Module<T>& network, const UNetFrame& frame) {
  std::vector<Rows> outputs;
  for (const auto& y : network(Instance(), frame.tensors<T>())) {
    outputs.push_back({y.channels(), cells_of(y.coords()), values_of(y.tensor())});
  }
  return outputs;
}

template <class T>
std::vector<Rows> run_engine(Engine<T>& engine, const UNetFrame& frame) {
  std::vector<EngineInput<T>> inputs;
  for (const Rows& input : frame.inputs) {
    inputs.emplace_back(upload_cells(input.cells),
                        upload<Matrix<T>>(input.values, input.cells.size(), input.channels));
  }
  std::vector<Rows> outputs;
  for (const EngineOutput<T>& y : engine.run(Instance(), inputs)) {
    Rows rows{static_cast<int>(y.shape.back()), Cells(y.shape.front()), download(y.values)};
    const auto flat = download<std::int32_t>(y.cells);
    for (std::size_t i = 0; i < flat.size(); ++i) rows.cells.at(i / 4)[i % 4] = flat[i];
    outputs.push_back(rows);
  }
  return outputs;
}

/// How far a deployed network may lie from its module, whose outputs are about 1 in size.
template <class T>
constexpr double unet_tolerance = std::is_same_v<T, double> ? 1e-12 : 1e-5;

/// `own` is this rank's part of a frame, and `whole` what the module gives for all of it. The first
/// head must have the rows of `own` in their order, and the second a row for every sample. Returns
/// the largest error.
inline double check_heads(const std::vector<Rows>& got, const UNetFrame& own,
                          const std::vector<Rows>& whole, double tolerance) {
  CHECK(got.size() == 2);
  double error = 0;
  for (std::size_t head = 0; head < got.size(); ++head) {
    CAPTURE(head);
    const Cells& cells = head == 0 ? own.inputs[0].cells : whole.at(head).cells;
    const bool has_shape =
        got[head].cells == cells && got[head].values.size() == cells.size() * whole[head].channels;
    CHECK(has_shape);
    if (!has_shape) continue;
    const Field expected = whole[head].field();
    for (const auto& [cell, values] : got[head].field()) {
      for (std::size_t c = 0; c < values.size(); ++c) {
        const double distance = std::abs(values[c] - expected.at(cell)[c]);
        error = std::max(error, std::isnan(distance) ? HUGE_VAL : distance);
      }
    }
  }
  CHECK(error <= tolerance);
  return error;
}

}  // namespace lacuna::test
