#include "kernels/self_check.hpp"

#include "coords/pair_lists.hpp"
#include "core/instantiate.hpp"
#include "kernels/gradient_dispatch.hpp"

#include <random>

namespace lacuna::detail {

// The values are small multiples of a power of two, so every order of a sum gives the same bits.
template <class Device>
bool agrees_with_portable(const Exec<Device>& exec, Kernel kernel, ScalarType scalar) {
  constexpr const char* name = "convolve";
  constexpr int rows = 100;
  constexpr int channels = 72;
  constexpr int taps = 2;
  constexpr int pitch = round_up(rows, +Neighbors::group) + Neighbors::overhang;
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto draw = [&](int count, float unit) {
    std::vector<std::uint16_t> bits(count);
    for (std::uint16_t& own : bits) {
      const float value = unit * (static_cast<float>(random() % 7) - 3);
      own = scalar == ScalarType::f16 ? half(value).bits() : bfloat16(value).bits();
    }
    return upload<Device>(exec, name, bits);
  };
  const auto input = draw(rows * channels, 0x1p-20F);
  const auto upstream = draw(rows * channels, 1);
  const auto weights = draw(channels * taps * channels, 1);
  std::vector<std::int32_t> sources(std::size_t{taps} * pitch, not_found);
  for (int i = 0; i < taps * rows; ++i)
    sources[i / rows * pitch + i % rows] = static_cast<std::int32_t>(random() % (rows + 1)) - 1;
  const auto table = upload<Device>(exec, name, sources);
  const auto masks =
      upload<Device>(exec, name, std::vector<std::uint32_t>(pitch / Neighbors::group, 3));

  ConvProblem forward;
  GradientProblem gradient;
  gradient.scalar = forward.scalar = scalar;
  gradient.in_channels = gradient.in_pitch = forward.in_channels = channels;
  gradient.out_channels = gradient.out_pitch = forward.out_channels = channels;
  gradient.input = forward.input = input.data;
  gradient.upstream = upstream.data;
  forward.weights = weights.data;
  gradient.input_rows = forward.input_rows = forward.neighbors.rows = {rows};
  gradient.capacity = rows;
  forward.neighbors.taps = taps;
  forward.neighbors.table = table.data;
  forward.neighbors.masks = masks.data;
  forward.neighbors.pitch = pitch;
  gradient.neighbors = forward.neighbors;
  const auto pairs = list_pairs<Device>(exec, forward.neighbors, 0, taps);

  const auto results_of = [&](Kernel which) {
    constexpr int output_words = rows * channels / 2;
    const auto words =
        upload<Device>(exec, name, std::vector<std::int32_t>(output_words + weights.size, -1));
    forward.output = words.data;
    gradient.sums = words.data + output_words;
    const KernelPlan plan{which, false, std::nullopt};
    run_kernel<Device>(exec, forward, plan);
    run_gradient_kernel<Device>(exec, gradient, plan, [&] { return pairs->lists; });
    return download<Device>(exec, words.data, words.size);
  };
  return results_of(kernel) == results_of(Kernel::portable);
}

#define INSTANTIATE(Device) LACUNA_COMPILE(agrees_with_portable<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
