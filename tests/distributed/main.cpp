#define CATCH_CONFIG_RUNNER
#include "distributed/ranks.hpp"

#include "core/start_kokkos.hpp"
#include "distributed/transport.hpp"

#include <cstdlib>

int main(int argc, char** argv) {
  const char* const asked = std::getenv("LACUNA_TEST_THREAD_LEVEL");
  const std::string name = asked != nullptr ? asked : "";
  const int level = name == "multiple"     ? MPI_THREAD_MULTIPLE
                    : name == "serialized" ? MPI_THREAD_SERIALIZED
                                           : MPI_THREAD_FUNNELED;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, level, &provided);
  lacuna::detail::start_kokkos(lacuna::choose_device(lacuna::test::world()), 0);
  // Errors then arrive quickly, and ranks that only wait for a slow one vote all the time.
  lacuna::detail::Transport::of(lacuna::test::world()).protocol.patience =
      std::chrono::milliseconds(3);
  const int status = Catch::Session().run(argc, argv);
  Kokkos::finalize();
  MPI_Finalize();
  return status;
}
