#include "core/copy_bytes.hpp"

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"

#include <cstring>

namespace lacuna::detail {
namespace {

constexpr std::size_t most_regions = 4;

template <bool on_host>
struct CopyPieces {
  using Unit = Pack<std::uint32_t, 4>;
  static constexpr std::int64_t piece = on_host ? 1 << 16 : sizeof(Unit);
  ByteCopy regions[most_regions];

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    for (const ByteCopy& region : regions) {
      const std::int64_t length = smaller(region.bytes - i * piece, +piece);
      if (length <= 0) continue;
      const char* const from = static_cast<const char*>(region.from) + i * piece;
      char* const to = static_cast<char*>(region.to) + i * piece;
      const auto addresses =
          reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
      if constexpr (on_host) {
        std::memcpy(to, from, length);
      } else if (length == piece && addresses % piece == 0) {
        *reinterpret_cast<Unit*>(to) = *reinterpret_cast<const Unit*>(from);
      } else {
        for (std::int64_t b = 0; b < length; ++b) to[b] = from[b];
      }
    }
  }
};

}  // namespace

template <class Device>
void copy_bytes(const Exec<Device>& exec, const ByteCopy* copies, std::size_t count) {
  using Body = CopyPieces<runs_on_host<Exec<Device>>>;
  for (std::size_t first = 0; first < count; first += most_regions) {
    Body body{};
    std::int64_t longest = 0;
    for (std::size_t i = 0; i < most_regions && first + i < count; ++i) {
      body.regions[i] = copies[first + i];
      longest = larger(longest, body.regions[i].bytes);
    }
    for_each_index(exec, "lacuna::copy", ceil_divide(longest, +Body::piece), body);
  }
}

#define INSTANTIATE(Device) LACUNA_COMPILE(copy_bytes<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
