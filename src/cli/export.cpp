#include <lacuna/deploy/trace.hpp>
#include <lacuna/io/checkpoint.hpp>

#include "cli/deployment.hpp"
#include "cli/output.hpp"
#include "cli/runtime.hpp"
#include "io/read_network.hpp"

#include <cinttypes>
#include <cstdio>

namespace lacuna::cli {

void export_model(const ExportArguments& arguments) {
  Output out("export", arguments.out, {arguments.checkpoint}, Output::Kind::result,
             arguments.overwrite);
  const Checkpoint checkpoint = detail::read_network(arguments.checkpoint);

  const KokkosRuntime kokkos({});
  const Exec<DefaultDevice> exec;
  const auto network = rebuild<float>(exec, checkpoint);
  network->eval();
  SetOptions options;
  if (const auto& grid = arguments.grid_size; !grid.empty()) {
    options.domain =
        Domain::bounded({grid.size() == 3 ? grid[0] : 1, grid[grid.size() - 2], grid.back()});
  }
  // Every ready-made network starts with a convolution of one group.
  const std::int64_t channels = network->parameters().front().shape.back();
  const auto example = make_sparse_tensor(exec, Matrix<std::int32_t>("lacuna::cells", 1, 4),
                                          Matrix<float>("lacuna::features", 1, channels), options);
  const Model model =
      trace(exec, *network, example,
            {arguments.is_dense, arguments.is_xyz ? AxisOrder::xyz : AxisOrder::zyx});
  out.save([&] { save_onnx(arguments.out, model, arguments.file); });
  std::printf("Saved %s, with %" PRId64 " parameters\n", out.name(), model.parameter_count());
}

}  // namespace lacuna::cli
