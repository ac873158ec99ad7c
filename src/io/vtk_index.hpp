#pragma once

#include <lacuna/nn/state.hpp>

#include <map>
#include <string>
#include <vector>

/// The file of a time series. It holds the times, and gives the arrays of all steps, one after
/// another, as HDF5 virtual datasets whose values lie in the steps' own files. Everything here is
/// for one rank, and throws FileError.
namespace lacuna::detail {

/// HDF5 is slow to write a long list of sources. So each *group* of this many steps gets an index
/// of its own, which is a single source.
constexpr std::size_t vtk_group_steps = 64;

/// A grid of one partition.
struct VtkStep {
  double time = 0;
  std::string file;  ///< relative to the folder of the index
  std::int64_t cells = 0;
  std::int64_t points = 0;
  std::int64_t corners = 0;     ///< of all cells together
  std::string group_file = {};  ///< only in the last step of a group
};

/// The type of an array and the shape of one of its rows.
using VtkForm = std::pair<nn::ElementType, nn::Shape>;

struct VtkIndex {
  std::map<std::string, VtkForm> cell_data;
  std::vector<VtkStep> steps;
};

/// Empty if there is no such file.
VtkIndex read_vtk_index(const char* operation, const std::string& path);
/// An index of the one step that this file holds, without its time or file.
VtkIndex describe_vtk_step(const char* operation, const std::string& path);
void write_vtk_index(const char* operation, const std::string& path, const VtkIndex& index);

}  // namespace lacuna::detail
