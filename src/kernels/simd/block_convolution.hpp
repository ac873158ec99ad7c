// A thread takes a block of output rows and a slab of output channels, whose sums stay in its
// cache. For each tap it lists the block's pairs, and multiplies them by that tap's weights, which
// were packed into panels one register tile wide. Only pairs that exist are multiplied.

#pragma once

#include "core/uneven_work.hpp"
#include "kernels/simd/blocks.hpp"

#include <algorithm>

namespace lacuna::detail {

constexpr int least_block_rows = 64;
constexpr int most_slab_channels = 256;
/// Input channels per pass, such that a panel's weights stay in the first-level cache.
constexpr int most_depth = 128;
/// The most weights of one tap that a thread packs on its own stack, just before it uses them.
constexpr int most_late_weights = 32 * 32;

/// Adjacent output channels of one group.
struct Panel {
  int group;
  int first_channel;  ///< in the whole output row
  int channels;
  int width;             ///< `channels`, rounded up to whole vectors
  std::int64_t weights;  ///< where its packed [tap][input channel][width] start
  int column;            ///< where its sums start in the slab
};

/// Adjacent panels.
struct Slab {
  int first_panel;
  int last_panel;
  int width;
};

template <class T>
class BlockConvolution {
  using Sum = SumOf<T>;
  static constexpr int line_values = cache_line / sizeof(Sum);
  static constexpr bool widens_input = !std::is_same_v<T, Sum>;

 public:
  /// Words of integer weights are packed with the bits of `flipped_bits` inverted.
  BlockConvolution(const ConvProblem& problem, const SimdRoutines<T>& routines, bool is_depthwise,
                   std::int32_t flipped_bits = 0)
      : problem_(problem),
        routines_(routines),
        is_depthwise_(is_depthwise),
        flipped_bits_(flipped_bits) {
    plan_panels();
  }

  /// `finish(slot, panel, sums)` writes the output.
  template <class Finish>
  Tile run(const Exec<HostDevice>& exec, const BetweenBlocks& between_blocks,
           const Finish& finish) {
    const std::int32_t rows = problem_.neighbors.rows.get();
    const int threads = host_threads(exec);
    const auto slabs = static_cast<std::int64_t>(slabs_.size());
    // Depthwise sums are loaded and stored for each product, so they should be in the nearest
    // cache.
    int block_rows = is_depthwise_ ? least_block_rows : most_block_rows;
    while (block_rows > least_block_rows && rows * slabs < std::int64_t{4} * threads * block_rows) {
      block_rows /= 2;
    }
    // The last blocks are short, so that the threads end together.
    const int short_rows = threads > 1 ? std::max(block_rows / 4, +least_block_rows) : block_rows;
    const std::int64_t whole_blocks = std::max<std::int64_t>(
        rows / block_rows - ceil_divide<std::int64_t>(threads, 2 * slabs), 0);
    const auto start_of = [&](std::int64_t block) {
      const std::int64_t whole = std::min(block, whole_blocks);
      return static_cast<std::int32_t>(
          std::min<std::int64_t>(whole * block_rows + (block - whole) * short_rows, rows));
    };
    const std::int64_t items =
        (whole_blocks + ceil_divide(rows - start_of(whole_blocks), short_rows)) * slabs;

    // A pitch that is a power of two would map a column of sums to few cache sets.
    sums_pitch_ = round_up(widest_slab_, line_values) | line_values;
    const std::int64_t sums_size = most_block_rows * sums_pitch_;
    const std::int64_t own_size =
        sums_size + (widens_input ? most_block_rows * most_slab_channels : 0);
    const std::int64_t packed_size = round_up(packed_size_, line_values);
    // Room for all threads, so that the size does not change with the rows.
    const auto storage = allocate_lines<Sum>(exec, "convolve", packed_size + threads * own_size);
    packed_ = storage.data;

    const int taps = problem_.neighbors.taps;
    // A thread with just one block packs a few weights sooner than it gets them from another.
    packs_late_ = !is_depthwise_ && panels_.size() == 1 && items <= threads &&
                  packed_size_ <= std::int64_t{taps} * most_late_weights;
    for_each_index(exec, "lacuna::convolve::pack_weights",
                   packs_late_ ? 0 : std::int64_t{taps} * panels_.size(), [&](std::int64_t i) {
                     const Panel& panel = panels_[i / taps];
                     const auto tap = static_cast<int>(i % taps);
                     pack(panel, tap, packed(panel, tap, 0));
                   });

    for_each_uneven(exec, "lacuna::convolve::simd", items, [&](std::int64_t item, int worker) {
      Sum* const sums = packed_ + packed_size + worker * own_size;
      const std::int32_t first_slot = start_of(item / slabs);
      run_block(first_slot, start_of(item / slabs + 1) - first_slot, slabs_[item % slabs], sums,
                sums + sums_size, finish);
      between_blocks();
    });
    return {block_rows, widest_slab_};
  }

