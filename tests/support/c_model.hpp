#pragma once

#include <lacuna/capi/lacuna.h>

#include "support/gated_unet.hpp"

namespace lacuna::test {

/// A model that is used through the C interface alone.
struct CModel {
  lacuna_model* model = nullptr;

  CModel(const std::string& path, int scalar) {
    expect_ok(lacuna_load_model(path.c_str(), scalar, &model));
  }
  ~CModel() { lacuna_free_model(model); }
  CModel(const CModel&) = delete;
  CModel& operator=(const CModel&) = delete;

  static void expect_ok(int status) {
    if (status != LACUNA_OK) throw std::runtime_error(lacuna_last_error());
  }

  /// On unet_domain.
  [[nodiscard]] int set_cells(int input, const Cells& cells, int batch_size = 1) const {
    const std::int32_t boundaries[] = {LACUNA_PERIODIC, LACUNA_BOUNDED, LACUNA_UNBOUNDED};
    const std::int32_t extents[] = {unet_domain[0].extent, unet_domain[1].extent, 0};
    return lacuna_set_input_cells(model, input, static_cast<std::int64_t>(cells.size()), 4,
                                  reinterpret_cast<const std::int32_t*>(cells.data()), batch_size,
                                  boundaries, extents);
  }
  [[nodiscard]] int set_features(int input, const Values& values, int channels) const {
    return lacuna_set_input_features(model, input, LACUNA_FLOAT64,
                                     static_cast<std::int64_t>(values.size()) / channels, channels,
                                     values.data());
  }

  /// Of a sparse output of the latest run, without its cells.
  [[nodiscard]] Rows values(int output) const {
    int axes = 0;
    std::int64_t shape[5] = {};
    expect_ok(lacuna_output_shape(model, output, &axes, shape));
    Rows rows{static_cast<int>(shape[1]), {}, Values(shape[0] * shape[1])};
    expect_ok(
        lacuna_read_output(model, output, LACUNA_FLOAT64, shape[0] * shape[1], rows.values.data()));
    return rows;
  }

  [[nodiscard]] std::vector<Rows> run() const {
    expect_ok(lacuna_run_inputs(model));
    int count = 0;
    expect_ok(lacuna_output_count(model, &count));
    std::vector<Rows> outputs;
    for (int output = 0; output < count; ++output) {
      Rows& rows = outputs.emplace_back(values(output));
      rows.cells.resize(rows.values.size() / rows.channels);
      expect_ok(lacuna_read_output_cells(model, output,
                                         4 * static_cast<std::int64_t>(rows.cells.size()),
                                         reinterpret_cast<std::int32_t*>(rows.cells.data())));
    }
    return outputs;
  }

  [[nodiscard]] std::vector<Rows> run(const UNetFrame& frame) const {
    for (int i = 0; i < 2; ++i) {
      const Rows& input = frame.inputs[i];
      if (i == 0 || !frame.shares_cells) expect_ok(set_cells(i, input.cells, frame.batch_size));
      expect_ok(set_features(i, input.values, input.channels));
    }
    return run();
  }
};

template <class T>
constexpr int c_scalar = std::is_same_v<T, double> ? LACUNA_FLOAT64 : LACUNA_FLOAT32;

}  // namespace lacuna::test
