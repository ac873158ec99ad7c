#include <lacuna/coords/row_list.hpp>
#include <lacuna/io/checkpoint.hpp>

#include "coords/set_state.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "distributed/transport.hpp"
#include "io/tensor_entries.hpp"
#include "nn/arrays.hpp"
#include "nn/state_checks.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* operation = "restore_tensor";

nn::Array as_array(const Index4& index, int axes) {
  std::vector<std::int32_t> values = {index[0], index[1], index[2], index[3]};
  values.resize(axes);
  return nn::Array(values);
}

int axes_in(const nn::State& state) {
  return entry_of(operation, state, "boundary").size() == 4 ? 4 : 3;
}

SetOptions options_in(const nn::State& state) {
  const auto integers = [&](const char* name) { return state.at(name).values<std::int32_t>(); };
  SetOptions options;
  options.batch_size = integers("batch_size").front();
  if (axes_in(state) == 4) options.domain = Domain::unbounded_4d();
  for (int axis = 0; axis < options.domain.axes(); ++axis) {
    const std::int32_t boundary = integers("boundary")[axis];
    if (boundary < 0 || boundary > static_cast<std::int32_t>(Boundary::periodic)) {
      fail(operation, "entry 'boundary' has ", boundary, ", expected 0, 1 or 2");
    }
    options.domain[axis] = {static_cast<Boundary>(boundary), integers("extent")[axis]};
    (axis < 3 ? options.stride[axis] : options.fourth_stride) = integers("stride")[axis];
    if (state.count("refinement") == 0) continue;
    (axis < 3 ? options.refinement[axis] : options.fourth_refinement) =
        integers("refinement")[axis];
  }
  return options;
}

template <class Device>
CoordinateSet<Device> set_in(const Exec<Device>& exec, const nn::State& state, std::int64_t rows,
                             const Communicator& ranks) {
  SetOptions options = options_in(state);
  options.communicator = ranks;
  if (state.at("is_list").values<std::int64_t>().front() != 0) {
    if (Transport::behind(ranks) != nullptr) return row_list<Device>(exec, rows, ranks);
    return options.batch_size == rows ? sample_list<Device>(exec, options.batch_size)
                                      : row_list<Device>(exec, rows);
  }
  const auto cells = state.at("coordinates").values<std::int32_t>();
  const auto coordinates =
      allocate_matrix<std::int32_t, Device>(exec, operation, rows, 1 + options.domain.axes());
  upload_bytes<Device>(exec, cells.data(), coordinates.data(), cells.size() * sizeof(std::int32_t));
  return {exec, coordinates, options};
}

/// set_in(), or the set that it gave for another tensor with the same cells.
template <class Device>
CoordinateSet<Device> shared_set_in(const Exec<Device>& exec, const nn::State& state,
                                    std::int64_t rows, const Communicator& ranks,
                                    SharedCells* shared, const std::string& name) {
  if (shared == nullptr) return set_in<Device>(exec, state, rows, ranks);
  const std::lock_guard<std::mutex> lock(shared->mutex);
  const nn::Array& cells = state.at("coordinates");
  const auto entry = std::find_if(
      shared->entries.begin(), shared->entries.end(), [&](const SharedCells::Entry& known) {
        return known.users.count(name) != 0 && known.cells.data() == cells.data() &&
               known.grid == grid_entries(state);
      });
  std::weak_ptr<void> unshared;
  std::weak_ptr<void>& known =
      entry != shared->entries.end() ? entry->sets[runs_on_host<Exec<Device>> ? 0 : 1] : unshared;
  const auto earlier = std::static_pointer_cast<SetState<Device>>(known.lock());
  if (!on_any_rank(ranks, operation, !earlier || earlier->options.communicator != ranks)) {
    return Access::handle(earlier);
  }
  const auto set = set_in<Device>(exec, state, rows, ranks);
  known = Access::state(set);
  return set;
}

