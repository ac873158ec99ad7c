// Each row of the matrix lists one triplet for each weight that it uses. Summing them as triplets
// sorts the columns, and merges the taps that a short periodic axis sends to one cell.

#include <lacuna/matrix/batch_build.hpp>
#include <lacuna/ops/assemble.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "matrix/build_pattern.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "assemble_convolution";

template <class T>
struct ListWeights {
  const std::int32_t* neighbors;  ///< [output rows, taps]
  const T* weights;               ///< [outputs, taps, group_inputs]
  std::int32_t taps;
  std::int32_t outputs;
  std::int32_t inputs;
  std::int32_t groups;
  bool keep_zeros;

  std::int32_t* counts;
  // Until these are given, it only counts.
  const std::int32_t* offsets = nullptr;
  std::int32_t* indices = nullptr;
  T* values = nullptr;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    const std::int64_t cell = row / outputs;
    const auto channel = static_cast<std::int32_t>(row % outputs);
    const std::int32_t group_inputs = inputs / groups;
    const std::int32_t first_input = channel / (outputs / groups) * group_inputs;
    std::int64_t next = offsets != nullptr ? offsets[row] : 0;
    for (std::int32_t tap = 0; tap < taps; ++tap) {
      const std::int32_t neighbor = neighbors[cell * taps + tap];
      if (neighbor == not_found) continue;
      const T* const own = weights + (std::int64_t{channel} * taps + tap) * group_inputs;
      for (std::int32_t i = 0; i < group_inputs; ++i) {
        if (own[i] == T(0) && !keep_zeros) continue;
        if (offsets != nullptr) {
          indices[3 * next] = 0;
          indices[3 * next + 1] = static_cast<std::int32_t>(row);
          indices[3 * next + 2] = neighbor * inputs + first_input + i;
          values[next] = own[i];
        }
        ++next;
      }
    }
    if (offsets == nullptr) counts[row] = static_cast<std::int32_t>(next);
  }
};

template <class View>
void check_weights(const View& weights, const Geometry& geometry, std::int32_t groups) {
  const Index3 kernel = geometry.filter_shape();
  if (weights.size() == 0 || weights.span() != weights.size() ||
      weights.extent_int(1) != kernel[0] || weights.extent_int(2) != kernel[1] ||
      weights.extent_int(3) != kernel[2]) {
    fail(name, "got weights of [", weights.extent(0), ", ", weights.extent(1), ", ",
         weights.extent(2), ", ", weights.extent(3), ", ", weights.extent(4),
         "], expected contiguous [outputs, ", kernel[0], ", ", kernel[1], ", ", kernel[2],
         ", inputs / groups]");
  }
  if (groups < 1 || weights.extent_int(0) % groups != 0) {
    fail(name, "got ", groups, " groups, expected a divisor of the ", weights.extent(0),
         " output channels");
  }
}

template <class T, class Device>
Matrices<T, Device> assemble_own_rows(const Exec<Device>& exec, const KernelMap<Device>& map,
                                      const Weights<const T, Device>& weights,
                                      const AssemblyOptions& options) {
  const Region region("lacuna::assemble_convolution");
  check_weights(weights, map.geometry(), options.groups);
  const std::int32_t outputs = weights.extent_int(0);
  const std::int64_t inputs = std::int64_t{weights.extent_int(4)} * options.groups;
  const std::int64_t rows = std::int64_t{map.output().rows(exec)} * outputs;
  const std::int64_t columns = (map.input().rows(exec) + map.halo().received_rows) * inputs;
  if (!fits_int32(rows) || !fits_int32(columns)) {
    fail(name, "got a matrix of ", rows, "x", columns, ", expected sizes that fit in int32");
  }

  const auto neighbors = map.neighbors(exec);
  const auto counts = allocate_buffer<std::int32_t, Device>(exec, name, rows);
  ListWeights<T> list{neighbors.data(),
                      weights.data(),
                      map.geometry().taps(),
                      outputs,
                      static_cast<std::int32_t>(inputs),
                      options.groups,
                      options.keep_zeros,
                      counts.data};
  for_each_index(exec, "lacuna::assemble_convolution::count", rows, list);

  const RowOffsets listed = offsets_of_counts<Device>(exec, name, counts);
  const std::int64_t total = listed.total;
  const auto indices = allocate_buffer<std::int32_t, Device>(exec, name, 3 * total);
  const auto values = allocate_buffer<T, Device>(exec, name, total);
  list.offsets = listed.offsets.data;
  list.indices = indices.data;
  list.values = values.data;
  for_each_index(exec, "lacuna::assemble_convolution::list", rows, list);
  return sum_triplets<T, Device>(
      exec, name, {1, static_cast<std::int32_t>(rows), static_cast<std::int32_t>(columns)},
      {indices.data, {total, 3, 1}, {3, 1, 1}}, {values.data, {total, 1, 1}}, TripletUnit::scalar);
}

}  // namespace

template <class T, class Device>
Matrices<T, Device> assemble(const Exec<Device>& exec, const KernelMap<Device>& map,
                             const Weights<const T, Device>& weights,
                             const AssemblyOptions& options) {
  return collective_call(map.input().communicator(),
                         [&] { return assemble_own_rows<T, Device>(exec, map, weights, options); });
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(assemble<T, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
