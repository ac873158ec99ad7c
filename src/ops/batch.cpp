#include <lacuna/ops/batch.hpp>

#include "coords/describe.hpp"
#include "coords/folded_rows.hpp"
#include "coords/level.hpp"
#include "coords/set_state.hpp"
#include "core/copy_rows.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Space>
void shift_batches(const Space& exec, const Coordinate* source, std::int32_t rows,
                   std::int32_t shift, Fold from, Fold to, Coordinate* destination) {
  for_each_index(
      exec, "lacuna::collate::coordinates", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int32_t column = source[row].batch;
        destination[row] = {to.column(from.sample(column) + shift, from.position(column)),
                            source[row].position};
      });
}

/// A larger batch leaves less room for an unbounded fourth axis.
template <class Device>
void check_fourth_range(const Exec<Device>& exec, const CoordinateSet<Device>& set,
                        const SetOptions& batch) {
  const Coordinate* const cells = cells_of(exec, set);
  const SetOptions& own = Access::state(set)->options;
  const Fold from = fold_of(own);
  const Fold to = fold_of(batch);
  const std::int64_t rows = set.rows(exec);
  const std::int64_t bad = first_failure(
      exec, "lacuna::collate::check", rows,
      KOKKOS_LAMBDA(std::int64_t row) { return to.holds(from.position(cells[row].batch)); });
  if (bad == rows) return;
  fail("collate", "the cell ", describe(read_back(exec, cells + bad), own), " is outside ",
       describe_fourth_range(batch), "; move that axis's origin nearer, or use a smaller batch");
}

template <class Device>
using Selection = typename SetState<Device>::Sample;

template <class Device>
Selection<Device> select_sample(const Exec<Device>& exec, const CoordinateSet<Device>& set,
                                std::int32_t batch) {
  finish_checks(exec, set);
  const std::int32_t rows = set.rows(exec);
  SetState<Device>& state = state_on(exec, set);
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  if (const auto known = state.samples.find(batch);
      known != state.samples.end() && known->second.set->stamp.holds()) {
    return known->second;
  }

  SetOptions options = state.options;
  options.batch_size = 1;
  const Fold from = fold_of(state.options);
  const Fold to = fold_of(options);
  const Coordinate* const cells = state.rows();
  const auto places = allocate_vector<std::int32_t, Device>(exec, "sample", rows + 1);
  exclusive_sum(
      exec, "lacuna::sample::number", rows, places.data(),
      KOKKOS_LAMBDA(std::int64_t row) { return from.sample(cells[row].batch) == batch ? 1 : 0; });
  const std::int32_t count = read_back(exec, places.data() + rows);

  const auto list = allocate_vector<std::int32_t, Device>(exec, "sample", count);
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, "sample", count, 4);
  Coordinate* const selected = as_rows(coordinates.data());
  for_each_index(
      exec, "lacuna::sample::select", rows, KOKKOS_LAMBDA(std::int64_t row) {
        if (from.sample(cells[row].batch) != batch) return;
        list(places(row)) = static_cast<std::int32_t>(row);
        selected[places(row)] = {to.column(0, from.position(cells[row].batch)),
                                 cells[row].position};
      });
  return state.samples[batch] = {Access::state(trusted_set<Device>(exec, coordinates, options)),
                                 list};
}

template <class T, class Device>
void check_alike(const SparseTensor<T, Device>& first, const SparseTensor<T, Device>& other,
                 std::size_t index) {
  check_same_ranks("collate", first.coords(), other.coords());
  const auto summary = [](const SparseTensor<T, Device>& x) {
    return std::to_string(x.channels()) + " channels, domain " + describe(x.coords().domain()) +
           " and stride " + describe(Level(x.coords()));
  };
  if (other.channels() != first.channels() || other.coords().domain() != first.coords().domain() ||
      Level(other.coords()) != Level(first.coords())) {
    fail("collate", "sample ", index, " has ", summary(other), ", expected ", summary(first));
  }
}

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> collate(const Exec<Device>& exec,
                                const std::vector<SparseTensor<T, Device>>& samples) {
  using namespace detail;
  if (samples.empty()) fail("collate", "got no samples, expected at least one");
  return checked_call<Device>(
      exec, "collate", {samples.front()}, {{"samples", samples.size()}},
      [&]() -> SparseTensor<T, Device> {
        std::int64_t rows = 0;
        std::int64_t batch_size = 0;
        for (std::size_t i = 0; i < samples.size(); ++i) {
          check_alike(samples.front(), samples[i], i);
          const Call<Device> reading(exec, "collate", {samples[i]}, {});
          finish_checks(exec, samples[i].coords());
          rows += samples[i].rows(exec);
          batch_size += samples[i].coords().batch_size();
        }
        if (rows > CoordinateSet<Device>::max_rows || !fits_int32(batch_size)) {
          fail("collate", "got ", rows, " rows and a batch size of ", batch_size,
               ", expected at most ", CoordinateSet<Device>::max_rows,
               " rows and a size that fits int32");
        }

        const std::int64_t channels = samples.front().channels();
        const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, "collate", rows, 4);
        const auto features = allocate_matrix<T, Device>(exec, "collate", rows, channels);
        SetOptions options = Access::state(samples.front().coords())->options;
        options.batch_size = static_cast<std::int32_t>(batch_size);
        check_options("collate", options);
        std::int32_t shift = 0;
        std::int64_t first = 0;
        for (const auto& x : samples) {
          const std::int32_t count = x.rows(exec);
          if (options.domain.axes() == 4) check_fourth_range(exec, x.coords(), options);
          const SetState<Device>& state = state_on(exec, x.coords());
          shift_batches(exec, state.rows(), count, shift, fold_of(state.options), fold_of(options),
                        as_rows(coordinates.data()) + first);
          copy_rows<Device>(exec, {x.features().data()}, {features.data() + first * channels},
                            count, channels * sizeof(T));
          shift += x.coords().batch_size();
          first += count;
        }
        return {trusted_set<Device>(exec, coordinates, options), features};
      });
}

template <class T, class Device>
SparseTensor<T, Device> sample(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                               std::int32_t batch) {
  using namespace detail;
  return checked_call<Device>(
      exec, "sample", {x}, {{"batch", batch}}, [&]() -> SparseTensor<T, Device> {
        if (batch < 0 || batch >= x.coords().batch_size()) {
          fail("sample", "got batch index ", batch, ", expected one in [0, ",
               x.coords().batch_size(), ")");
        }
        const Selection<Device> selection = select_sample(exec, x.coords(), batch);
        const CoordinateSet<Device> coords = Access::handle(selection.set);
        const std::int32_t count = coords.rows(exec);
        if (count > 0) {
          const std::int32_t first = read_back(exec, selection.rows.data());
          if (read_back(exec, selection.rows.data() + count - 1) == first + count - 1) {
            return {coords, Kokkos::subview(x.features(), std::make_pair(first, first + count),
                                            Kokkos::ALL)};
          }
        }
        const auto features = allocate_matrix<T, Device>(exec, "sample", count, x.channels());
        copy_rows<Device>(exec, {x.features().data(), selection.rows.data()}, {features.data()},
                          count, x.channels() * sizeof(T));
        return {coords, features};
      });
}

#define INSTANTIATE(T, Device)                                                                 \
  template SparseTensor<T, Device> collate(const Exec<Device>&,                                \
                                           const std::vector<SparseTensor<T, Device>>&);       \
  template SparseTensor<T, Device> sample(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                          std::int32_t);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
