#pragma once

#include <lacuna/deploy/engine.hpp>
#include <lacuna/io/onnx.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/onnx_model.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {

inline Model load(const std::string& bytes, const OnnxOptions& options = {}) {
  return load_onnx(Scratch().write("model.onnx", bytes), options);
}

template <class T>
std::vector<EngineInput<T>> inputs_of(const SparseTensor<T>& x) {
  return {{x.coords().coordinates(), x.features()}};
}

/// Every output of a new engine on the grid of `x`.
template <class T>
std::vector<Values> run_once(const Model& model, const SparseTensor<T>& x,
                             EngineOptions options = {}) {
  options.grids = {x.coords().domain()};
  options.batch_size = x.coords().batch_size();
  Engine<T> engine(Instance(), model, options);
  std::vector<Values> outputs;
  for (const auto& output : engine.run(Instance(), inputs_of(x)))
    outputs.push_back(download(output.values));
  return outputs;
}

/// Each value lies within a share of the largest.
inline void check_near(const Values& got, const Values& expected, double share) {
  REQUIRE(got.size() == expected.size());
  double size = 0;
  double error = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    size = std::max(size, std::abs(expected[i]));
    error = std::max(error, std::isnan(got[i]) ? HUGE_VAL : std::abs(got[i] - expected[i]));
  }
  CHECK(error <= share * size);
}

}  // namespace lacuna::test
