// A thread takes one split, a few taps and a slab of channels, whose sums stay in its cache. For
// each block of output rows it widens the upstream gradient once. For each tap it then gathers the
// inputs into a panel one register tile wide, and adds their outer products to the sums.
//
// A CPU's tables are never sorted, so a slot is an output row.

#include "kernels/simd/simd.hpp"

#include "core/uneven_work.hpp"
#include "kernels/simd/blocks.hpp"
#include "kernels/simd/narrow.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace lacuna::detail {
namespace {

/// Few enough for a panel to stay in the first-level cache.
constexpr int block_rows = 256;
constexpr int most_slab_channels = 256;
constexpr std::int64_t most_own_bytes = 512 << 10;

/// Cuts a count into even parts.
struct Parts {
  int total;
  int step;
  int count;

  Parts(int whole, int most, int multiple = 1)
      : total(whole),
        step(round_up(ceil_divide(whole, ceil_divide(whole, most)), multiple)),
        count(ceil_divide(whole, step)) {}

  struct Range {
    int first;
    int size;
  };
  /// Takes the lowest digit of `item`.
  Range take(std::int64_t& item) const {
    const auto first = static_cast<int>(item % count) * step;
    item /= count;
    return {first, std::min(step, total - first)};
  }
};

template <class T>
class BlockGradient {
  using Sum = Accumulator<T>;
  static constexpr int line_values = cache_line / sizeof(Sum);

  struct Item {
    Parts::Range inputs;
    Parts::Range outputs;
    Parts::Range taps;
    int group;
    int split;
  };

  struct Ghost {
    int pair;
    std::int32_t row;  ///< among the ghosts
  };

  struct Scratch {
    Sum* upstream;  ///< [row of the block][upstream pitch]
    Sum* panel;     ///< [pair][panel width]
    Sum* sums;      ///< [tap][output, with spare lines][sums pitch]
  };

 public:
  BlockGradient(const GradientProblem& problem, const SimdRoutines<T>& routines, bool is_depthwise)
      : problem_(problem),
        routines_(routines),
        is_depthwise_(is_depthwise),
        groups_(is_depthwise ? 1 : problem.groups),
        inputs_(is_depthwise ? problem.groups : problem.in_channels, most_slab_channels),
        outputs_(problem.out_channels, most_slab_channels),
        // A pitch that is a power of two would map a column to few cache sets.
        upstream_pitch_(round_up((is_depthwise ? inputs_.step : outputs_.step) + spare_outer_lines,
                                 line_values) |
                        line_values),
        sums_pitch_(round_up(inputs_.step, line_values)),
        tap_size_((is_depthwise ? 1 : outputs_.step + spare_outer_lines) * sums_pitch_) {}

  GradientTile run(const Exec<HostDevice>& exec, const BetweenBlocks& between_blocks) const {
    const int threads = host_threads(exec);
    const std::int64_t slabs =
        std::int64_t{problem_.splits} * groups_ * inputs_.count * outputs_.count;
    const int taps = problem_.neighbors.taps;
    const std::int64_t fitting = most_own_bytes / (tap_size_ * sizeof(Sum));
    const Parts tap_parts(
        taps, std::clamp<std::int64_t>(std::min(fitting, taps * slabs / (4 * threads)), 1, taps));
    const std::int64_t items = slabs * tap_parts.count;
    const std::int64_t workers = std::min<std::int64_t>(threads, items);

    const std::int64_t block_size = block_rows * upstream_pitch_;
    const std::int64_t panel_size = block_rows * sums_pitch_;
    const std::int64_t own_size = block_size + panel_size + tap_parts.step * tap_size_;
    const auto storage = allocate_lines<Sum>(exec, "convolve_weight_gradient", workers * own_size);

    std::vector<char> has_started(workers);
    for_each_uneven(exec, "lacuna::weight_gradient::simd", items, [&](std::int64_t i, int worker) {
      Sum* const own = storage.data + worker * own_size;
      if (has_started[worker] == 0) {
        has_started[worker] = 1;
        // Register tiles read past the last channel. Whatever they find there must be quick to add.
        std::fill_n(own, block_size + panel_size, Sum{0});
      }
      Item item{inputs_.take(i), outputs_.take(i), tap_parts.take(i), 0, 0};
      item.group = static_cast<int>(i % groups_);
      item.split = static_cast<int>(i / groups_);
      run_item(item, {own, own + block_size, own + block_size + panel_size});
      between_blocks();
    });
    return {outputs_.step, inputs_.step};
  }

 private:
  void run_item(const Item& item, const Scratch& scratch) const {
    std::fill(scratch.sums, scratch.sums + item.taps.size * tap_size_, Sum{0});
    const std::int64_t first_row = std::int64_t{item.split} * problem_.split_rows;
    const std::int64_t end =
        std::min<std::int64_t>(first_row + problem_.split_rows, problem_.neighbors.rows.get());
    for (std::int64_t first = first_row; first < end; first += block_rows) {
      add_block(item, first, std::min<std::int64_t>(block_rows, end - first), scratch);
    }
    store(item, scratch.sums);
  }

