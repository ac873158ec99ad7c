#include <lacuna/kernels/kernel.hpp>

#include "kernels/families.hpp"

#include <atomic>

namespace lacuna {
namespace {

std::atomic<Algorithm> process_algorithm{Algorithm::precomputed};

}  // namespace

std::string to_string(Kernel kernel) {
  if (kernel == Kernel::automatic) return "automatic";
  for (const auto& family : detail::kernel_families<HostDevice>()) {
    if (family.kernel == kernel) return family.name;
  }
  return "unknown";
}

std::string to_string(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::automatic:
      return "automatic";
    case Algorithm::precomputed:
      return "precomputed";
    case Algorithm::on_the_fly:
      return "on_the_fly";
  }
  return "unknown";
}

std::string to_string(const KernelChoice& choice) {
  return to_string(choice.kernel) + (choice.depthwise ? " depthwise " : " ") +
         std::to_string(choice.tile_rows) + "x" + std::to_string(choice.tile_channels) + " " +
         to_string(choice.algorithm);
}

void set_default_algorithm(Algorithm algorithm) {
  process_algorithm = algorithm == Algorithm::automatic ? Algorithm::precomputed : algorithm;
}

Algorithm default_algorithm() { return process_algorithm; }

}  // namespace lacuna
