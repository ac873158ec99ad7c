// A radix selection. Each row has a key, its score and then its row number, in which lower is
// better. Each pass settles one more byte of every sample's last kept key.

#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/selection.hpp>

#include "core/execution.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "graph/define.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "top_k";
constexpr int digits = 256;

struct Key {
  std::uint64_t score;
  std::uint64_t row;  ///< among those of all ranks, shifted up to start at the top byte
  static constexpr int score_bytes = 8;
  static constexpr int most_bytes = 16;

  [[nodiscard]] LACUNA_INLINE int byte(int place) const {
    return static_cast<int>(place < score_bytes ? score >> (56 - 8 * place)
                                                : row >> (120 - 8 * place)) &
           0xff;
  }
};

/// The bytes settled so far, and how many rows that share them are still to be kept.
struct Threshold {
  std::uint8_t bytes[Key::most_bytes];
  std::int64_t wanted;

  /// Below, at or above zero as the key is better, level or worse over the first bytes.
  [[nodiscard]] LACUNA_INLINE int compare(const Key& key, int places) const {
    for (int place = 0; place < places; ++place) {
      if (key.byte(place) != bytes[place]) return key.byte(place) - bytes[place];
    }
    return 0;
  }
};

/// NaN ranks above every number, as in PyTorch.
LACUNA_INLINE std::uint64_t rank_of(double score) {
  if (score != score) return 0;  // NOLINT(misc-redundant-expression)
  const auto bits = bit_cast<std::uint64_t>(score == 0 ? 0.0 : score);
  return bits >> 63 != 0 ? bits : ~bits & ~(std::uint64_t{1} << 63);
}

struct Keys {
  const double* scores;
  std::int64_t first_row;
  int row_shift;

  [[nodiscard]] LACUNA_INLINE Key of(std::int64_t row) const {
    return {rank_of(scores[row]), static_cast<std::uint64_t>(first_row + row) << row_shift};
  }
};

template <class Device>
Buffer<std::uint8_t> mark_best(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                               const double* scores, std::int32_t k) {
  const std::int32_t rows = coords.rows(exec);
  const std::int64_t samples = coords.batch_size();
  const Coordinate* const cells = samples_of(exec, coords);
  const auto count_storage = allocate_buffer<std::int64_t, Device>(exec, name, samples * digits);
  const auto threshold_storage = allocate_buffer<Threshold, Device>(exec, name, samples);
  const auto mask = allocate_buffer<std::uint8_t, Device>(exec, name, coords.capacity());
  std::int64_t* const counts = count_storage.data;
  Threshold* const thresholds = threshold_storage.data;
  std::uint8_t* const keep = mask.data;

  int row_bytes = 1;
  while (coords.global_rows(exec) >> 8 * row_bytes != 0) ++row_bytes;
  const int places = Key::score_bytes + row_bytes;
  const Keys keys{scores, coords.first_row(), 64 - 8 * row_bytes};

  fill<Device>(exec, {{counts, 8 * count_storage.size, 0}});
  for (int place = 0; place < places; ++place) {
    for_each_index(
        exec, "lacuna::top_k::count", rows, KOKKOS_LAMBDA(std::int64_t row) {
          const std::int64_t sample = cells[row].batch;
          const Key key = keys.of(row);
          if (thresholds[sample].compare(key, place) != 0) return;
          Kokkos::atomic_add(counts + sample * digits + key.byte(place), std::int64_t{1});
        });
    sum_over_ranks<Device>(exec, coords.communicator(), name, counts, count_storage.size);
    // In a sample of fewer than k rows, every byte comes out as the worst.
    for_each_index(
        exec, "lacuna::top_k::settle", samples, KOKKOS_LAMBDA(std::int64_t sample) {
          std::int64_t* const own = counts + sample * digits;
          std::int64_t wanted = place == 0 ? k : thresholds[sample].wanted;
          int digit = 0;
          for (; digit < digits - 1 && own[digit] < wanted; ++digit) wanted -= own[digit];
          thresholds[sample].bytes[place] = static_cast<std::uint8_t>(digit);
          thresholds[sample].wanted = wanted;
          for (int d = 0; d < digits; ++d) own[d] = 0;
        });
  }
  for_each_index(
      exec, "lacuna::top_k::mark", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const Key key = keys.of(row);
        keep[row] = k > 0 && thresholds[cells[row].batch].compare(key, places) <= 0 ? 1 : 0;
      });
  return mask;
}

}  // namespace

struct TopKMapOp {
  static constexpr OpInfo info = {"TopKMap", name, OpInfo::waits};
  std::int32_t k = 0;

  void fields(Fields& field) { field("k", k); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[0].set.subset());
  }
  template <class T, class Device>
  RowMap<Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& scores) const {
    if (scores.channels() != 1 || k < 0) {
      fail(name, "got scores of ", scores.channels(), " channels and k = ", k,
           ", expected 1 channel and a k of at least 0");
    }
    const auto wide = convert<double>(exec, scores);
    const auto mask = mark_best(exec, scores.coords(), wide.features().data(), k);
    return prune_map(exec, scores.coords(),
                     Vector<const std::uint8_t, Device>(mask.data, mask.size));
  }
};

LACUNA_DEFINE_OP(TopKMapOp)

}  // namespace detail

template <class T, class Device>
RowMap<Device> top_k_map(const Exec<Device>& exec, const SparseTensor<T, Device>& scores,
                         std::int32_t k) {
  return detail::apply<T, Device>(exec, detail::TopKMapOp{k}, scores);
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(top_k_map<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
