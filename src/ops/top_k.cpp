// A radix selection. Each row has a key, its score and then its row number, in which lower is
// better. Each pass settles one more byte of every sample's last kept key.

#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/selection.hpp>

#include "core/execution.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "top_k";
constexpr int digits = 256;

struct Key {
  std::uint64_t score;
  std::uint32_t row;
  static constexpr int score_bytes = 8;
  static constexpr int bytes = 12;

  [[nodiscard]] LACUNA_INLINE int byte(int place) const {
    return static_cast<int>(place < score_bytes ? score >> (56 - 8 * place)
                                                : row >> (88 - 8 * place)) &
           0xff;
  }
};

/// The bytes settled so far, and how many rows that share them are still to be kept.
struct Threshold {
  std::uint8_t bytes[Key::bytes];
  std::int32_t wanted;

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

template <class Device>
Buffer<std::uint8_t> mark_best(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                               const double* scores, std::int32_t k) {
  const std::int32_t rows = coords.rows(exec);
  const std::int64_t samples = coords.batch_size();
  const Coordinate* const cells = cells_of(exec, coords);
  const auto count_storage = allocate_buffer<std::int32_t, Device>(exec, name, samples * digits);
  const auto threshold_storage = allocate_buffer<Threshold, Device>(exec, name, samples);
  const auto mask = allocate_buffer<std::uint8_t, Device>(exec, name, coords.capacity());
  std::int32_t* const counts = count_storage.data;
  Threshold* const thresholds = threshold_storage.data;
  std::uint8_t* const keep = mask.data;

  fill<Device>(exec, {{counts, 4 * count_storage.size, 0}});
  for (int place = 0; place < Key::bytes; ++place) {
    for_each_index(
        exec, "lacuna::top_k::count", rows, KOKKOS_LAMBDA(std::int64_t row) {
          const std::int64_t sample = cells[row].batch;
          const Key key{rank_of(scores[row]), static_cast<std::uint32_t>(row)};
          if (thresholds[sample].compare(key, place) != 0) return;
          Kokkos::atomic_add(counts + sample * digits + key.byte(place), 1);
        });
    // In a sample of fewer than k rows, every byte comes out as the worst.
    for_each_index(
        exec, "lacuna::top_k::settle", samples, KOKKOS_LAMBDA(std::int64_t sample) {
          std::int32_t* const own = counts + sample * digits;
          std::int32_t wanted = place == 0 ? k : thresholds[sample].wanted;
          int digit = 0;
          for (; digit < digits - 1 && own[digit] < wanted; ++digit) wanted -= own[digit];
          thresholds[sample].bytes[place] = static_cast<std::uint8_t>(digit);
          thresholds[sample].wanted = wanted;
          for (int d = 0; d < digits; ++d) own[d] = 0;
        });
  }
  for_each_index(
      exec, "lacuna::top_k::mark", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const Key key{rank_of(scores[row]), static_cast<std::uint32_t>(row)};
        keep[row] = k > 0 && thresholds[cells[row].batch].compare(key, Key::bytes) <= 0 ? 1 : 0;
      });
  return mask;
}

}  // namespace
}  // namespace detail

template <class T, class Device>
RowMap<Device> top_k_map(const Exec<Device>& exec, const SparseTensor<T, Device>& scores,
                         std::int32_t k) {
  if (scores.channels() != 1 || k < 0) {
    detail::fail(detail::name, "got scores of ", scores.channels(), " channels and k = ", k,
                 ", expected 1 channel and a k of at least 0");
  }
  const auto wide = convert<double>(exec, scores);
  const auto mask = detail::mark_best(exec, scores.coords(), wide.features().data(), k);
  return prune_map(exec, scores.coords(), Vector<const std::uint8_t, Device>(mask.data, mask.size));
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(top_k_map<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
