#include <lacuna/ops/dense.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/describe.hpp"
#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "ops/limits.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* way_out_of_4d =
    "a Dense View has no room for a fourth, so read coordinates(exec) and features()";

/// Cells are numbered in lexicographic order of (batch, a0, a1, a2).
struct DenseGrid {
  Index3 extents;
  std::int64_t channels;
  Channels layout;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t sample_cells() const {
    return std::int64_t{extents[0]} * extents[1] * extents[2];
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Coordinate coordinate(std::int64_t cell) const {
    Coordinate at;
    for (int axis = 2; axis >= 0; --axis) {
      at.position[axis] = static_cast<std::int32_t>(cell % extents[axis]);
      cell /= extents[axis];
    }
    at.batch = static_cast<std::int32_t>(cell);
    return at;
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t offset(const Coordinate& at,
                                                           std::int64_t channel) const {
    const std::int64_t cell =
        (std::int64_t{at.position[0]} * extents[1] + at.position[1]) * extents[2] + at.position[2];
    return layout == Channels::first ? (at.batch * channels + channel) * sample_cells() + cell
                                     : (at.batch * sample_cells() + cell) * channels + channel;
  }
};

template <class T, class Space>
void read_cells(const Space& exec, DenseGrid grid, const T* values, const Coordinate* cells,
                std::int64_t rows, T* features) {
  for_each_index(
      exec, "lacuna::read_dense", rows * grid.channels, KOKKOS_LAMBDA(std::int64_t i) {
        features[i] = values[grid.offset(cells[i / grid.channels], i % grid.channels)];
      });
}

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> sparsify(const Exec<Device>& exec,
                                 const RowMajor<Dense<const T, Device>>& dense, Channels channels) {
  constexpr const char* name = "from_dense";
  for (int axis = 0; axis < 5; ++axis) {
    if (dense.extent(axis) < 1 || !fits_int32(static_cast<std::int64_t>(dense.extent(axis)))) {
      fail(name, "got extent ", dense.extent(axis), " on axis ", axis, ", expected 1 to 2^31 - 1");
    }
  }
  if (!dense.span_is_contiguous()) fail(name, "got a View with gaps, expected a contiguous one");
  const int first = channels == Channels::first ? 2 : 1;
  const DenseGrid grid{
      {dense.extent_int(first), dense.extent_int(first + 1), dense.extent_int(first + 2)},
      dense.extent_int(channels == Channels::first ? 1 : 4),
      channels};
  check_channels(name, grid.channels);

  const T* const values = dense.data();
  const std::int64_t cells = dense.extent_int(0) * grid.sample_cells();
  const auto places = allocate_vector<std::int64_t, Device>(exec, name, cells + 1);
  exclusive_sum(
      exec, "lacuna::from_dense::number", cells, places.data(), KOKKOS_LAMBDA(std::int64_t cell) {
        const Coordinate at = grid.coordinate(cell);
        for (std::int64_t c = 0; c < grid.channels; ++c) {
          if (static_cast<Accumulator<T>>(values[grid.offset(at, c)]) != 0) return 1;
        }
        return 0;
      });
  const std::int64_t rows = read_back(exec, places.data() + cells);
  if (rows > CoordinateSet<Device>::max_rows) {
    fail(name, "got ", rows, " non-zero cells, expected at most ", CoordinateSet<Device>::max_rows);
  }

  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, rows, 4);
  Coordinate* const active = as_rows(coordinates.data());
  for_each_index(
      exec, "lacuna::from_dense::coordinates", cells, KOKKOS_LAMBDA(std::int64_t cell) {
        if (places(cell + 1) > places(cell)) active[places(cell)] = grid.coordinate(cell);
      });
  const SetOptions options{Domain::bounded(grid.extents), dense.extent_int(0)};
  return read_dense<T>(exec, dense, trusted_set<Device>(exec, coordinates, options), channels);
}

}  // namespace detail

template <class T, class Device>
Dense<T, Device> to_dense(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                          Channels channels) {
  using namespace detail;
  constexpr const char* name = "to_dense";
  const Domain domain = x.coords().domain();
  require_three_axes(name, domain, way_out_of_4d);
  for (int axis = 0; axis < 3; ++axis) {
    if (domain[axis].boundary == Boundary::unbounded) {
      fail(name, "axis ", axis, " is unbounded, expected a bounded or periodic one");
    }
  }
  if (x.coords().communicator().is_distributed()) {
    return checked_call<Device>(exec, name, {x}, {{"channel order", channels}},
                                [&] { return to_dense(exec, gather_to_all(exec, x), channels); });
  }
  const Call<Device> reading(exec, "to_dense", {x}, {});
  const std::int64_t rows = x.rows(exec);
  const DenseGrid grid{domain.extents(), x.channels(), channels};
  const Index3 e = grid.extents;
  const std::int32_t batches = x.coords().batch_size();
  const auto dense =
      channels == Channels::first
          ? allocate<Dense<T, Device>>(exec, name, batches, x.channels(), e[0], e[1], e[2])
          : allocate<Dense<T, Device>>(exec, name, batches, e[0], e[1], e[2], x.channels());

  T* const values = dense.data();
  const T* const features = x.features().data();
  const Coordinate* const cells = state_on(exec, x.coords()).rows();
  fill<Device>(exec, {with_zeros(dense)});
  for_each_index(
      exec, "lacuna::to_dense", rows * grid.channels, KOKKOS_LAMBDA(std::int64_t i) {
        values[grid.offset(cells[i / grid.channels], i % grid.channels)] = features[i];
      });
  return dense;
}

template <class T, class Device>
SparseTensor<T, Device> read_dense(const Exec<Device>& exec,
                                   const detail::RowMajor<Dense<const T, Device>>& dense,
                                   const CoordinateSet<Device>& coords, Channels channels) {
  using namespace detail;
  constexpr const char* name = "read_dense";
  return checked_call<Device>(exec, name, {coords}, {{"channel order", channels}}, [&] {
    const int first = channels == Channels::first ? 2 : 1;
    const Domain domain = coords.domain();
    require_three_axes(name, domain, way_out_of_4d);
    bool fits = dense.extent_int(0) == coords.batch_size() && dense.span_is_contiguous();
    for (int axis = 0; axis < 3; ++axis) {
      fits = fits && domain[axis].boundary != Boundary::unbounded &&
             dense.extent_int(first + axis) == domain[axis].extent;
    }
    if (!fits) {
      fail(name, "got ", dense.extent(0), " grids of (", dense.extent(first), ", ",
           dense.extent(first + 1), ", ", dense.extent(first + 2), "), expected ",
           coords.batch_size(), " contiguous ones of ", describe(domain));
    }
    const auto x =
        new_tensor<T>(exec, name, coords, dense.extent(channels == Channels::first ? 1 : 4));
    const DenseGrid grid{domain.extents(), x.channels(), channels};
    read_cells(exec, grid, dense.data(), cells_of(exec, coords), coords.rows(exec),
               x.features().data());
    return x;
  });
}

#define INSTANTIATE(T, Device)                                                            \
  LACUNA_COMPILE(read_dense<T, Device>)                                                   \
  template Dense<T, Device> to_dense(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                     Channels);                                           \
  template SparseTensor<T, Device> detail::sparsify<T, Device>(                           \
      const Exec<Device>&, const detail::RowMajor<Dense<const T, Device>>&, Channels);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
