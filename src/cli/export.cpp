#include "cli/deployment.hpp"
#include "cli/output.hpp"
#include "cli/runtime.hpp"
#include "deploy/checkpoint_model.hpp"
#include "io/read_network.hpp"
#include "io/strings.hpp"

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
  std::string why_no_points;
  const Model model = detail::checkpoint_model(
      {}, checkpoint, domain,
      {arguments.is_dense, arguments.is_xyz ? AxisOrder::xyz : AxisOrder::zyx}, &why_no_points);
  out.save([&] { save_onnx(arguments.out, model, arguments.file); });
  std::printf("Saved %s, with %" PRId64 " parameters\n", out.name(), model.parameter_count());
  if (const auto& preprocessing = model.preprocessing()) {
    std::string columns;
    for (const std::string& name : preprocessing->column_names())
      columns += (columns.empty() ? "" : ", ") + detail::printable(name);
    std::printf("It takes raw points of %s, and gives each one of %zu classes\n", columns.c_str(),
                preprocessing->class_ids.size());
  } else if (!why_no_points.empty()) {
    std::fprintf(
        stderr, "warning: the model takes voxels and no raw points, because of %s\n",
        arguments.grid_size.empty() ? detail::printable(why_no_points).c_str() : "--grid_size");
  }
}

}  // namespace lacuna::cli
