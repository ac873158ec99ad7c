#include "core/fill.hpp"

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"

#include <cassert>

namespace lacuna::detail {

template <class Device>
void fill(const Exec<Device>& exec, std::initializer_list<Fill> regions) {
  constexpr int most_regions = 4;
  constexpr std::int64_t piece = runs_on_host<Exec<Device>> ? 4096 : 16;
  assert(regions.size() <= most_regions);

  Kokkos::Array<Fill, most_regions> list{};
  std::int64_t longest = 0;
  int count = 0;
  for (const Fill& region : regions) {
    list[count++] = region;
    longest = larger(longest, region.bytes);
  }
  for_each_brief_index(
      exec, "lacuna::fill", ceil_divide(longest, piece), KOKKOS_LAMBDA(std::int64_t i) {
        for (int r = 0; r < most_regions; ++r) {
          const Fill region = list[r];
          const std::int64_t length = smaller(region.bytes - i * piece, +piece);
          if (length <= 0) continue;
          auto* bytes = static_cast<std::uint8_t*>(region.data) + i * piece;
          if (length == 16) {
            const std::uint32_t word = region.value * 0x01010101U;
            *reinterpret_cast<Pack<std::uint32_t, 4>*>(bytes) = {{word, word, word, word}};
          } else {
            for (std::int64_t b = 0; b < length; ++b) bytes[b] = region.value;
          }
        }
      });
}

#define INSTANTIATE(Device) \
  template void fill<Device>(const Exec<Device>&, std::initializer_list<Fill>);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
