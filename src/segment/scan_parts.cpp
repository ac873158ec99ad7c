#include "segment/scan_parts.hpp"

#include "core/draw.hpp"
#include "segment/spill.hpp"

#include <tuple>

namespace lacuna::segment {
namespace {

/// A position, and a hash of its row, which spreads points that coincide over several parts.
using Key = std::array<double, 4>;

Key key_of(const Position& position, std::size_t row) {
  return {position[0], position[1], position[2], detail::draw_signed(0, row)};
}

/// A k-d tree over the ground plan, with about equally many points in each leaf.
class Partition {
 public:
  Partition(std::vector<Key> sample, std::size_t leaves) : splits_(leaves) {
    split(sample.begin(), sample.end(), 0, leaves);
  }

  [[nodiscard]] std::size_t leaf_of(const Key& key) const {
    std::size_t first = 0;
    for (std::size_t last = splits_.size(); last - first > 1;) {
      const std::size_t middle = (first + last) / 2;
      (splits_[middle].precedes(key, splits_[middle].at) ? last : first) = middle;
    }
    return first;
  }

 private:
  struct Split {
    int axis = 0;
    Key at = {};

    [[nodiscard]] bool precedes(const Key& a, const Key& b) const {
      return std::tie(a[axis], a) < std::tie(b[axis], b);
    }
  };
  using Iterator = std::vector<Key>::iterator;

  void split(Iterator begin, Iterator end, std::size_t first, std::size_t last) {
    if (last - first < 2 || begin == end) return;
    const auto ranked = [&](int axis, std::ptrdiff_t rank) {
      std::nth_element(begin, begin + rank, end,
                       [axis](const Key& a, const Key& b) { return Split{axis}.precedes(a, b); });
      return begin[rank];
    };
    const std::ptrdiff_t count = end - begin;
    const auto width = [&](int axis) {
      const double low = ranked(axis, count / 4)[axis];
      return ranked(axis, 3 * count / 4)[axis] - low;
    };
    const int axis = width(0) >= width(1) ? 0 : 1;
    const std::size_t middle = (first + last) / 2;
    const auto rank = static_cast<std::ptrdiff_t>(count * (middle - first) / (last - first));
    splits_[middle] = {axis, ranked(axis, rank)};
    split(begin, begin + rank, first, middle);
    split(begin + rank, end, middle, last);
  }

  std::vector<Split> splits_;  ///< each lies between the leaf of its number and the one before
};

/// The points that one range of rows gave to one part.
struct Run {
  Spill::Extent positions;
  Spill::Extent features;
  Spill::Extent labels;
};

template <class Value>
void read_more(const Spill& file, Spill::Extent extent, std::vector<Value>& values) {
  const std::size_t held = values.size();
  values.resize(held + extent.bytes / sizeof(Value));
  file.read(extent, values.data() + held);
}

}  // namespace

void for_each_part(const ScanRows& rows, std::size_t most_points,
                   const std::string& scratch_directory,
                   const std::function<void(LabelledScan)>& take) {
  if (rows.count <= most_points) return take(rows.read(0, rows.count));

  LabelledScan empty;
  const auto each_range = [&](const auto& visit) {
    for (std::size_t first = 0; first < rows.count; first += most_points) {
      const LabelledScan range = rows.read(first, std::min(most_points, rows.count - first));
      empty = {range.name, {range.points.channels}, {}};
      visit(range, first);
    }
  };
  constexpr std::size_t samples_per_part = 256;
  const std::size_t period = std::max<std::size_t>(most_points / samples_per_part, 1);
  std::vector<Key> sample;
  each_range([&](const LabelledScan& range, std::size_t first) {
    for (std::size_t p = 0; p < range.points.size(); ++p) {
      if (detail::draw(1, first + p) % period == 0 && range.points.is_finite(p))
        sample.push_back(key_of(range.points.positions[p], first + p));
    }
  });
  const std::size_t parts = sample.size() * period / most_points + 1;
  const Partition partition(std::move(sample), parts);

  Spill file(scratch_directory);
  std::vector<std::vector<Run>> runs(parts);
  each_range([&](const LabelledScan& range, std::size_t first) {
    std::vector<LabelledScan> shares(parts, empty);
    for (std::size_t p = 0; p < range.points.size(); ++p) {
      if (!range.points.is_finite(p)) continue;
      const Position& position = range.points.positions[p];
      LabelledScan& share = shares[partition.leaf_of(key_of(position, first + p))];
      share.points.add(range.points, p, position);
      share.labels.push_back(range.labels[p]);
    }
    for (std::size_t part = 0; part < parts; ++part) {
      const LabelledScan& share = shares[part];
      if (share.labels.empty()) continue;
      runs[part].push_back({file.add(share.points.positions), file.add(share.points.features),
                            file.add(share.labels)});
    }
  });

  for (const std::vector<Run>& own : runs) {
    LabelledScan part = empty;
    for (const Run& run : own) {
      read_more(file, run.positions, part.points.positions);
      read_more(file, run.features, part.points.features);
      read_more(file, run.labels, part.labels);
    }
    if (!own.empty()) take(std::move(part));
  }
}

}  // namespace lacuna::segment
