// Writes files for the tests that check them with OpenVDB and VTK themselves, on one rank or many.
//
//   copy IN GRID OUT [X Y Z]   an OpenVDB grid, read into a bounded domain if one is given
//   blur IN GRID OUT           the same through a convolution
//   sphere FOLDER              levels.vtkhdf and the series run.vtkhdf, of a signed distance

#include <lacuna/io/vdb.hpp>
#include <lacuna/io/vtk_series.hpp>

#include "core/start_kokkos.hpp"
#include "support/tensors.hpp"

#include <cmath>
#include <cstdlib>
#include <numeric>

namespace lacuna::test {
namespace {

using Words = std::vector<std::string>;

#if defined(LACUNA_TEST_OPENVDB)
void pass_grid(const Words& words, const Communicator& ranks) {
  const Instance exec;
  VdbReadOptions options;
  options.communicator = ranks;
  if (words.size() == 7)
    options.domain =
        Domain::bounded({std::stoi(words[4]), std::stoi(words[5]), std::stoi(words[6])});
  VdbGrid<float> grid = read_vdb<float>(exec, words.at(1), words.at(2), options);
  if (words[0] == "blur") {
    Values taps(27);  // 1 to 27 over their sum, so that no two axes or directions are alike
    std::iota(taps.begin(), taps.end(), 1);
    for (double& tap : taps) tap /= 378;
    ConvOptions<float> settings;
    settings.background = grid.properties.background;
    grid.tensor = convolve(exec, grid.tensor, upload<Weights<float>>(taps, 1, 3, 3, 3, 1),
                           Geometry::submanifold(3), settings);
  }
  write_vdb<float>(exec, words.at(3), {{"result", grid}});
}
#endif

#if defined(LACUNA_ENABLE_HDF5)
/// The distance from a sphere about the origin, in a box of 24^3 coarse cells. The fine level has
/// the cells near the sphere on one side of a plane, and so covers some coarse cells only in part.
SparseTensor<double> sphere_level(double radius, int refinement, const Communicator& ranks) {
  Cells cells;
  Values values;
  const int edge = 24 * refinement;
  for (int i = ranks.rank(); i < edge * edge * edge; i += ranks.size()) {
    const Cell cell = {0, i / edge / edge - edge / 2, i / edge % edge - edge / 2,
                       i % edge - edge / 2};
    const double distance =
        std::hypot(cell[1] + 0.5, cell[2] + 0.5, cell[3] + 0.5) / refinement - radius;
    if (refinement > 1 && (std::abs(distance) > 2 || cell[1] < 1)) continue;
    cells.push_back(cell);
    values.push_back(distance);
  }
  SetOptions options;
  options.refinement = refinement;
  options.communicator = ranks;
  return make_tensor<double>(cells, values, options);
}

void write_spheres(const std::string& folder, const Communicator& ranks) {
  const Instance exec;
  const VtkOptions options = {{0.5, 0.5, 0.5}, {1, 2, 3}};
  const auto coarse = [&](double radius) { return sphere_level(radius, 1, ranks); };
  const auto fine = [&](double radius) { return sphere_level(radius, 2, ranks); };
  write_vtk_levels<double>(exec, folder + "/levels.vtkhdf", {{"phi", {coarse(8), fine(8)}}},
                           options);

  const std::string path = folder + "/run.vtkhdf";
  SetOptions shared;
  shared.communicator = ranks;
  VtkOptions points = options;
  points.as_points = true;
  append_vtk_series<double>(exec, path, 0, {{"phi", {coarse(5), fine(5)}}}, options);
  append_vtk_series<double>(exec, path, 0.25, {{"phi", make_tensor<double>({}, {}, shared)}});
  append_vtk_series<double>(exec, path, 0.5, {{"phi", coarse(6)}}, points);
  append_vtk_series<double>(exec, path, 0.75, {{"phi", coarse(2)}}, options);
  rewind_vtk_series(path, 0.6, ranks);
  append_vtk_series<double>(exec, path, 0.7, {{"phi", {coarse(8), fine(8)}}}, options);
}
#endif

int run_tool(const Words& words, [[maybe_unused]] const Communicator& ranks) try {
#if defined(LACUNA_TEST_OPENVDB)
  if (words.at(0) != "sphere") pass_grid(words, ranks);
#endif
#if defined(LACUNA_ENABLE_HDF5)
  if (words.at(0) == "sphere") write_spheres(words.at(1), ranks);
#endif
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace lacuna::test

int main(int argc, char** argv) {
  lacuna::Communicator ranks;
#if defined(LACUNA_ENABLE_MPI)
  const bool is_launched = std::getenv("LACUNA_TEST_LAUNCHED") != nullptr;
  if (is_launched) {
    MPI_Init(&argc, &argv);
    ranks = lacuna::make_communicator(MPI_COMM_WORLD);
  }
#endif
  lacuna::detail::start_kokkos(lacuna::choose_device(ranks), 0, true);
  const int status = lacuna::test::run_tool({argv + 1, argv + argc}, ranks);
  Kokkos::finalize();
#if defined(LACUNA_ENABLE_MPI)
  if (is_launched) MPI_Finalize();
#endif
  return status;
}