 private:
  void plan_panels() {
    const int groups = is_depthwise_ ? 1 : problem_.groups;
    const int channels = is_depthwise_ ? problem_.groups : problem_.out_channels;
    // Panels of even width: 129 channels are three of three vectors, not two of four and a single.
    const int vectors = ceil_divide(channels, routines_.lanes);
    const int even = ceil_divide(vectors, ceil_divide(vectors, routines_.most_vectors));
    const int step = is_depthwise_ ? most_slab_channels : even * routines_.lanes;

    for (int group = 0; group < groups; ++group) {
      for (int first = 0; first < channels; first += step) {
        const int count = std::min(step, channels - first);
        const int width = round_up(count, routines_.lanes);
        const auto index = static_cast<int>(panels_.size());
        if (slabs_.empty() || slabs_.back().width + width > most_slab_channels) {
          slabs_.push_back({index, index, 0});
        }
        Slab& slab = slabs_.back();
        panels_.push_back(
            {group, group * channels + first, count, width, packed_size_, slab.width});
        slab.last_panel = index;
        slab.width += width;
        widest_slab_ = std::max(widest_slab_, slab.width);
        packed_size_ += std::int64_t{problem_.neighbors.taps} * problem_.in_channels * width;
      }
    }
  }

  [[nodiscard]] Sum* packed(const Panel& panel, int tap, int input_channel) const {
    return packed_ + panel.weights +
           (std::int64_t{tap} * problem_.in_channels + input_channel) * panel.width;
  }

  void pack(const Panel& panel, int tap, Sum* lines) const {
    const std::int64_t filter_size = std::int64_t{problem_.neighbors.taps} * problem_.in_channels;
    const T* const first_filter = static_cast<const T*>(problem_.weights) +
                                  panel.first_channel * filter_size + tap * problem_.in_channels;
    constexpr int burst = 8;
    Sum block[most_slab_channels * line_values];
    for (int first = 0; first < problem_.in_channels; first += line_values) {
      const int depth = std::min(+line_values, problem_.in_channels - first);
      routines_.widen(first_filter + first, filter_size, adjacent_rows(), panel.channels, depth,
                      block, line_values);
      for (int k = 0; k < depth; ++k) {
        Sum* const line = lines + std::int64_t{first + k} * panel.width;
        // A loop of single values would take a third of a small layer's time.
        int first_channel = 0;
        for (; first_channel + burst <= panel.channels; first_channel += burst) {
          for (int c = 0; c < burst; ++c)
            line[first_channel + c] = block[(first_channel + c) * line_values + k];
        }
        for (int c = first_channel; c < panel.channels; ++c) line[c] = block[c * line_values + k];
        if constexpr (std::is_integral_v<T>) {
          for (int c = 0; c < panel.channels; ++c) line[c] ^= flipped_bits_;
        }
        std::fill(line + panel.channels, line + panel.width, Sum{0});
      }
    }
  }

