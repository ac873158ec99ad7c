#pragma once

#include "onnx/reader.hpp"

#include <cstdint>
#include <lacuna/distributed/communicator.hpp>
#include <string>
#include <vector>

namespace lacuna::cli {

enum class Precision { f16, bf16, tf32, f32, f64 };

struct InferArguments {
  std::string onnx;
  std::string feature;
  std::string indice;
  std::vector<std::int32_t> grid_size;
  Precision precision = Precision::f16;
  detail::PointwiseWeights pointwise = detail::PointwiseWeights::spconv;
  bool profiling = false;
  int runs = 100;
};

/// Starts Kokkos, runs the model, and saves its outputs or prints its latency.
void infer(const InferArguments& arguments, const Communicator& ranks);

}  // namespace lacuna::cli
