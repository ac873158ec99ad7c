#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/io/vtk_file.hpp>

#include <map>
#include <string>
#include <vector>

namespace lacuna::detail {

/// Levels that have passed check_hierarchy(), from the coarsest to the finest.
struct VtkHierarchy {
  std::vector<std::map<std::string, nn::State>> levels;  ///< each field is a tensor_state()
  std::vector<Index3> ratios;
  Communicator ranks;
};

void write_vtk_hierarchy(const std::string& path, const VtkHierarchy& hierarchy,
                         const VtkOptions& options);
void append_vtk_step(const std::string& path, double time, const VtkHierarchy& hierarchy,
                     const VtkOptions& options);
void drop_vtk_steps(const std::string& path, double time, const Communicator& ranks);

}  // namespace lacuna::detail
