#include <lacuna/coords/coordinate_set.hpp>

#include "coords/checked_call.hpp"
#include "coords/folded_rows.hpp"
#include "coords/level.hpp"
#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/frame_reads.hpp"
#include "core/instantiate.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "distributed/transport.hpp"

#include <limits>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "CoordinateSet";
constexpr std::uint32_t empty = HashIndex::empty;
constexpr std::int64_t not_counted = -1;
using Lock = std::lock_guard<std::recursive_mutex>;

/// In the same launch it empties `count` slots of a hash table, in fours.
template <class Space>
void start_status(const Space& exec, SetStatus* status, RowCount given,
                  std::uint32_t* slots = nullptr, std::int64_t count = 0) {
  for_each_brief_index(
      exec, "lacuna::CoordinateSet::start", larger<std::int64_t>(count / 4, 1),
      KOKKOS_LAMBDA(std::int64_t i) {
        if (slots != nullptr)
          reinterpret_cast<Pack<std::uint32_t, 4>*>(slots)[i] = {{empty, empty, empty, empty}};
        if (i != 0) return;
        *status = SetStatus();
        status->set_rows(given.get(), given.bound);
      });
}

/// Its status is not yet written.
template <class Device>
std::shared_ptr<SetState<Device>> start_set(const Exec<Device>& exec,
                                            const CoordinateView<Device>& coordinates,
                                            const std::int32_t* active_rows,
                                            const SetOptions& options) {
  auto state = std::make_shared<SetState<Device>>();
  state->coordinates = coordinates;
  state->options = Level(options).applied_to(options);
  state->options.memory = Memory::copy;
  state->options.defer_checks = false;
  state->status = allocate_vector<std::int32_t, Device>(exec, name, status_words);
  state->origin.record(exec);
  if (active_rows == nullptr) state->known_rows = state->capacity();

  return state;
}

/// What a new set's rows are checked against, as its hash table is built.
struct Checks {
  const std::int32_t* active_rows;
  bool allows_repeats;
  Memory memory;
};

/// Builds the hash table. Given checks, it starts the status too, and in the same pass checks the
/// rows and copies them.
template <class Device>
void build_hash(const Exec<Device>& exec, SetState<Device>& state,
                const std::optional<Checks>& checks) {
  const RowCount count = state.row_count();
  auto owned = allocate_index<Device>(exec, name, state.rows(), count.bound);
  SetStatus* const status = checks ? as_status(state.status) : nullptr;
  const bool allows_repeats = checks && checks->allows_repeats;
  Matrix<std::int32_t, Device> own_rows;
  if (checks && checks->memory == Memory::copy)
    own_rows = allocate_matrix<std::int32_t, Device>(exec, name, state.capacity(), 4);
  Coordinate* const copy = as_rows(own_rows.data());
  if (status != nullptr) {
    start_status(exec, status, {state.capacity(), checks->active_rows}, owned.slots.data(),
                 owned.slots.size());
  } else {
    fill<Device>(exec, {with_ones(owned.slots)});
  }

  const HashIndex index = owned.index;
  const Domain domain = state.options.domain;
  // A folded column is valid unless it is negative.
  const std::int32_t last_batch =
      domain.axes() == 3 ? state.options.batch_size - 1 : std::numeric_limits<std::int32_t>::max();
  for_each_index(
      exec, "lacuna::CoordinateSet::hash", count.bound, KOKKOS_LAMBDA(std::int64_t i) {
        if (i >= count.get()) return;
        const auto row = static_cast<std::int32_t>(i);
        const std::int32_t repeat = insert_row(index, row);
        if (status == nullptr) return;
        const Coordinate cell = index.keys[row];
        if (copy != nullptr) copy[row] = cell;
        if (cell.batch < 0 || cell.batch > last_batch) {
          status->report(SetStatus::bad_batch, row);
        }
        if (!domain.contains(cell.position)) status->report(SetStatus::outside_domain, row);
        if (repeat != not_found && !allows_repeats) status->report(SetStatus::repeated, repeat);
      });
  if (copy != nullptr) {
    state.coordinates = own_rows;
    owned.index.keys = copy;
  }
  state.hash = owned;
  state.hash_origin.record(exec);
}

