#pragma once

#include "cli/program.hpp"
#include "io/tensor_file.hpp"
#include "support/other_networks.hpp"

namespace lacuna::test {

/// A directory with a frame for the model "net": the features of input i in "f<i>", and its indices
/// in "i<i>".
struct FrameFiles : Scratch {
  using Tensors = std::vector<SparseTensor<float>>;

  template <class T>
  void write_matrix(const std::string& name, const std::vector<T>& values,
                    std::int64_t columns) const {
    const auto* const bytes = reinterpret_cast<const char*>(values.data());
    detail::write_tensor_file(
        path(name), {std::is_integral_v<T> ? detail::FileType::int32 : detail::FileType::float32,
                     {static_cast<std::int64_t>(values.size()) / columns, columns},
                     {bytes, bytes + values.size() * sizeof(T)}});
  }

  void write_frame(const Tensors& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const SparseTensor<float>& x = inputs[i];
      write_matrix("f" + std::to_string(i), download<float>(x.features()), x.channels());
      write_matrix("i" + std::to_string(i), flat_cells(x.coords()), 1 + x.coords().axes());
    }
  }

  /// The values of a saved output, whose file is then removed.
  [[nodiscard]] Values take(const std::string& name) const {
    const detail::TensorFile file = detail::read_tensor_file(path(name));
    std::filesystem::remove(path(name));
    Values values;
    detail::visit_values(file, [&](const auto* stored) {
      for (std::size_t i = 0; i < file.bytes.size() / sizeof *stored; ++i) {
        values.push_back(static_cast<double>(stored[i]));
      }
    });
    return values;
  }

  /// `infer` must save the module's rows in the module's order, and no indices for a list.
  void check_infer(nn::Module<float>& network, const Tensors& inputs, const std::string& flags,
                   int ranks, double tolerance = 1e-5) const {
    write_frame(inputs);
    const Outcome outcome = run_program(*this, "infer --onnx=net " + flags, ranks);
    INFO(flags << "\n" << outcome.text);
    REQUIRE(outcome.status == 0);
    const std::vector<std::string> names = load_onnx(path("net")).output_names();
    const auto expected = network(Instance(), inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string stem = "output" + std::to_string(i) + "_" + names.at(i);
      const CoordinateSet<> set = expected[i].coords();
      CHECK_THAT(take(stem + ".tensor"), is_within(tolerance, values_of(expected[i].tensor())));
      if (detail::is_list(set)) {
        CHECK_FALSE(std::filesystem::exists(path(stem + ".indices.tensor")));
      } else {
        const std::vector<std::int32_t> cells = flat_cells(set);
        CHECK(take(stem + ".indices.tensor") == Values(cells.begin(), cells.end()));
      }
    }
  }
};

/// On no launcher if `ranks` is 0.
inline void check_infer_on_any_network(int ranks) {
  const FrameFiles files;
  for (const bool shares_cells : {true, false}) {
    GatedUNet<float> unet;
    save_onnx(files.path("net"), traced_unet(unet, shares_cells));
    files.check_infer(
        unet, UNetFrame(2, 300, 3, shares_cells).tensors<float>(),
        shares_cells ? "--feature=f0,f1 --indice=i0" : "--feature=f0,f1 --indice=i0,i1", ranks);
  }

  PointNetwork<float> points;
  save_traced(files.path("net"), points, {list_of<float>(9, 4)});
  files.check_infer(points, {list_of<float>(40, 4)}, "--feature=f0", ranks);
  const auto scan = download<float>(list_of<float>(2, 4).features());
  const std::string scan_path =
      files.write("scan.bin", {reinterpret_cast<const char*>(scan.data()), 4 * scan.size()});
  files.check_infer(points, {list_of<float>(2, 4)}, scan_path, ranks);

  TwoLevels<float> levels;
  save_traced(files.path("net"), levels, two_levels_inputs<float>(8));
  files.check_infer(levels, two_levels_inputs<float>(12),
                    "--feature=f0,f1 --indice=i0,i1 --grid_size=12,12,12,6,6,6", ranks);

  SpaceTime<float> space_time;
  save_traced(files.path("net"), space_time, space_time_inputs<float>(6));
  files.check_infer(space_time, space_time_inputs<float>(20),
                    "--feature=f0,f1,f2 --indice=i0,i1 --grid_size=4,4,4,4", ranks);
}

}  // namespace lacuna::test
