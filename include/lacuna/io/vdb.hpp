#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/io/vdb_file.hpp>

#include <map>
#include <string>
#include <utility>

/// OpenVDB grids in and out. Link `lacuna::vdb`, which is built with LACUNA_ENABLE_OPENVDB.
/// `<lacuna/lacuna.hpp>` does not include this header.
namespace lacuna {

template <class T, class Device = DefaultDevice>
struct VdbGrid {
  /// The active voxels, as one sample, with 1 channel for a scalar grid and 3 for a vector grid.
  SparseTensor<T, Device> tensor;
  VdbProperties properties = {};
};

/// Reads a grid of `float`, `double`, `vec3s` or `vec3d`, and rounds its values to `T`. The name
/// may be empty if the file has one grid. Throws FileError for a file that is damaged, and for a
/// grid of another type or with a frustum transform. Waits for `exec`.
template <class T, class Device = DefaultDevice>
VdbGrid<T, Device> read_vdb(const Exec<Device>& exec, const std::string& path,
                            const std::string& name = "", const VdbReadOptions& options = {}) {
  const detail::CallName call("read_vdb");
  return options.communicator.together([&] {
    detail::VdbState grid = detail::read_vdb_file(path, name, options);
    Checkpoint holder;
    holder.source = path;
    holder.communicator = options.communicator;
    holder.tensors[name] = std::move(grid.tensor);
    return VdbGrid<T, Device>{restore_tensor<T, Device>(exec, holder, name), grid.properties};
  });
}

/// Writes grids by name, in `double` if `T` is that and otherwise in `float`. They may lie on
/// different sets. Each transform is scaled by its set's stride tag. With a signed background, each
/// inactive region gets the sign of the active cells around it. Rank 0 gathers the cells of all
/// ranks, and writes them with its own properties. The file appears only once it is whole. Waits
/// for `exec`.
template <class T, class Device = DefaultDevice>
void write_vdb(const Exec<Device>& exec, const std::string& path,
               const std::map<std::string, VdbGrid<T, Device>>& grids) {
  const detail::CallName call("write_vdb");
  if (grids.empty()) throw InvalidArgument("lacuna::write_vdb: got no grids, expected some");
  const Communicator& ranks = grids.begin()->second.tensor.coords().communicator();
  ranks.together([&] {
    std::map<std::string, detail::VdbState> states;
    for (const auto& [name, grid] : grids) {
      if (grid.tensor.coords().communicator() != ranks) {
        throw InvalidArgument("lacuna::write_vdb: '" + name + "' and '" + grids.begin()->first +
                              "' have different communicators, expected the same one");
      }
      states[name] = {tensor_state(exec, grid.tensor), grid.properties};
    }
    detail::write_vdb_file(path, states, ranks);
  });
}

}  // namespace lacuna
