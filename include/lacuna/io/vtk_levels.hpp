#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/io/detail/vtk_hierarchy.hpp>
#include <lacuna/ops/refinement.hpp>

#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

/// Levels of refinement for ParaView. Needs LACUNA_ENABLE_HDF5. `<lacuna/lacuna.hpp>` does not
/// include this header.
namespace lacuna {

/// One field on each level, from the coarsest to the finest, as in `{coarse, fine}`. A single
/// tensor is a field with one level.
template <class T, class Device = DefaultDevice>
struct VtkLevels {
  VtkLevels(const SparseTensor<T, Device>& only) : tensors(1, only) {}
  VtkLevels(std::initializer_list<SparseTensor<T, Device>> levels) : tensors(levels) {}
  VtkLevels(std::vector<SparseTensor<T, Device>> levels) : tensors(std::move(levels)) {}

  std::vector<SparseTensor<T, Device>> tensors;
};

namespace detail {

/// Checks the fields, and gives `write` their VtkHierarchy, all as one collective call.
template <class T, class Device, class Write>
void with_vtk_hierarchy(const Exec<Device>& exec, const char* function,
                        const std::map<std::string, VtkLevels<T, Device>>& fields,
                        const Write& write) {
  const CallName call(function);
  const auto refuse = [function](const std::string& reason) {
    throw InvalidArgument(std::string("lacuna::") + function + ": " + reason);
  };
  if (fields.empty()) refuse("got no fields, expected some");
  const std::string& first = fields.begin()->first;
  std::vector<CoordinateSet<Device>> sets;
  for (const auto& level : fields.begin()->second.tensors) sets.push_back(level.coords());
  if (sets.empty()) refuse("'" + first + "' has no levels, expected some");
  const Communicator ranks = sets.front().communicator();
  const auto check = [&](const std::string& name, const VtkLevels<T, Device>& field) {
    const std::string both = "'" + name + "' and '" + first + "'";
    if (field.tensors.size() != sets.size())
      refuse(both + " have different numbers of levels, expected the same");
    for (std::size_t level = 0; level < sets.size(); ++level) {
      if (!same_coords(field.tensors[level].coords(), sets[level])) {
        refuse(both + " lie on different sets on level " + std::to_string(level) +
               ", expected one shared set");
      }
      if (field.tensors[level].channels() != field.tensors.front().channels())
        refuse("the levels of '" + name + "' differ in their channels, expected the same number");
      if (sets[level].communicator() != ranks)
        refuse("the levels have different communicators, expected the same one");
    }
  };
  ranks.together([&] {
    for (const auto& [name, field] : fields) check(name, field);
    VtkHierarchy hierarchy{{}, check_hierarchy(exec, sets), ranks};
    hierarchy.levels.resize(sets.size());
    for (const auto& [name, field] : fields) {
      for (std::size_t level = 0; level < sets.size(); ++level)
        hierarchy.levels[level][name] = tensor_state(exec, field.tensors[level]);
    }
    write(hierarchy);
  });
}

}  // namespace detail

/// write_vtk() for levels that pass check_hierarchy(). They form one grid in which no cells
/// overlap: a cell that finer cells cover is left out, and of one that they cover in part, the rest
/// is drawn as cells of the finer size with the coarse value. The array `level` tells which level
/// each value came from, counted from 0. Waits for `exec`.
template <class T, class Device = DefaultDevice>
void write_vtk_levels(const Exec<Device>& exec, const std::string& path,
                      const std::map<std::string, VtkLevels<T, Device>>& fields,
                      const VtkOptions& options = {}) {
  detail::with_vtk_hierarchy(exec, "write_vtk_levels", fields,
                             [&](const detail::VtkHierarchy& hierarchy) {
                               detail::write_vtk_hierarchy(path, hierarchy, options);
                             });
}

}  // namespace lacuna
