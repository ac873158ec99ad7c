#pragma once

#include "coords/row_table.hpp"
#include "core/buffer.hpp"
#include "core/execution.hpp"
#include "core/origin.hpp"

#include <memory>

namespace lacuna::detail {

struct OwnedRowTable {
  RowTable table;
  Owner storage;
  Origin origin;
};

/// All the rows of a stored table, with distances.
template <class Device>
std::shared_ptr<const OwnedRowTable> make_row_table(const Exec<Device>& exec,
                                                    const Neighbors& stored);

/// Some rows by hash lookups, without distances.
template <class Device>
std::shared_ptr<const OwnedRowTable> look_up_row_table(const Exec<Device>& exec,
                                                       const Neighbors& hashed,
                                                       std::int32_t first_row, std::int32_t rows);

}  // namespace lacuna::detail