/// Those run on all ranks, whereas a user may ask an accessor on one.
bool is_within_operation(const Communicator& ranks) {
  return is_within_together(ranks) && Transport::of(ranks).protocol.open_operations > 0;
}

}  // namespace

void check_options(const char* operation, const SetOptions& options) {
  if (options.batch_size < 1) {
    fail(operation, "got batch size ", options.batch_size, ", expected at least 1");
  }
  const Index4 stride(options.stride, options.fourth_stride);
  const Index4 refinement(options.refinement, options.fourth_refinement);
  for (int axis = 0; axis < options.domain.axes(); ++axis) {
    if (options.domain[axis].boundary != Boundary::unbounded && options.domain[axis].extent < 1) {
      fail(operation, "got extent ", options.domain[axis].extent, " on axis ", axis,
           ", expected at least 1");
    }
    if (stride[axis] < 1) {
      fail(operation, "got stride ", stride[axis], " on axis ", axis, ", expected at least 1");
    }
    if (refinement[axis] < 1) {
      fail(operation, "got refinement ", refinement[axis], " on axis ", axis,
           ", expected at least 1");
    }
  }
  if (options.domain.axes() == 3) {
    if (stride[3] == 1 && refinement[3] == 1) return;
    fail(operation, "got a stride tag for a fourth axis, but a domain with 3 axes");
  }
  if (options.batch_size > Fold::max_batch_size) {
    fail(operation, "got batch size ", options.batch_size, ", expected at most ",
         Fold::max_batch_size, " on a 4D domain");
  }
  const Axis& fourth = options.domain[3];
  if (fourth.boundary != Boundary::unbounded && !fold_of(options).holds(fourth.extent - 1)) {
    fail(operation, "got extent ", fourth.extent, " on axis 3, which reaches past ",
         describe_fourth_range(options), "; put a shorter axis last, or use a smaller batch");
  }
}

template <class Device>
RowCount row_count(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  return state_on(exec, set).row_count();
}

template <class Device>
bool is_watched(const CoordinateSet<Device>& set) {
  return Access::state(set)->is_watched;
}

template <class Device>
std::int32_t* fault_flag(const CoordinateSet<Device>& set) {
  return Access::state(set)->fault_flag;
}

template <class Device>
const Coordinate* cells_of(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  return state_on(exec, set).rows();
}

template <class Device>
Buffer<std::int64_t> sample_sizes(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  // Rows of one sample are usually adjacent, so each run of them costs one atomic.
  constexpr std::int64_t piece = 64;
  const RowCount count = checked_rows(exec, set);
  const Coordinate* const rows = samples_of(exec, set);
  const auto storage = allocate_buffer<std::int64_t, Device>(exec, name, set.batch_size());
  std::int64_t* const totals = storage.data;
  fill<Device>(exec, {{totals, 8 * storage.size, 0}});
  for_each_index(
      exec, "lacuna::CoordinateSet::batch_counts", ceil_divide(std::int64_t{count.bound}, piece),
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t end = smaller<std::int64_t>((i + 1) * piece, count.get());
        for (std::int64_t first = i * piece, row = first + 1; row <= end; ++row) {
          if (row < end && rows[row].batch == rows[first].batch) continue;
          Kokkos::atomic_add(totals + rows[first].batch, row - first);
          first = row;
        }
      });
  sum_over_ranks<Device>(exec, set.communicator(), name, totals, storage.size);
  return storage;
}

template <class Device>
HashIndex hash_index(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  SetState<Device>& state = state_on(exec, set);
  const Lock lock(state.mutex);
  if (!state.hash) build_hash(exec, state, std::nullopt);
  state.hash_origin.make_visible_to(exec);
  return state.hash->index;
}

