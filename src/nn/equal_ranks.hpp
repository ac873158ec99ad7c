#pragma once

#include <lacuna/nn/module.hpp>

/// Every rank has its own copy of a network and of its optimiser. These compare the copies.
namespace lacuna::detail {

/// Of names, shapes and values.
std::uint64_t digest_of(const nn::State& state);

/// Of the values alone. Waits for `exec`.
template <class Real, class Device>
std::uint64_t digest_of_values(const Exec<Device>& exec, const char* operation,
                               const std::vector<nn::Parameter<Real, Device>>& tensors);

/// As compare(): the ranks must have the same `settings`, which `subject` names, and the same bits
/// in `tensors` and `counters`. Waits for `exec`.
template <class Real, class Device>
void check_equal_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                       const char* subject, const nn::State& settings,
                       const std::vector<nn::Parameter<Real, Device>>& tensors,
                       const nn::State& counters = {});

}  // namespace lacuna::detail
