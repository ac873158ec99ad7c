#pragma once

#include "coords/neighbors.hpp"
#include "core/buffer.hpp"
#include "core/origin.hpp"

#include <memory>

namespace lacuna::detail {

/// The storage of Neighbors::schedule.
struct Schedule {
  Buffer<std::int32_t> shifts;
  Origin origin;
};

/// For a stored table. It is empty on other backends than CUDA, and for a table so long that chance
/// evens out its tiles.
template <class Device>
std::shared_ptr<const Schedule> make_schedule(const Exec<Device>& exec, const Neighbors& stored);

}  // namespace lacuna::detail
