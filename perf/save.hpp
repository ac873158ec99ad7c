#pragma once

#include "workloads.hpp"

/// Under `--save=FOLDER`, a benchmark leaves its inputs and outputs there as tensor files, for
/// perf/peers to run on and compare with. Without it, these do nothing.
namespace lacuna::perf {

/// Writes `name`.tensor. Numbers other than integers and half are written as float.
void save(const std::string& name, const nn::Array& array);
/// Each entry under its own name.
void save(const nn::State& state);
/// `coordinates`, and `grid`: the batch size and the three extents.
void save(const Workload& voxels);

/// For a row-major View in any memory.
template <class View>
void save_view(const std::string& name, const View& view) {
  if (flags().save_folder.empty()) return;
  using T = typename View::non_const_value_type;
  nn::Shape shape;
  for (unsigned axis = 0; axis < static_cast<unsigned>(View::rank); ++axis)
    shape.push_back(view.extent(axis));
  nn::Array array(nn::element_type_of<T>(), shape);
  Kokkos::deep_copy(Vector<T, HostDevice>(static_cast<T*>(array.data()), view.size()),
                    Vector<const T>(view.data(), view.size()));
  save(name, array);
}

}  // namespace lacuna::perf