/// Of a set's state, all but its cells.
template <class Device>
nn::State grid_of(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  const int axes = set.axes();
  Index4 boundary;
  Index4 extent;
  for (int axis = 0; axis < axes; ++axis) {
    boundary[axis] = static_cast<int>(set.domain()[axis].boundary);
    extent[axis] = set.domain()[axis].extent;
  }
  const ListKind list = Transport::behind(set.communicator()) != nullptr ? ListKind::distributed
                                                                         : ListKind::on_every_rank;
  nn::State state = {
      {"boundary", as_array(boundary, axes)},
      {"extent", as_array(extent, axes)},
      {"stride", as_array(set.stride_4d(), axes)},
      {"batch_size", single(set.batch_size())},
      {"is_list",
       single(static_cast<std::int32_t>(Access::state(set)->is_list ? list : ListKind::grid))}};
  if (set.refinement_4d() != 1) state["refinement"] = as_array(set.refinement_4d(), axes);
  if (set.communicator().is_distributed()) state[global_rows_entry] = single(set.global_rows(exec));
  return state;
}

/// It keeps the set alive too, so that no other takes its address.
template <class T, class Device>
RowSource source_of(const Exec<Device>& exec, std::int64_t rows, std::int64_t columns,
                    const Matrix<const T, Device>& matrix, const CoordinateSet<Device>& set) {
  return {nn::element_type_of<T>(),
          {rows, columns},
          [exec, columns, matrix, kept = set](std::int64_t first, std::int64_t count, void* to) {
            download_bytes<Device>(exec, matrix.data() + first * columns, to,
                                   count * columns * sizeof(T));
          }};
}

template <class T, class Device>
SparseTensor<T, Device> tensor_in(const Exec<Device>& exec, const nn::State& state,
                                  const Communicator& readers, SharedCells* shared,
                                  const std::string& name) {
  const nn::Array& features = entry_of(operation, state, "features");
  if (features.shape().size() != 2) fail(operation, "entry 'features' is no matrix");
  const std::int64_t rows = features.shape()[0];
  const int axes = axes_in(state);
  StateForm form = {{"features", {features.shape(), false}},
                    {"coordinates", {{rows, 1 + axes}, true}},
                    {"boundary", {{axes}, true}},
                    {"extent", {{axes}, true}},
                    {"stride", {{axes}, true}},
                    {"batch_size", {{}, true}},
                    {"is_list", {{}, true}}};
  const bool is_shared = state.count(global_rows_entry) != 0;
  if (is_shared) form[global_rows_entry] = {{}, true};
  if (state.count("refinement") != 0) form["refinement"] = {{axes}, true};
  check_form(operation, state, form);
  // A single rank's share is all the rows.
  const bool is_whole_share =
      !readers.is_distributed() && state.at("is_list").values<std::int64_t>().front() !=
                                       static_cast<int>(ListKind::on_every_rank);
  const auto set = shared_set_in<Device>(
      exec, state, rows, is_shared || is_whole_share ? readers : Communicator(), shared, name);
  if (is_shared && state.at(global_rows_entry) != single(set.global_rows(exec))) {
    fail(operation,
         "got a share of a distributed tensor, expected the checkpoint's communicator to have all "
         "its rows");
  }
  const auto x = new_tensor<T>(exec, operation, set, features.shape()[1]);
  overwrite(exec, x, features.values<T>());
  return x;
}

}  // namespace
}  // namespace detail

template <class T, class Device>
Field field_of(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  using namespace detail;
  return together(x, [&] {
    const CoordinateSet<Device>& set = x.coords();
    finish_checks(exec, set);
    const std::int64_t rows = x.rows(exec);
    return Field{
        grid_of(exec, set), Access::state(set).get(),
        source_of<std::int32_t, Device>(exec, rows, 1 + set.axes(), set.coordinates(exec), set),
        source_of<T, Device>(exec, rows, x.channels(), x.features(), set)};
  });
}

template <class T, class Device>
nn::State tensor_state(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  return detail::together(x, [&] { return detail::state_of(field_of(exec, x)); });
}

template <class T, class Device>
SparseTensor<T, Device> restore_tensor(const Exec<Device>& exec, const Checkpoint& checkpoint,
                                       const std::string& name) {
  using namespace detail;
  return checkpoint.communicator.together([&] {
    return blaming(checkpoint, "tensors/" + name, [&] {
      if (checkpoint.tensors.count(name) == 0) fail(operation, "there is no such tensor");
      return tensor_in<T, Device>(exec, checkpoint.tensors.at(name), checkpoint.communicator,
                                  checkpoint.shared_cells.get(), name);
    });
  });
}

#define INSTANTIATE(T, Device)            \
  LACUNA_COMPILE(field_of<T, Device>)     \
  LACUNA_COMPILE(tensor_state<T, Device>) \
  LACUNA_COMPILE(restore_tensor<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
