#pragma once

#include "coords/bricks.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Writes the table and the masks of `stored`, whose slots are rows, from settled bricks in host
/// memory. It gives what Bricks::read() would, in the way that suits a CPU.
void read_bricks_on_host(const Exec<HostDevice>& exec, const Bricks& bricks,
                         const Neighbors& stored, std::int32_t* table, std::uint32_t* masks);

/// Both steps of Bricks::settle(), with few additions to the counter that all threads share.
void settle_on_host(const Exec<HostDevice>& exec, const Bricks& bricks);

}  // namespace lacuna::detail
