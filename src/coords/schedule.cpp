// In a sorted table of a lidar scan, one tile has 2 taps and another 27. Dealt to the processors as
// they come, the tiles leave the busiest with a third more work than the average, or worse. So the
// heavy ones go first, and the others by falling cost within each sorted run, which keeps its rows
// in the cache. A smooth surface's tiles are alike, and keep their order, which suits the cache
// better still. No result depends on this order.

#include "coords/schedule.hpp"

#include "coords/row_order.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {
namespace {

#if defined(KOKKOS_ENABLE_CUDA)
/// A counting sort of the strips, in one block.
struct SortStrips {
  static constexpr int threads = 1024;
  static constexpr int strip = Neighbors::strip;
  static constexpr int run_strips = (1 << sorted_run_shift) / strip;
  static constexpr int most_runs = 16;
  static constexpr int grades = 32;
  static constexpr int bins = (1 + most_runs) * grades;
  static_assert(bins <= threads);

  Neighbors stored;
  std::int32_t* shifts;

  /// Its taps, on a scale from 0 to `grades - 1`.
  __device__ int grade_of(int index) const {
    int taps = 0;
    for (int first = 0; first < stored.taps; first += Neighbors::group)
      taps += count_bits(stored.tile_mask(index * strip, strip, first));
    return static_cast<int>(std::int64_t{taps} * (grades - 1) / stored.taps);
  }

  __device__ void operator()(std::int64_t /*index*/) const {
    __shared__ std::uint8_t grade[most_runs * run_strips];
    __shared__ int counts[bins];
    __shared__ int places[bins];
    __shared__ int total;
    __shared__ int total_squares;
    const int thread = threadIdx.x;
    const int whole = stored.rows.get() / strip;  // the others keep their places
    if (thread < bins) counts[thread] = 0;
    if (thread == 0) total = total_squares = 0;
    __syncthreads();

    int sum = 0;
    int squares = 0;
    for (int i = thread; i < whole; i += threads) {
      sum += grade[i] = grade_of(i);
      squares += grade[i] * grade[i];
    }
    sum = sum_through_lane(sum);
    squares = sum_through_lane(squares);
    if (thread % warp_size == warp_size - 1) {
      atomicAdd(&total, sum);
      atomicAdd(&total_squares, squares);
    }
    __syncthreads();
    // Whether the grades deviate by more than a quarter of their mean. A large kernel's tiles last
    // so long that even a smaller spread leaves processors idle at the end.
    const bool is_uneven =
        stored.taps > Neighbors::group ||
        std::int64_t{16} * whole * total_squares > std::int64_t{17} * total * total;
    const int sorted = is_uneven ? whole : 0;

    const auto bin_of = [&](int i) {
      const bool is_heavy = 4 * grade[i] * whole > 5 * total;
      return (is_heavy ? 0 : 1 + i / run_strips) * grades + grades - 1 - grade[i];
    };
    for (int i = thread; i < sorted; i += threads) atomicAdd(counts + bin_of(i), 1);
    __syncthreads();

    if (thread < bins && counts[thread] != 0) {
      int place = 0;
      for (int bin = 0; bin < thread; ++bin) place += counts[bin];
      places[thread] = place;
    }
    __syncthreads();

    for (int i = thread; i < ceil_divide(stored.rows.bound, +strip); i += threads) {
      const int place = i < sorted ? atomicAdd(places + bin_of(i), 1) : i;
      shifts[place] = (i - place) * strip;
    }
  }
};
#endif

}  // namespace

template <class Device>
std::shared_ptr<const Schedule> make_schedule([[maybe_unused]] const Exec<Device>& exec,
                                              [[maybe_unused]] const Neighbors& stored) {
  const auto schedule = std::make_shared<Schedule>();
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Exec<Device>>) {
    const std::int32_t strips = ceil_divide(stored.rows.bound, +Neighbors::strip);
    if (strips > SortStrips::most_runs * SortStrips::run_strips) return schedule;
    schedule->shifts = allocate_buffer<std::int32_t, Device>(exec, "convolve", strips);
    for_each_index<SortStrips, SortStrips::threads>(exec, "lacuna::KernelMap::schedule",
                                                    SortStrips::threads,
                                                    SortStrips{stored, schedule->shifts.data});
    schedule->origin.record(exec);
  }
#endif
  return schedule;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(make_schedule<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
