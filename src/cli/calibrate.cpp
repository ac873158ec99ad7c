#include <lacuna/coords/row_list.hpp>
#include <lacuna/deploy/calibration.hpp>
#include <lacuna/deploy/voxelized_points.hpp>

#include "cli/frames.hpp"
#include "cli/output.hpp"
#include "cli/runtime.hpp"
#include "core/buffer.hpp"
#include "runtime/input_set.hpp"

#include <cstdio>

namespace lacuna::cli {
namespace {

template <class T>
Matrix<T> uploaded(const void* values, std::int64_t rows, std::int32_t columns) {
  Matrix<T> matrix("lacuna::calibrate", rows, columns);
  detail::upload_bytes<DefaultDevice>({}, values, matrix.data(),
                                      rows * columns * std::int64_t{sizeof(T)});
  return matrix;
}

/// Of repeated coordinates, they keep the first.
std::vector<SparseTensor<float>> tensors_of(const Frames& frames, const Frame& frame) {
  const Exec<DefaultDevice> exec;
  const detail::Graph& graph = detail::ModelAccess::data(frames.model()).graph;
  std::vector<SparseTensor<float>> inputs;
  for (std::size_t i = 0; i < frame.size(); ++i) {
    const detail::Voxels& voxels = frame[i];
    const auto& input = *graph.nodes[i].op.as<detail::InputOp>();
    const auto features = uploaded<float>(voxels.features.data(), voxels.rows, voxels.channels);
    if (input.is_list) {
      inputs.emplace_back(row_list(exec, voxels.rows), features);
      continue;
    }
    const auto x = make_sparse_tensor(
        exec, uploaded<std::int32_t>(voxels.cells.data(), voxels.rows, voxels.columns), features,
        detail::set_options(input, frames.grids()[i], batch_size_of(frame), {}), Repeats::first);
    inputs.push_back(input.cells_of < 0 ? x : x.with_coords(exec, inputs[input.cells_of].coords()));
  }
  return inputs;
}

SparseTensor<float> voxels_of(const Preprocessing& preprocessing, const detail::Voxels& points,
                              bool allows_unlike) {
  return VoxelizedPoints({}, preprocessing,
                         uploaded<double>(points.features.data(), points.rows, points.channels),
                         {allows_unlike})
      .voxels();
}

}  // namespace

void calibrate(const CalibrateArguments& arguments) {
  const Frames frames(arguments.frames, false);
  Output out("calibrate", arguments.out, frames.paths(), Output::Kind::result, arguments.overwrite);

  const KokkosRuntime kokkos({});
  Calibration calibration(frames.model());
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Frame frame = frames.read(index, detail::ScalarType::f32, {});
    try {
      const auto& preprocessing = frames.model().preprocessing();
      if (preprocessing && frames.are_raw_points()) {
        calibration.add_frame(
            {}, {voxels_of(*preprocessing, frame.front(), arguments.frames.allows_unlike)});
      } else {
        calibration.add_frame({}, tensors_of(frames, frame));
      }
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(arguments.frames.onnx + " on " + frame.front().feature_source.path +
                            ": " + error.what());
    }
  }
  out.save([&] { save_onnx(arguments.out, calibration.result(), {{}, arguments.weights}); });
  std::printf("Saved %s, with ranges from %zu frame%s\n", out.name(), frames.size(),
              frames.size() == 1 ? "" : "s");
}

}  // namespace lacuna::cli