template <class Device>
CoordinateSet<Device> trusted_set(const Exec<Device>& exec,
                                  const CoordinateView<Device>& coordinates,
                                  const SetOptions& options, std::optional<std::int32_t> rows) {
  const auto state = start_set<Device>(exec, coordinates, nullptr, options);
  if (rows) state->known_rows = *rows;
  start_status(exec, as_status(state->status), {state->known_rows});
  if (const Communicator& ranks = options.communicator; ranks.is_distributed()) {
    state->ranks = count_rows(ranks, state->known_rows, state->capacity());
    state->ranks.digest = shared_name(ranks);
    state->stamp = Stamp(ranks);
  }
  return Access::handle(state);
}

template <class Device>
CoordinateSet<Device> checked_set(const Exec<Device>& exec, const CoordinateView<Device>& cells,
                                  const SetOptions& options) {
  return Access::create<Device>(exec, cells, std::nullopt, options);
}

template <class Device>
CoordinateSet<Device> set_with_repeats(const Exec<Device>& exec,
                                       const CoordinateView<Device>& coordinates,
                                       const SetOptions& options) {
  check_options(name, options);
  const auto state = start_set<Device>(exec, coordinates, nullptr, options);
  if (options.communicator.is_distributed()) state->options.communicator = {};
  build_hash(exec, *state, Checks{nullptr, true, options.memory});
  resolve(exec, PendingCheck<Device>{name, state->status, state->coordinates, options, nullptr});
  return Access::handle(state);
}

template <class Device>
void hand_over_checks(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                      const CoordinateSet<Device>& target) {
  const auto pending_of = [](const CoordinateSet<Device>& set) {
    const Lock lock(Access::state(set)->mutex);
    return Access::state(set)->pending;
  };
  const auto unchecked = pending_of(source);
  if (!unchecked || is_watched(source)) return;
  for (auto check = pending_of(target); check; check = check->parent) {
    if (check == unchecked) return;
  }
  static_cast<void>(source.rows(exec));
}

