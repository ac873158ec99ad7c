#define CATCH_CONFIG_RUNNER
#include "distributed/ranks.hpp"

#include "core/start_kokkos.hpp"

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  lacuna::detail::start_kokkos(lacuna::choose_device(lacuna::test::world()), 0);
  const int status = Catch::Session().run(argc, argv);
  Kokkos::finalize();
  MPI_Finalize();
  return status;
}
