#include "cli/deployment.hpp"
#include "cli/output.hpp"
#include "cli/runtime.hpp"
#include "deploy/checkpoint_model.hpp"
#include "io/read_network.hpp"

#include <cinttypes>
#include <cstdio>

namespace lacuna::cli {

void export_model(const ExportArguments& arguments) {
  Output out("export", arguments.out, {arguments.checkpoint}, Output::Kind::result,
             arguments.overwrite);
  const Checkpoint checkpoint = detail::read_network(arguments.checkpoint);

  const KokkosRuntime kokkos({});
  Domain domain;
  if (const auto& grid = arguments.grid_size; !grid.empty()) {
    domain = Domain::bounded({grid.size() == 3 ? grid[0] : 1, grid[grid.size() - 2], grid.back()});
  }
  const Model model = detail::checkpoint_model(
      {}, checkpoint, domain,
      {arguments.is_dense, arguments.is_xyz ? AxisOrder::xyz : AxisOrder::zyx});
  out.save([&] { save_onnx(arguments.out, model, arguments.file); });
  std::printf("Saved %s, with %" PRId64 " parameters\n", out.name(), model.parameter_count());
}

}  // namespace lacuna::cli
