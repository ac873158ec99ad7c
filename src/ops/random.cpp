#include <lacuna/ops/random.hpp>

#include "coords/folded_rows.hpp"
#include "coords/set_state.hpp"
#include "core/draw.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/write_watch.hpp"
#include "distributed/collectives.hpp"
#include "ops/limits.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "random_tensor";

/// A permutation of [0, count): a Feistel network on the next power of 4, applied again while its
/// result is too large.
KOKKOS_INLINE_FUNCTION std::uint64_t shuffle(std::uint64_t seed, std::uint64_t count,
                                             std::uint64_t index) {
  int half_bits = 1;
  while (std::uint64_t{1} << 2 * half_bits < count) ++half_bits;
  const std::uint64_t half_mask = (std::uint64_t{1} << half_bits) - 1;
  do {
    for (int round = 0; round < 4; ++round) {
      const std::uint64_t low = index & half_mask;
      index = low << half_bits | ((index >> half_bits ^ draw(seed + round, low)) & half_mask);
    }
  } while (index >= count);
  return index;
}

std::int64_t count_cells(const Domain& domain) {
  double cells = 1;
  for (int axis = 0; axis < domain.axes(); ++axis) {
    if (domain[axis].boundary == Boundary::unbounded) {
      fail(name, "axis ", axis, " is unbounded, expected a bounded or periodic one");
    }
    cells *= domain[axis].extent;
  }
  if (cells >= 0x1p62) fail(name, "got a domain of ", cells, " cells, expected fewer than 2^62");
  return std::int64_t{domain[0].extent} * domain[1].extent * domain[2].extent *
         (domain.axes() == 4 ? domain[3].extent : 1);
}

template <class Device>
CoordinateSet<Device> random_set(const Exec<Device>& exec, std::int32_t per_sample,
                                 const SetOptions& options, std::uint64_t seed) {
  check_options(name, options);
  const std::int64_t cells = count_cells(options.domain);
  const std::int64_t most = smaller(cells, std::int64_t{CoordinateSet<Device>::max_rows} *
                                               options.communicator.size() / options.batch_size);
  if (per_sample < 0 || per_sample > most) {
    fail(name, "got ", per_sample, " rows per sample, expected 0 to ", most);
  }
  agree_on(name, options);
  compare(options.communicator, name, "the rows or the seed",
          {per_sample, static_cast<std::int64_t>(seed)});
  const Share share =
      even_share(std::int64_t{per_sample} * options.batch_size, options.communicator);
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, share.count, 4);
  const Index3 extents = options.domain.extents();
  const Fold fold = fold_of(options);
  for_each_index(
      exec, "lacuna::random_tensor", share.count, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int64_t sample = (share.first + row) / per_sample;
        std::uint64_t cell = shuffle(draw(~seed, sample), cells, (share.first + row) % per_sample);
        for (int axis = 2; axis >= 0; --axis) {
          coordinates(row, 1 + axis) = static_cast<std::int32_t>(cell % extents[axis]);
          cell /= extents[axis];
        }
        // What is left is the position on a fourth axis.
        coordinates(row, 0) = fold.column(static_cast<std::int32_t>(sample), cell);
      });
  return trusted_set<Device>(exec, coordinates, options);
}

/// The values from `first` on of a seed's sequence.
template <class T, class Space>
void draw_values(const Space& exec, T* values, std::int64_t first, std::int64_t count, double bound,
                 std::uint64_t seed) {
  for_each_index(
      exec, "lacuna::fill_random", count, KOKKOS_LAMBDA(std::int64_t i) {
        values[i] = static_cast<T>(draw_signed(seed, first + i) * bound);
      });
}

}  // namespace

template <class T, class Device>
void fill_uniform(const Exec<Device>& exec, T* values, std::int64_t count, double bound,
                  std::uint64_t seed) {
  note_write(values, count * sizeof(T));
  draw_values(exec, values, 0, count, bound, seed);
}

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> random_tensor(const Exec<Device>& exec, std::int32_t rows_per_sample,
                                      std::int32_t channels, const SetOptions& options,
                                      std::uint64_t seed) {
  using namespace detail;
  return options.communicator.together([&] {
    check_channels(name, channels);
    compare(options.communicator, name, "the channels or scalar type", {channels, sizeof(T)});
    const auto coords = random_set<Device>(exec, rows_per_sample, options, seed);
    const auto features = allocate_matrix<T, Device>(exec, name, coords.capacity(), channels);
    draw_values(exec, features.data(), coords.first_row() * channels, features.size(), 1, seed);
    return SparseTensor<T, Device>(coords, features);
  });
}

#define INSTANTIATE(T, Device)                                                                 \
  template void detail::fill_uniform<T, Device>(const Exec<Device>&, T*, std::int64_t, double, \
                                                std::uint64_t);                                \
  template SparseTensor<T, Device> random_tensor<T, Device>(                                   \
      const Exec<Device>&, std::int32_t, std::int32_t, const SetOptions&, std::uint64_t);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
