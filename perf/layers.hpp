#pragma once

#include "workloads.hpp"

namespace lacuna::perf {

/// One convolution with its map cached, and as many channels in as out.
struct Layer {
  std::string workload;
  int channels = 0;
  ConvSettings settings = {};
  Geometry geometry = Geometry::submanifold(3);
  std::optional<std::size_t> tile = std::nullopt;

  /// With the kernel of `--kernel`, unless this layer names one.
  [[nodiscard]] ConvSettings settings_for_run(KernelChoice& report) const;
  [[nodiscard]] int group_channels() const { return channels / settings.groups; }
  /// For example "shell/64/f32".
  template <class T>
  [[nodiscard]] std::string name() const {
    return workload + "/" + std::to_string(channels) + "/" + scalar_name<T>(settings.allow_tf32);
  }
};

/// Sets the rates of useful `FLOP`, and of the `bytes` that no kernel can avoid: features in and
/// out, and weights, once for each of `passes`.
void count_work(benchmark::State& state, const Layer& layer, const CoordinateSet<>& input,
                std::size_t scalar_bytes, int passes);

/// These exist for the four scalars.
template <class T>
void add_forward(const std::string& name, const Layer& layer);
/// The weight gradient, and if `is_whole` also the forward pass and the input gradient.
template <class T>
void add_gradient(const std::string& name, const Layer& layer, bool is_whole = false);

}  // namespace lacuna::perf
