#pragma once

#include <lacuna/deploy/quantization.hpp>
#include <lacuna/io/onnx.hpp>
#include <lacuna/nn/state.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::detail {

struct HostOutput {
  nn::Array values;
  std::optional<nn::Array> cells;  ///< unless it is dense
};

/// A network from a file, whatever its format and scalar type.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;
  virtual std::vector<HostOutput> run(const SparseTensor<float>& input) = 0;
  virtual std::vector<HostOutput> run(const SparseTensor<double>& input) = 0;
};

struct LoadSettings {
  nn::ElementType scalar;
  Quantization quantization = Quantization::none;
  OnnxOptions file = {};
};

std::unique_ptr<LoadedModel> load_model(const std::string& path, const LoadSettings& settings);

}  // namespace lacuna::detail
