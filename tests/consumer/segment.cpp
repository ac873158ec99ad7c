// Linking this shows that the optional part brings libpng and LASzip along.

#include <lacuna/segment/predict.hpp>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc != 4) return 0;
  lacuna::segment::Predictor predictor({}, lacuna::read_checkpoint(argv[1]));
  predictor.label({argv[2]}).save(argv[3]);
}