#define INSTANTIATE_DETAIL(Device)         \
  LACUNA_COMPILE(is_watched<Device>)       \
  LACUNA_COMPILE(fault_flag<Device>)       \
  LACUNA_COMPILE(row_count<Device>)        \
  LACUNA_COMPILE(cells_of<Device>)         \
  LACUNA_COMPILE(sample_sizes<Device>)     \
  LACUNA_COMPILE(hash_index<Device>)       \
  LACUNA_COMPILE(trusted_set<Device>)      \
  LACUNA_COMPILE(checked_set<Device>)      \
  LACUNA_COMPILE(set_with_repeats<Device>) \
  LACUNA_COMPILE(hand_over_checks<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class Device>
typename CoordinateSet<Device>::State CoordinateSet<Device>::create(
    const Exec<Device>& exec, const CoordinateView<Device>& coordinates,
    const std::optional<DeviceCount<Device>>& active_rows, const SetOptions& options) {
  using namespace detail;
  return collective_call(options.communicator, [&] {
    check_options(name, options);
    if (active_rows && active_rows->data() == nullptr) {
      fail(name, "got an unallocated View of active rows, expected one that holds a count");
    }
    const Region region("lacuna::CoordinateSet");
    const std::int32_t* const count = active_rows ? active_rows->data() : nullptr;
    State state = start_set<Device>(exec, coordinates, count, options);
    build_hash(exec, *state, Checks{count, false, options.memory});
    state->pending = std::make_shared<PendingCheck<Device>>(
        PendingCheck<Device>{name, state->status, state->coordinates, options, nullptr});
    if (options.communicator.is_distributed()) {
      agree_on(name, options);
      // A count that the host knows needs no wait, and keeps the accessors local.
      const bool counts_now = options.defer_checks && count == nullptr;
      state->ranks = counts_now
                         ? count_rows(options.communicator, state->capacity(), state->capacity())
                         : RowsOfRanks{0, not_counted};
      state->ranks.digest = shared_name(options.communicator);
      state->owners_checked.reset();
    }
    if (options.defer_checks) return state;
    static_cast<void>(CoordinateSet(state).global_rows(exec));
    state->hash_origin.finish();
    state->owners_checked = Stamp();  // a rank that has this set has checked it
    return state;
  });
}

template <class Device>
std::int32_t CoordinateSet<Device>::rows(const Exec<Device>& exec) const {
  auto& state = detail::state_on(exec, *this);
  if (detail::TraceAccess::id(*this) != 0) detail::FrameReads::note("rows");
  const detail::Lock lock(state.mutex);
  if (state.is_watched) {
    detail::fail<Error>(
        detail::name,
        "an operation asked for the number of rows, which only the device knows here");
  }
  if (state.pending) {
    state.known_rows = detail::resolve(exec, *state.pending);
    state.pending = nullptr;
    state.origin.finish();
  }
  return state.known_rows;
}

template <class Device>
std::int32_t CoordinateSet<Device>::capacity() const {
  return state_->capacity();
}

template <class Device>
DeviceCount<Device> CoordinateSet<Device>::active_rows() const {
  return Kokkos::subview(state_->status, 0);
}

template <class Device>
CoordinateView<Device> CoordinateSet<Device>::coordinates() const {
  detail::require_three_axes("CoordinateSet::coordinates", state_->options.domain,
                             "coordinates(exec) gives all five columns");
  return state_->coordinates;
}

template <class Device>
Matrix<const std::int32_t, Device> CoordinateSet<Device>::coordinates(
    const Exec<Device>& exec) const {
  if (axes() == 4) return detail::unfold_rows(exec, *this);
  return detail::state_on(exec, *this).coordinates;
}

template <class Device>
int CoordinateSet<Device>::axes() const {
  return state_->options.domain.axes();
}

template <class Device>
Domain CoordinateSet<Device>::domain() const {
  return state_->options.domain;
}

template <class Device>
std::int32_t CoordinateSet<Device>::batch_size() const {
  if (detail::TraceAccess::id(*this) != 0) detail::FrameReads::note("batch_size");
  return state_->options.batch_size;
}

template <class Device>
Index3 CoordinateSet<Device>::stride() const {
  return state_->options.stride;
}

template <class Device>
Index3 CoordinateSet<Device>::refinement() const {
  return state_->options.refinement;
}

template <class Device>
Index4 CoordinateSet<Device>::stride_4d() const {
  return Index4(state_->options.stride, state_->options.fourth_stride);
}

template <class Device>
Index4 CoordinateSet<Device>::refinement_4d() const {
  return Index4(state_->options.refinement, state_->options.fourth_refinement);
}

template <class Device>
const Communicator& CoordinateSet<Device>::communicator() const {
  return state_->options.communicator;
}

template <class Device>
std::int64_t CoordinateSet<Device>::global_rows(const Exec<Device>& exec) const {
  if (!communicator().is_distributed()) return rows(exec);
  if (state_->ranks.total == detail::not_counted || detail::is_within_operation(communicator())) {
    detail::finish_checks(exec, *this);
  }
  static_cast<void>(rows(exec));
  return state_->ranks.total;
}

template <class Device>
std::int64_t CoordinateSet<Device>::first_row() const {
  if (state_->ranks.total == detail::not_counted) detail::finish_checks(Exec<Device>(), *this);
  return state_->ranks.first;
}

template <class Device>
std::vector<std::int64_t> CoordinateSet<Device>::batch_counts(const Exec<Device>& exec) const {
  return detail::checked_call<Device>(exec, "batch_counts", {*this}, {}, [&] {
    const auto sizes = detail::sample_sizes(exec, *this);
    return detail::download<Device>(exec, sizes.data, sizes.size);
  });
}

template <class Device>
CoordinateLookup CoordinateSet<Device>::lookup(const Exec<Device>& exec) const {
  detail::require_three_axes("CoordinateSet::lookup", state_->options.domain,
                             "KernelMap::neighbors() and reindex() find rows in such a set");
  return {detail::hash_index(exec, *this), nullptr};
}

template <class Device>
void CoordinateSet<Device>::clear_cache() const {
  const detail::Lock lock(state_->mutex);
  state_->derived.clear();
  state_->maps.clear();
  state_->halos.clear();
  state_->row_maps.clear();
  state_->padded.clear();
  state_->samples.clear();
}

#define INSTANTIATE(Device) template class CoordinateSet<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
