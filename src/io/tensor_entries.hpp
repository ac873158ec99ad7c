#pragma once

#include <lacuna/io/checkpoint_file.hpp>

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

/// What tensor_state() and the checkpoint file must both know of a tensor's entries.
namespace lacuna::detail {

/// In memory only: marks a state that has one rank's share of this many rows.
constexpr const char* global_rows_entry = "global_rows";

/// The values of the entry `is_list`.
enum class ListKind : std::int32_t { grid, on_every_rank, distributed };

/// The entries that describe a tensor's set, but for its cells.
inline nn::State grid_entries(const nn::State& tensor) {
  nn::State grid;
  for (const auto& entry : tensor) {
    if (entry.first != "coordinates" && entry.first != "features") grid.insert(entry);
  }
  return grid;
}

inline nn::State state_of(const Field& field) {
  nn::State state = field.grid;
  for (const RowSource* const rows : {&field.coordinates, &field.features}) {
    nn::Array& array = state[rows == &field.features ? "features" : "coordinates"];
    array = nn::Array(rows->type, rows->shape);
    rows->read(0, rows->shape.front(), array.data());
  }
  return state;
}

/// The cells that several tensors of a file share, and the sets that have been made of them.
struct SharedCells {
  struct Entry {
    nn::Array cells;  ///< an alias, so that a tensor whose cells are edited has them no longer
    nn::State grid = {};
    std::set<std::string> users = {};
    std::weak_ptr<void> sets[2] = {};  ///< for the host, and for a GPU
  };
  std::mutex mutex;
  std::vector<Entry> entries;
};

}  // namespace lacuna::detail
