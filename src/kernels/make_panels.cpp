#include "kernels/make_panels.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "kernels/panels.hpp"

namespace lacuna::detail {
namespace {

/// A thread writes one chunk of values, or one word of metadata. `Two` holds the values of a quad.
template <class Two>
struct WritePanels {
  static constexpr int scalar_bytes = sizeof(Two) / 2;
  static constexpr int step_quads = Panels::depth_bytes / scalar_bytes / 4;
  static constexpr int chunk_quads = chunk_bytes / sizeof(Two);
  static constexpr int chunks = Panels::value_bytes / chunk_bytes;
  static constexpr int words = Panels::metadata_bytes(scalar_bytes) / 4;

  PackedFilters source;
  char* panels;

  /// Where one panel's part of the matrix starts, and how much of it there is.
  struct Window {
    std::int64_t row;
    std::int64_t quad;
    int filters;
    int quads;
  };

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Window window_of(int panel) const {
    const int across = ceil_divide(source.outputs, +Panels::filters);
    const int steps = Panels::steps(source.inputs, scalar_bytes);
    const int filter = panel % across * Panels::filters;
    const int quad = panel / across % steps * step_quads;
    const int own_tap = panel / across / steps;
    const std::int64_t tap = source.flips_taps ? source.taps - 1 - own_tap : own_tap;
    return {filter + (source.has_taps_in_rows ? tap * source.outputs : 0),
            quad + (source.has_taps_in_rows ? 0 : tap * (source.inputs / 4)),
            source.outputs - filter, source.inputs / 4 - quad};
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Pack<Two, chunk_quads> chunk_of(const Window& window,
                                                                       int stored) const {
    const int line = stored / 8;
    const int chunk = (stored ^ line) % 8;
    const int filter = Panels::filter_of(chunk / 4, line);
    const Two* const values = static_cast<const Two*>(source.matrix.values);
    Pack<Two, chunk_quads> result = {};
    for (int i = 0; i < chunk_quads; ++i) {
      const int quad = chunk % 4 * chunk_quads + i;
      if (filter >= window.filters || quad >= window.quads) continue;
      result.values[i] = values[(window.row + filter) * source.matrix.quads + window.quad + quad];
    }
    return result;
  }

  // Four adjacent threads serve lines l and l + 8. With 16-bit values each has four quads of both
  // lines in one word for each block. With int8 each has eight quads of one line, in two.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::uint32_t word_of(const Window& window,
                                                             int stored) const {
    constexpr int own_words = words / 128;
    const int thread = stored / own_words;
    const int block = stored % own_words / (own_words / 2);
    std::uint32_t codes = 0;
    for (int i = 0; i < 8; ++i) {
      const int lower = scalar_bytes == 2 ? i / 4 : thread % 2;
      const int quad =
          scalar_bytes == 2 ? thread % 4 * 4 + i % 4 : stored % 2 * 16 + thread / 2 % 2 * 8 + i;
      const int filter = Panels::filter_of(block, thread / 32 * 16 + lower * 8 + thread % 32 / 4);
      const bool exists = filter < window.filters && quad < window.quads;
      codes |=
          (exists ? source.matrix.code(window.row + filter, window.quad + quad) : first_two_places)
          << 4 * i;
    }
    return codes;
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t panel = i / (chunks + words);
    const auto part = static_cast<int>(i % (chunks + words));
    const Window window = window_of(static_cast<int>(panel));
    char* const to = panels + panel * Panels::bytes(scalar_bytes);
    if (part < chunks) {
      reinterpret_cast<Pack<Two, chunk_quads>*>(to)[part] = chunk_of(window, part);
    } else {
      reinterpret_cast<std::uint32_t*>(to + Panels::value_bytes)[part - chunks] =
          word_of(window, part - chunks);
    }
  }
};

}  // namespace

template <class Device>
Buffer<char> make_panels(const Exec<Device>& exec, const PackedFilters& filters) {
  const int scalar_bytes = size_of(filters.scalar);
  const std::int64_t count = std::int64_t{filters.taps} *
                             Panels::steps(filters.inputs, scalar_bytes) *
                             ceil_divide(filters.outputs, +Panels::filters);
  auto panels = allocate_bytes<Device>(exec, "convolve", count * Panels::bytes(scalar_bytes));
  const auto launch = [&](auto kernel) {
    for_each_index(exec, "lacuna::convolve::make_panels", count * (kernel.chunks + kernel.words),
                   kernel);
  };
  if (scalar_bytes == 1) {
    launch(WritePanels<std::uint16_t>{filters, panels.data});
  } else {
    launch(WritePanels<std::uint32_t>{filters, panels.data});
  }
  return panels;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(make_panels<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
