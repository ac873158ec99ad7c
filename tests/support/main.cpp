#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

#include <Kokkos_Core.hpp>

#include <algorithm>
#include <optional>
#include <string>

int main(int argc, char** argv) {
  Catch::Session session;
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;

  // Listing the cases needs no device.
  std::optional<Kokkos::ScopeGuard> kokkos;
  const bool is_listing = std::any_of(argv, argv + argc, [](const char* argument) {
    return std::string(argument).rfind("--list", 0) == 0;
  });
  int program_only = 1;
  if (!is_listing) kokkos.emplace(program_only, argv);
  return session.run();
}
