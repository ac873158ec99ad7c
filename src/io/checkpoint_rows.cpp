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
    is_new_format = true;
  }
}

std::string RowLayout::first_alike(const char* operation, const Communicator& ranks,
                                   const std::function<bool(const std::string&)>& is_alike) {
  std::vector<std::string> names;
  std::vector<std::int64_t> differs;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.cells_of.empty()) continue;
    names.push_back(name);
    differs.push_back(is_alike(name) ? 0 : 1);
  }
  all_reduce(ranks, operation, differs, Combine::max);
  const auto found = std::find(differs.begin(), differs.end(), 0);
  if (found == differs.end()) return "";
  is_new_format = true;
  return names[found - differs.begin()];
}

void RowLayout::add_tensor(const char* operation, const Communicator& ranks,
                           const std::string& name, const nn::State& state) {
  const bool is_shared = state.count(global_rows_entry) != 0;
  if (!is_shared && ranks.is_distributed()) {
    compare(ranks, operation,
            "a tensor that is not distributed, of which only one copy would be saved",
            {digest_of_values(state)});
  }
  const auto cells = state.find("coordinates");
  const std::string twin = first_alike(operation, ranks, [&](const std::string& other) {
    const nn::State& theirs = *tensors.at(other).entries;
    return cells != state.end() && theirs.count("coordinates") != 0 &&
           grid_entries(state) == grid_entries(theirs) && cells->second == theirs.at("coordinates");
  });
  tensors[name] = {&state, !is_shared, twin};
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
  const std::string twin = first_alike(operation, ranks, [&](const std::string& other) {
    return set_of_field_.count(other) != 0 && set_of_field_[other] == field.set;
  });
  set_of_field_[name] = field.set;
  tensors[name] = {&field.grid, false, twin};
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
    shared.push_back(std::move(cells));
  } else {
    const std::string original = path_of(tensor.cells_of, "coordinates");
    std::find_if(shared.begin(), shared.end(), [&](const hdf5::SharedArray& array) {
      return array.path == original;
    })->other_paths.push_back(cells.path);
  }
  shared.push_back(std::move(features));
}

}  // namespace lacuna::detail
