#include "io/checkpoint_rows.hpp"

#include "core/fail.hpp"
#include "io/tensor_entries.hpp"
#include "nn/state_checks.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

std::string path_of(const std::string& tensor, const char* entry) {
  return "/tensors/" + tensor + "/" + entry;
}

}  // namespace

std::int64_t digest_of_values(const nn::State& state) {
  std::size_t digest = 0;
  for (const auto& [name, array] : state) {
    digest = 31 * digest + std::hash<std::string_view>()(
                               {static_cast<const char*>(array.data()), array.byte_count()});
  }
  return static_cast<std::int64_t>(digest);
}

RowLayout::RowLayout(const char* operation, const Checkpoint& checkpoint,
                     const Communicator& ranks) {
  for (const auto& [name, state] : checkpoint.tensors) add_tensor(operation, ranks, name, state);
  for (const auto& [name, field] : checkpoint.fields) {
    if (tensors.count(name) != 0) fail(operation, "'", name, "' names a tensor and a field");
    if (!field.features.read) fail(operation, "the field '", name, "' is not from field_of()");
    add_field(operation, ranks, name, field);
  }
  for (const auto& [name, array] : checkpoint.rank_extras) {
    if (array.shape().empty()) {
      fail(operation, "'", name, "' in rank_extras is a single number, expected an array of rows");
    }
    nn::State& rows = copies_.emplace_back();
    rows["rows"] = nn::Array(std::vector{array.shape().front()});
    shared.emplace_back("/ranks/" + name + "/rows", rows["rows"]);
    shared.emplace_back("/ranks/" + name + "/values", array);
  }
  is_new_format = !checkpoint.rank_extras.empty() ||
                  std::any_of(tensors.begin(), tensors.end(),
                              [](const auto& entry) { return !entry.second.cells_of.empty(); });
}

std::string RowLayout::twin_of(const char* operation, const Communicator& ranks,
                               const std::string& name, const nn::State& state) {
  const auto cells = state.find("coordinates");
  if (cells == state.end()) return "";
  nn::State set = grid_entries(state);
  set["coordinates"] = cells->second.alias();
  const std::uint64_t key = tally(ranks, operation, 0, digest_of_values(set)).digest;
  const auto [first, is_new] = tensor_of_digest_.try_emplace(key, name);
  if (is_new) return "";
  const nn::State& theirs = *tensors.at(first->second).entries;
  const bool is_alike =
      grid_entries(state) == grid_entries(theirs) && cells->second == theirs.at("coordinates");
  return on_any_rank(ranks, operation, !is_alike) ? "" : first->second;
}

void RowLayout::add_tensor(const char* operation, const Communicator& ranks,
                           const std::string& name, const nn::State& state) {
  const bool is_shared = state.count(global_rows_entry) != 0;
  if (!is_shared && ranks.is_distributed()) {
    compare(ranks, operation,
            "a tensor that is not distributed, of which only one copy would be saved",
            {digest_of_values(state)});
  }
  tensors[name] = {&state, !is_shared, twin_of(operation, ranks, name, state)};
  if (!is_shared) return;
  add_shared(operation, ranks, name,
             {path_of(name, "coordinates"), entry_of(operation, state, "coordinates")},
             {path_of(name, "features"), entry_of(operation, state, "features")});
}

void RowLayout::add_field(const char* operation, const Communicator& ranks, const std::string& name,
                          const Field& field) {
  if (ranks.is_distributed() && field.grid.count(global_rows_entry) == 0) {
    return add_tensor(operation, ranks, name, copies_.emplace_back(state_of(field)));
  }
  const auto [first, is_new] = field_of_set_.try_emplace(field.set, name);
  tensors[name] = {&field.grid, false, is_new ? "" : first->second};
  compare(ranks, operation, "which fields share a set",
          {static_cast<std::int64_t>(std::hash<std::string>()(first->second))});
  add_shared(operation, ranks, name, {path_of(name, "coordinates"), field.coordinates},
             {path_of(name, "features"), field.features});
}

void RowLayout::add_shared(const char* operation, const Communicator& ranks,
                           const std::string& name, hdf5::SharedArray cells,
                           hdf5::SharedArray features) {
  const Tensor& tensor = tensors.at(name);
  const auto expected = tensor.entries->find(global_rows_entry);
  for (const hdf5::SharedArray* const array : {&cells, &features}) {
    if (array->rows.shape.size() != 2) fail(operation, array->path, " is no matrix");
    const std::int64_t found = all_reduce(ranks, operation, array->rows.shape[0], Combine::sum);
    if (expected != tensor.entries->end() &&
        expected->second.values<std::int64_t>() != std::vector{found}) {
      fail(operation, "tensor '", name, "' is distributed, and these ", ranks.size(),
           " ranks have ", found, " of its rows; pass the communicator that has them all");
    }
  }
  if (tensor.cells_of.empty()) {
    place_of_cells_[name] = shared.size();
    shared.push_back(std::move(cells));
  } else {
    shared[place_of_cells_.at(tensor.cells_of)].other_paths.push_back(cells.path);
  }
  shared.push_back(std::move(features));
}

}  // namespace lacuna::detail
