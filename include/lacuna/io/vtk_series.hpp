#pragma once

#include <lacuna/io/vtk_levels.hpp>

#include <map>
#include <string>

/// Time series for ParaView. Needs LACUNA_ENABLE_HDF5. `<lacuna/lacuna.hpp>` does not include this
/// header.
namespace lacuna {

/// Adds a step to the series at `path`, or starts one there. The cells and levels may change from
/// step to step, but not the names, widths or types of the fields, and `time` must increase.
///
/// For the path `run.vtkhdf`, write_vtk_levels() puts the step in a new file in the folder
/// `run.steps`. Only then is `run.vtkhdf` replaced, which refers to those files. So a failure or a
/// kill leaves the series as it was. Throws FileError if `path` is some other file. Waits for
/// `exec`.
template <class T, class Device = DefaultDevice>
void append_vtk_series(const Exec<Device>& exec, const std::string& path, double time,
                       const std::map<std::string, VtkLevels<T, Device>>& fields,
                       const VtkOptions& options = {}) {
  detail::with_vtk_hierarchy(exec, "append_vtk_series", fields,
                             [&](const detail::VtkHierarchy& hierarchy) {
                               detail::append_vtk_step(path, time, hierarchy, options);
                             });
}

/// For a run that starts again at `time`: takes the steps at that time and later out of the series,
/// if there is one. Their files stay in the folder. If no step is left, `path` is removed.
/// Collective.
inline void rewind_vtk_series(const std::string& path, double time,
                              const Communicator& ranks = {}) {
  detail::drop_vtk_steps(path, time, ranks);
}

}  // namespace lacuna
