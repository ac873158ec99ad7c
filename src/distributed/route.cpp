#include "distributed/route.hpp"

#include "core/copy_rows.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// Orders the ranges by peer, lays them end to end, and returns their rows.
std::int64_t lay_out(std::vector<PeerRows>& ranges) {
  std::sort(ranges.begin(), ranges.end(),
            [](const PeerRows& a, const PeerRows& b) { return a.peer < b.peer; });
  std::int64_t rows = 0;
  for (PeerRows& range : ranges) {
    range.first = rows;
    rows += range.count;
  }
  return rows;
}

Buffer<char> borrowed(const void* data, std::int64_t bytes) {
  return {static_cast<char*>(const_cast<void*>(data)), bytes, nullptr};
}

}  // namespace

Route make_route(const Communicator& ranks, const char* operation, std::int32_t own_rows,
                 std::vector<PeerRows> sends, std::vector<PeerRows> receives) {
  constexpr std::int64_t most_rows = 1 << 30;
  lay_out(sends);
  const std::int64_t ghosts = lay_out(receives);
  if (own_rows + ghosts > most_rows) {
    fail(operation, "a rank needs ", ghosts, " rows of others beside its own ", own_rows,
         ", expected at most ", most_rows, " in all");
  }
  // A rank that failed while planning has made one route fewer.
  std::int64_t& routes = Transport::of(ranks).routes;
  routes = all_reduce(ranks, operation, routes + 1, Combine::max);
  return {ranks,
          routes,
          own_rows,
          static_cast<std::int32_t>(ghosts),
          std::move(sends),
          std::move(receives),
          {}};
}

template <class Device>
Exchange<Device> Exchange<Device>::to_ghosts(const Exec<Device>& exec, const char* operation,
                                             const Route& route, const void* rows, void* ghosts,
                                             std::int64_t row_bytes) {
  const auto packed = allocate_bytes<Device>(exec, operation, route.sent_rows.size * row_bytes);
  copy_rows<Device>(exec, {rows, route.sent_rows.data}, {packed.data}, route.sent_rows.size,
                    row_bytes);
  return {exec,
          operation,
          route,
          row_bytes,
          {&route.sends, packed, {}},
          {&route.receives, borrowed(ghosts, route.ghost_rows * row_bytes), {}}};
}

template <class Device>
Exchange<Device> Exchange<Device>::from_ghosts(const Exec<Device>& exec, const char* operation,
                                               const Route& route, const void* ghosts,
                                               void* returned, std::int64_t row_bytes) {
  return {exec,
          operation,
          route,
          row_bytes,
          {&route.receives, borrowed(ghosts, route.ghost_rows * row_bytes), {}},
          {&route.sends, borrowed(returned, route.sent_rows.size * row_bytes), {}}};
}

template <class Device>
Exchange<Device>::Exchange(const Exec<Device>& exec, const char* operation, const Route& route,
                           std::int64_t row_bytes, Side outgoing, Side incoming)
    : route_(route),
      row_bytes_(row_bytes),
      outgoing_(std::move(outgoing)),
      incoming_(std::move(incoming)) {
  if (!runs_on_host<Exec<Device>> && !(route.sends.empty() && route.receives.empty())) {
    if (!Transport::of(route.ranks).reads_device_memory) {
      outgoing_.staged = allocate_pinned(exec, operation, outgoing_.on_device.size);
      incoming_.staged = allocate_pinned(exec, operation, incoming_.on_device.size);
      copy_to_pinned(exec, outgoing_.on_device.data, outgoing_.staged);
    }
    wait_for(exec);
  }
  const std::initializer_list<std::int64_t> use = {route.id, row_bytes,
                                                   outgoing_.ranges == &route.sends ? 0 : 1};
  agreement_.emplace(route.ranks, operation, "their sets, geometry, channels or scalar type", use);
}

template <class Device>
Exchange<Device>::~Exchange() {
  try {
    if (!is_complete_) complete();
  } catch (...) {  // the exception that is already under way will be reported
  }
}

template <class Device>
void Exchange<Device>::post() {
  const auto messages_of = [this](const Side& side) {
    char* const data = side.staged.owner ? side.staged.data : side.on_device.data;
    std::vector<Message> messages;
    for (const PeerRows& range : *side.ranges) {
      messages.push_back({range.peer, data + range.first * row_bytes_, range.count * row_bytes_});
    }
    return messages;
  };
  messages_ = Transport::of(route_.ranks).start(messages_of(outgoing_), messages_of(incoming_));
}

template <class Device>
void Exchange<Device>::poll() noexcept {
  try {
    if (!messages_ && !failure_ && agreement_->has_passed()) post();
    if (messages_) messages_->poll();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

template <class Device>
void Exchange<Device>::complete() {
  is_complete_ = true;
  if (failure_) std::rethrow_exception(failure_);
  if (!messages_) {
    agreement_->finish();
    post();
  }
  messages_->wait();
}

template <class Device>
void Exchange<Device>::finish(const Exec<Device>& exec) {
  complete();
  if (incoming_.staged.owner) copy_from_pinned(exec, incoming_.staged, incoming_.on_device.data);
}

template <class Device>
Buffer<char> with_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                         const void* rows, std::int64_t row_bytes) {
  const std::int64_t own_bytes = route.own_rows * row_bytes;
  const auto all = route.ghost_rows > 0
                       ? allocate_bytes<Device>(exec, operation, route.all_rows() * row_bytes)
                       : borrowed(rows, own_bytes);
  auto exchange =
      Exchange<Device>::to_ghosts(exec, operation, route, rows, all.data + own_bytes, row_bytes);
  if (all.owner) copy_rows<Device>(exec, {rows}, {all.data}, route.own_rows, row_bytes);
  exchange.finish(exec);
  return all;
}

template <class T, class Device>
void return_ghosts(const Exec<Device>& exec, const char* operation, const Route& route, T* rows,
                   std::int64_t channels) {
  const auto returned =
      allocate_buffer<T, Device>(exec, operation, route.sent_rows.size * channels);
  Exchange<Device>::from_ghosts(exec, operation, route, rows + route.own_rows * channels,
                                returned.data, channels * sizeof(T))
      .finish(exec);
  for (const PeerRows& range : route.sends) {
    add_rows<T, Device>(exec, returned.data + range.first * channels, rows,
                        route.sent_rows.data + range.first, range.count, channels);
  }
}

#define INSTANTIATE(Device)        \
  template class Exchange<Device>; \
  LACUNA_COMPILE(with_ghosts<Device>)
#define INSTANTIATE_RETURN(T, Device) LACUNA_COMPILE(return_ghosts<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_RETURN)

}  // namespace lacuna::detail
