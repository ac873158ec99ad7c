// A public model on a real scan, through the program, against an independent float64 result.

#include "cli/program.hpp"
#include "io/tensor_file.hpp"
#include "support/catch.hpp"

#include <hdf5.h>

#include <cmath>

namespace lacuna::test {
namespace {

std::vector<double> read_dataset(const std::string& path, const char* name) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  REQUIRE(file >= 0);
  const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
  const hid_t space = H5Dget_space(dataset);
  std::vector<double> values(H5Sget_simple_extent_npoints(space));
  REQUIRE(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0);
  H5Sclose(space);
  H5Dclose(dataset);
  H5Fclose(file);
  return values;
}

std::vector<double> expected_grid(const std::string& path) {
  const std::vector<double> cells = read_dataset(path, "coords");
  const std::vector<double> features = read_dataset(path, "features");
  constexpr std::size_t channels = 128;
  constexpr std::size_t volume = 2UL * 200 * 176;
  std::vector<double> grid(channels * volume);
  for (std::size_t i = 0; i < features.size(); ++i) {
    const double* const cell = &cells.at(i / channels * 4);
    grid.at(i % channels * volume +
            static_cast<std::size_t>((cell[1] * 200 + cell[2]) * 176 + cell[3])) = features[i];
  }
  return grid;
}

}  // namespace

TEST_CASE("SECOND on a KITTI scan matches its float64 result") {
  const auto stem = public_data("models/second_kitti");
  if (!stem) return;
  const std::vector<double> expected = expected_grid(*stem + ".expected.h5");
  // The expected values are below 8 and stored in float32, which alone moves them by up to 2^-22.
  for (const auto& [precision, tolerance] :
       {std::pair<std::string, double>{"f16", 0.01}, {"f32", 1e-4}, {"f64", 0x1p-21}}) {
    const Scratch directory;
    const Outcome outcome = run_program(
        directory, "infer --onnx='" + *stem + ".scn.onnx' --feature='" + *stem +
                       ".features.tensor' --indice='" + *stem +
                       ".indices_zyx.tensor' --grid_size=41,1600,1408 --precision=" + precision);
    INFO(outcome.text);
    const auto output = detail::read_tensor_file(directory.path("output0_13.tensor"));
    REQUIRE(output.shape == std::vector<std::int64_t>{1, 128, 2, 200, 176});
    double worst = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const float value = precision == "f16" ? static_cast<float>(output.values<half>()[i])
                                             : output.values<float>()[i];
      worst = std::max(worst, std::isnan(value) ? HUGE_VAL : std::abs(value - expected[i]));
    }
    std::printf("%s: largest error %.3g\n", precision.c_str(), worst);
    CHECK(worst <= tolerance);
  }
}

}  // namespace lacuna::test
