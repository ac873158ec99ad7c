#pragma once

#include <lacuna/io/checkpoint.hpp>
#include <lacuna/io/vtk_file.hpp>

#include <map>
#include <string>

/// Fields for ParaView. Needs LACUNA_ENABLE_HDF5.
namespace lacuna {

/// Writes tensors on one set as the cell data of a VTKHDF unstructured grid. Cells of one sample
/// that touch share their corners, also between ranks, so VTK can take contours and gradients. The
/// path should end in `.vtkhdf`. With several samples there is also an array `batch`. The file
/// appears as a checkpoint does, only once it is whole. Waits for `exec`.
template <class T, class Device = DefaultDevice>
void write_vtk(const Exec<Device>& exec, const std::string& path,
               const std::map<std::string, SparseTensor<T, Device>>& fields,
               const VtkOptions& options = {}) {
  if (fields.empty()) throw InvalidArgument("lacuna::write_vtk: got no fields, expected some");
  const CoordinateSet<Device>& coords = fields.begin()->second.coords();
  coords.communicator().together([&] {
    std::map<std::string, nn::State> states;
    for (const auto& [name, field] : fields) {
      if (!same_coords(field.coords(), coords)) {
        throw InvalidArgument("lacuna::write_vtk: '" + name + "' and '" + fields.begin()->first +
                              "' lie on different sets, expected one shared set");
      }
      states[name] = tensor_state(exec, field);
    }
    detail::write_vtk_file(path, states, options, coords.communicator());
  });
}

}  // namespace lacuna
