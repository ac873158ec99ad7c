#include "core/start_kokkos.hpp"

#include "core/instantiate.hpp"

#include <string>
#include <vector>

namespace lacuna::detail {

// Flags are the one way to pass settings that all versions of Kokkos share.
void start_kokkos(int device, int threads, bool is_quiet) {
  std::vector<std::string> flags = {"lacuna"};
  if (is_quiet) flags.emplace_back("--kokkos-disable-warnings");
  if (LACUNA_HAS_GPU != 0 && device >= 0)
    flags.push_back("--kokkos-device-id=" + std::to_string(device));
  if (threads > 0) {
    flags.push_back((KOKKOS_VERSION >= 30700 ? "--kokkos-num-threads=" : "--kokkos-threads=") +
                    std::to_string(threads));
  }
  std::vector<char*> arguments(flags.size() + 1, nullptr);
  for (std::size_t i = 0; i < flags.size(); ++i) arguments[i] = flags[i].data();
  int count = static_cast<int>(flags.size());
  Kokkos::initialize(count, arguments.data());
}

}  // namespace lacuna::detail