  void add_block(const Item& item, std::int32_t first_row, int rows, const Scratch& scratch) const {
    const std::int64_t pitch = std::int64_t{problem_.groups} * problem_.out_pitch;
    const Parts::Range channels = is_depthwise_ ? item.inputs : item.outputs;
    routines_.widen(static_cast<const T*>(problem_.upstream) + first_row * pitch +
                        item.group * problem_.out_pitch + channels.first,
                    pitch, adjacent_rows(), rows, channels.size, scratch.upstream, upstream_pitch_);

    std::int32_t input_rows[block_rows];
    std::int32_t places[block_rows];
    for (int t = 0; t < item.taps.size; ++t) {
      const int count = list_block_pairs(routines_, problem_.neighbors, first_row, rows,
                                         item.taps.first + t, input_rows, places);
      if (count == 0) continue;
      add_tap(item, input_rows,
              {count, places, scratch.upstream, upstream_pitch_, scratch.panel,
               scratch.sums + t * tap_size_, sums_pitch_},
              scratch);
    }
  }

  void add_tap(const Item& item, std::int32_t* input_rows, OuterList<Sum> pairs,
               const Scratch& scratch) const {
    const int column = item.group * problem_.in_pitch + item.inputs.first;
    const T* const input = static_cast<const T*>(problem_.input) + column;
    const std::int64_t pitch = std::int64_t{problem_.groups} * problem_.in_pitch;
    const int channels = item.inputs.size;
    if (is_depthwise_) {
      PairList<Sum> both{pairs.count, adjacent_rows(),  pairs.upstream_rows, scratch.panel,
                         channels,    scratch.upstream, upstream_pitch_,     false};
      if constexpr (std::is_same_v<T, Sum>) {
        both.input_rows = input_rows;
        both.input = input;
        both.input_pitch = pitch;
      } else {
        routines_.widen(input, pitch, input_rows, pairs.count, channels, scratch.panel, channels);
      }
      routines_.correlate(both, channels, pairs.sums);
      return;
    }
    Ghost ghosts[block_rows];
    const int ghost_count = take_ghosts(input_rows, pairs.count, ghosts);
    const Parts panels(channels, routines_.most_vectors * routines_.lanes, routines_.lanes);
    for (int first = 0; first < channels; first += panels.step, pairs.sums += panels.step) {
      const int size = std::min(panels.step, channels - first);
      const int vectors = ceil_divide(size, routines_.lanes);
      const std::int64_t width = std::int64_t{vectors} * routines_.lanes;
      routines_.widen(input + first, pitch, input_rows, pairs.count, size, scratch.panel, width);
      for (int i = 0; i < ghost_count; ++i) {
        routines_.widen(static_cast<const T*>(problem_.ghosts) + column + first, pitch,
                        &ghosts[i].row, 1, size, scratch.panel + ghosts[i].pair * width, width);
      }
      routines_.add_outer(pairs, item.outputs.size, vectors);
    }
  }

  /// Moves the ghosts among some input rows to a list of their own, and puts row 0 in their places.
  int take_ghosts(std::int32_t* rows, int count, Ghost* ghosts) const {
    if (problem_.ghosts == nullptr) return 0;
    const std::int32_t last_own = problem_.first_ghost - 1;
    std::int32_t signs = 0;  // most lists have none, and this test needs no branch
    for (int i = 0; i < count; ++i) signs |= last_own - rows[i];
    int taken = 0;
    for (int i = 0; signs < 0 && i < count; ++i) {
      if (rows[i] > last_own) ghosts[taken++] = {i, std::exchange(rows[i], 0) - last_own - 1};
    }
    return taken;
  }

  void store(const Item& item, const Sum* sums) const {
    Sum* const all = static_cast<Sum*>(problem_.sums);
    for (int t = 0; t < item.taps.size; ++t, sums += tap_size_) {
      const int tap = item.taps.first + t;
      for (int c = 0; is_depthwise_ && c < item.inputs.size; ++c) {
        all[problem_.line(item.split, item.inputs.first + c, 0, tap)] = sums[c];
      }
      for (int o = 0; !is_depthwise_ && o < item.outputs.size; ++o) {
        const std::int64_t line =
            problem_.line(item.split, item.group, item.outputs.first + o, tap);
        std::copy_n(sums + o * sums_pitch_, item.inputs.size, all + line + item.inputs.first);
      }
    }
  }

  const GradientProblem& problem_;
  SimdRoutines<T> routines_;
  bool is_depthwise_;
  int groups_;
  Parts inputs_;
  Parts outputs_;
  std::int64_t upstream_pitch_;
  std::int64_t sums_pitch_;
  std::int64_t tap_size_;
};

}  // namespace

bool reads_ghosts_apart(const GradientProblem& problem, const KernelPlan& plan) {
  constexpr Kernel kernels[] = {Kernel::simd_generic, Kernel::simd_avx2, Kernel::simd_avx512,
                                Kernel::simd_avx512_bf16, Kernel::simd_amx};
  return std::count(std::begin(kernels), std::end(kernels), plan.kernel) != 0 &&
         !plan.is_depthwise && !has_narrow_gradient(problem);
}

GradientTile run_simd_gradient(const Exec<HostDevice>& exec, const InstructionSet& instructions,
                               const GradientProblem& problem, const KernelPlan& plan) {
  return with_scalar(problem.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    return BlockGradient<T>(problem, instructions.routines<T>(), plan.is_depthwise)
        .run(exec, BetweenBlocks(plan.between_blocks));
  });
}

}  // namespace lacuna::detail
