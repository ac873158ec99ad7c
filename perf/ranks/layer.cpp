// One layer on a shell that all ranks share.

#include "distributed/transport.hpp"
#include "support.hpp"

#include <cmath>
#include <cstdio>

namespace lacuna::perf {
namespace {

/// The three products are derivatives of one sum, so each gives that sum again.
void check_products(const Instance& exec, const SparseTensor<float>& x,
                    const Weights<float>& weights, const SparseTensor<float>& y,
                    const SparseTensor<float>& dx, const Weights<float>& dw) {
  const auto flat = [&](const Weights<float>& values) {
    return make_row_tensor(exec, Matrix<float>(values.data(), values.size(), 1));
  };
  const double expected = item(exec, dot(exec, y, y));
  for (const double found :
       {item(exec, dot(exec, x, dx)), item(exec, dot(exec, flat(weights), flat(dw)))}) {
    if (!(expected > 0 && std::abs(found / expected - 1) < 1e-4))
      throw Error("a gradient is not the layer's adjoint");
  }
}

/// So that a plan pays for finding its neighbours, as the first of a run does, or one after a jump.
void forget_neighbors(const Communicator& ranks) {
  detail::Transport::of(ranks).protocol.neighborhood = nullptr;
}

}  // namespace

void measure_layer(const Communicator& ranks, int channels, int radius, int repeats) {
  const Instance exec;
  const Geometry geometry = Geometry::submanifold(3);
  const double memory_before = peak_mebibytes();
  const SetOptions options = shared_by(ranks, Domain::bounded(2 * radius + 4));
  const Matrix<std::int32_t> cells = slab_of_shell(ranks, radius);
  const auto make = [&] {
    const KernelMap<> map(exec, CoordinateSet<>(exec, cells, options), geometry);
  };
  const double searching = milliseconds(repeats, [&] {
    forget_neighbors(ranks);
    make();
  });
  const double making = milliseconds(repeats, make);
  CoordinateSet<> set(exec, cells, options);
  const double balancing = milliseconds(repeats, [&] { balanced_coords(exec, set); });
  std::vector<CoordinateSet<>> fresh;  // each has no map, hash table or bricks yet
  fresh.reserve(repeats);
  for (int i = 0; i < repeats; ++i) fresh.push_back(balanced_coords(exec, set));
  HaloSize halo;
  const double mapping = milliseconds(repeats, [&] {
    set = fresh.back();
    fresh.pop_back();
    halo = KernelMap<>(exec, set, geometry).halo();
  });
  release_cached_memory();

  const SparseTensor<float> x(set, Matrix<float>("x", set.capacity(), channels));
  const Weights<float> weights("weights", channels, 3, 3, 3, channels);
  fill_random(exec, x.features(), ranks.rank());
  fill_random(exec, weights, 1000000, 0.05);

  {
    const auto y = convolve(exec, x, weights, geometry);
    check_products(exec, x, weights, y, convolve_input_gradient(exec, y, weights, geometry, set),
                   convolve_weight_gradient(exec, x, y, geometry));
  }
  const double forward = milliseconds(repeats, [&] { convolve(exec, x, weights, geometry); });
  const auto y = convolve(exec, x, weights, geometry);
  const double backward = milliseconds(repeats, [&] {
    convolve_input_gradient(exec, y, weights, geometry, set);
    convolve_weight_gradient(exec, x, y, geometry);
  });

  const double memory = over_ranks(peak_mebibytes() - memory_before, MPI_MAX);
  // Counting pairs takes a second table, so it comes after the memory is read.
  if (radius == 254 && KernelMap<>(exec, set, geometry).pairs(exec) != 12'910'488)
    throw Error("the shell has the wrong pairs");
  const double ghosts = over_ranks(halo.received_rows, MPI_MAX);
  const double rim = over_ranks(halo.rim_rows, MPI_MAX);
  const double peers = over_ranks(halo.peers, MPI_MAX);
  if (ranks.rank() != 0) return;
  std::printf(
      "ranks %d threads %d voxels %ld channels %d | ms: forward %.2f backward %.2f map %.2f "
      "set and map %.2f with search %.2f balance %.2f | "
      "most on a rank: MiB %.0f ghosts %.0f rim %.0f peers %.0f\n",
      ranks.size(), Exec<HostDevice>().concurrency(), static_cast<long>(set.global_rows(exec)),
      channels, forward, backward, mapping, making, searching, balancing, memory, ghosts, rim,
      peers);
}

}  // namespace lacuna::perf
