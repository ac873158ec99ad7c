#pragma once

#include <cstdint>

/// What tensor_state() and the checkpoint file must both know of a tensor's entries.
namespace lacuna::detail {

/// In memory only: marks a state that has one rank's share of this many rows.
constexpr const char* global_rows_entry = "global_rows";

/// The values of the entry `is_list`.
enum class ListKind : std::int32_t { grid, on_every_rank, distributed };

}  // namespace lacuna::detail