  /// The pairs of `listed`, reading `channels` input channels from `first_channel` on.
  PairList<Sum> with_input(PairList<Sum> listed, int first_channel, int channels,
                           Sum* staging) const {
    const T* const input = static_cast<const T*>(problem_.input) + first_channel;
    listed.input_pitch = std::int64_t{problem_.groups} * problem_.in_channels;
    if constexpr (widens_input) {
      routines_.widen(input, listed.input_pitch, listed.input_rows, listed.count, channels, staging,
                      channels);
      listed.input = staging;
      listed.input_pitch = channels;
      listed.input_rows = adjacent_rows();
    } else {
      listed.input = input;
    }
    return listed;
  }

  void add_tap(const PairList<Sum>& listed, int tap, const Slab& slab, Sum* staging) const {
    if (is_depthwise_) {
      const Panel& panel = panels_[slab.first_panel];
      routines_.scale(with_input(listed, panel.first_channel, panel.channels, staging),
                      packed(panel, tap, 0), panel.channels);
      return;
    }
    alignas(cache_line) Sum late[most_late_weights];
    if (packs_late_) pack(panels_[0], tap, late);
    const int in_channels = problem_.in_channels;
    const int step = ceil_divide(in_channels, ceil_divide(in_channels, most_depth));
    for (int first = 0; first < in_channels; first += step) {
      const int depth = std::min(step, in_channels - first);
      PairList<Sum> pairs = listed;
      for (int p = slab.first_panel; p <= slab.last_panel; ++p) {
        const Panel& panel = panels_[p];
        const bool is_new = p == slab.first_panel || panel.group != panels_[p - 1].group;
        if (is_new) pairs = with_input(listed, panel.group * in_channels + first, depth, staging);
        pairs.is_cold = is_new && !widens_input;
        pairs.sums = listed.sums + panel.column;
        const Sum* const weights =
            packs_late_ ? late + first * panel.width : packed(panel, tap, first);
        routines_.multiply(pairs, weights, depth, panel.width / routines_.lanes);
      }
    }
  }

  template <class Finish>
  void run_block(std::int32_t first_slot, int slots, const Slab& slab, Sum* sums, Sum* staging,
                 const Finish& finish) const {
    const Neighbors& neighbors = problem_.neighbors;
    std::fill(sums, sums + slots * sums_pitch_, Sum{0});
    std::int32_t input_rows[most_block_rows];
    std::int32_t sum_rows[most_block_rows];
    for (int first_tap = 0; first_tap < neighbors.taps; first_tap += Neighbors::group) {
      std::uint32_t taps =
          neighbors.tile_mask(first_slot, round_up(slots, Neighbors::group), first_tap);
      for (; taps != 0; taps &= taps - 1) {
        const int tap = first_tap + lowest_bit(taps);
        const int count =
            list_block_pairs(routines_, neighbors, first_slot, slots, tap, input_rows, sum_rows);
        if (count == 0) continue;
        add_tap({count, input_rows, sum_rows, nullptr, 0, sums, sums_pitch_, false}, tap, slab,
                staging);
      }
    }
    // Copies, which need not be read again after each call.
    const Panel* const first_panel = &panels_[slab.first_panel];
    const Panel* const last_panel = &panels_[slab.last_panel];
    const std::int64_t pitch = sums_pitch_;
    for (int i = 0; i < slots; ++i) {
      for (const Panel* panel = first_panel; panel <= last_panel; ++panel)
        finish(first_slot + i, *panel, sums + i * pitch + panel->column);
    }
  }

  const ConvProblem& problem_;
  SimdRoutines<T> routines_;
  bool is_depthwise_;
  std::int32_t flipped_bits_;
  std::vector<Panel> panels_;
  std::vector<Slab> slabs_;
  int widest_slab_ = 0;
  std::int64_t packed_size_ = 0;
  std::int64_t sums_pitch_ = 0;
  Sum* packed_ = nullptr;
  bool packs_late_ = false;
};

}  // namespace lacuna::detail
