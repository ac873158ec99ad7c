#include "distributed/route.hpp"

#include "core/copy_rows.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/all_reduce.hpp"
#include "distributed/transport.hpp"

namespace lacuna::detail {
namespace {

/// End to end, by peer.
std::vector<PeerRows> lay_out(const RowsByRank& counts) {
  std::vector<PeerRows> ranges;
  std::int64_t first = 0;
  for (const auto& [peer, count] : counts) {
    if (count > 0) ranges.push_back({peer, first, count});
    first += count;
  }
  return ranges;
}

std::int64_t rows_in(const std::vector<PeerRows>& ranges) {
  return ranges.empty() ? 0 : ranges.back().first + ranges.back().count;
}

}  // namespace

Route make_route(const Communicator& ranks, const char* operation, std::int32_t own_rows,
                 const RowsByRank& sends, const RowsByRank& receives) {
  constexpr std::int64_t most_rows = 1 << 30;
  const auto id = static_cast<std::int64_t>(shared_name(ranks));
  Route route{ranks, id, own_rows, 0, lay_out(sends), lay_out(receives), {}};
  const std::int64_t ghosts = rows_in(route.receives);
  if (own_rows + ghosts > most_rows) {
    fail(operation, "a rank needs ", ghosts, " rows of others beside its own ", own_rows,
         ", expected at most ", most_rows, " in all");
  }
  route.ghost_rows = static_cast<std::int32_t>(ghosts);
  route.sent_rows.size = rows_in(route.sends);
  return route;
}

template <class Device>
Exchange<Device> Exchange<Device>::to_ghosts(const Exec<Device>& exec, const char* operation,
                                             const Route& route, const void* rows, void* ghosts,
                                             std::int64_t row_bytes) {
  const auto packed = allocate_bytes<Device>(exec, operation, route.sent_rows.size * row_bytes);
  copy_rows<Device>(exec, {rows, route.sent_rows.data}, {packed.data}, route.sent_rows.size,
                    row_bytes);
  return {exec, operation, route, row_bytes, true, packed, ghosts};
}

template <class Device>
Exchange<Device> Exchange<Device>::from_ghosts(const Exec<Device>& exec, const char* operation,
                                               const Route& route, const void* ghosts,
                                               void* returned, std::int64_t row_bytes) {
  const auto packed = allocate_bytes<Device>(exec, operation, route.ghost_rows * row_bytes);
  copy_rows<Device>(exec, {ghosts}, {packed.data}, route.ghost_rows, row_bytes);
  return {exec, operation, route, row_bytes, false, packed, returned};
}

template <class Device>
Exchange<Device>::Exchange(const Exec<Device>& exec, const char* operation, const Route& route,
                           std::int64_t row_bytes, bool is_to_ghosts, Buffer<char> outgoing,
                           void* incoming)
    : route_(route), incoming_(incoming) {
  const std::vector<PeerRows>& sends = is_to_ghosts ? route.sends : route.receives;
  const std::vector<PeerRows>& receives = is_to_ghosts ? route.receives : route.sends;
  if (!runs_on_host<Exec<Device>> && !(sends.empty() && receives.empty())) {
    if (!Transport::of(route.ranks).reads_device_memory) {
      staged_ = allocate_pinned(exec, operation, rows_in(receives) * row_bytes);
      const Buffer<char> pinned = allocate_pinned(exec, operation, outgoing.size);
      copy_to_pinned(exec, outgoing.data, pinned);
      outgoing = pinned;
    }
    wait_for(exec);
  }
  const int tag =
      begin_messages(route.ranks, operation, "their sets, geometry, channels or scalar type",
                     {route.id, row_bytes, is_to_ghosts ? 1 : 0}, Channel::in_order);
  Transfer& transfer = transfer_.emplace(route.ranks, operation, tag, outgoing.owner);
  char* const room = staged_.owner ? staged_.data : static_cast<char*>(incoming);
  for (const PeerRows& rows : receives) {
    transfer.receive({rows.peer, room + rows.first * row_bytes, rows.count * row_bytes});
  }
  for (const PeerRows& rows : sends) {
    transfer.send({rows.peer, outgoing.data + rows.first * row_bytes, rows.count * row_bytes});
  }
}

template <class Device>
void Exchange<Device>::poll() noexcept {
  if (failure_) return;
  try {
    transfer_->poll();
    for (AllReduce* const sum : Transport::of(route_.ranks).protocol.reductions) sum->poll();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

template <class Device>
void Exchange<Device>::finish(const Exec<Device>& exec) {
  if (failure_) std::rethrow_exception(failure_);
  transfer_->wait();
  if (staged_.owner) copy_from_pinned(exec, staged_, incoming_);
}

template <class Device>
Buffer<char> with_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                         const void* rows, std::int64_t row_bytes) {
  const auto all = allocate_bytes<Device>(exec, operation, route.all_rows() * row_bytes);
  auto exchange = Exchange<Device>::to_ghosts(exec, operation, route, rows,
                                              all.data + route.own_rows * row_bytes, row_bytes);
  copy_rows<Device>(exec, {rows}, {all.data}, route.own_rows, row_bytes);
  exchange.finish(exec);
  return all;
}

template <class T, class Device>
void add_returned(const Exec<Device>& exec, const Route& route, const T* returned, T* rows,
                  std::int64_t channels) {
  for (const PeerRows& range : route.sends) {
    add_rows<T, Device>(exec, returned + range.first * channels, rows,
                        route.sent_rows.data + range.first, range.count, channels);
  }
}

#define INSTANTIATE(Device)        \
  template class Exchange<Device>; \
  LACUNA_COMPILE(with_ghosts<Device>)
#define INSTANTIATE_RETURN(T, Device) LACUNA_COMPILE(add_returned<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_RETURN)

}  // namespace lacuna::detail
