#include "segment/pieces.hpp"

#include "core/fail.hpp"
#include "io/digest.hpp"
#include "segment/origin.hpp"

namespace lacuna::segment {
namespace {

constexpr double wedges_per_piece = 6;

/// Of points and their labels.
void append(LabelledScan& to, const LabelledScan& from, std::size_t p) {
  to.points.add(from.points, p, from.points.positions[p]);
  to.labels.push_back(from.labels[p]);
}

double occupied_voxels(const Points& points, double voxel_size) {
  std::vector<std::int64_t> keys;
  keys.reserve(points.size());
  for (Position cell : points.positions) {
    for (double& value : cell) value = std::floor(value / voxel_size) + 0.0;  // never -0
    keys.push_back(detail::Digest().add(&cell, sizeof cell).value());
  }
  std::sort(keys.begin(), keys.end());
  return static_cast<double>(std::unique(keys.begin(), keys.end()) - keys.begin());
}

template <class Key>
std::vector<std::pair<double, std::size_t>> ordered_by(const Points& points, const Key& key) {
  std::vector<std::pair<double, std::size_t>> order(points.size());
  for (std::size_t p = 0; p < points.size(); ++p) order[p] = {key(points.positions[p]), p};
  std::sort(order.begin(), order.end());
  return order;
}

Piece as_piece(const LabelledScan& scan, double voxel_size, double wedge_share) {
  // Turning and scaling make a coordinate less than twice as large.
  constexpr double most_cells = 1 << 29;
  const Points& points = scan.points;
  Piece piece;
  piece.wedge_points = std::ceil(static_cast<double>(points.size()) * std::min(wedge_share, 1.0));
  piece.records.reserve(points.size() * (points.channels + 4));
  const auto angle_of = [](const Position& at) { return std::atan2(at[1], at[0]); };
  for (const auto& [angle, p] : ordered_by(points, angle_of)) {
    for (const double value : points.positions[p]) {
      if (std::abs(value) / voxel_size > most_cells) {
        detail::fail("train", scan.name, " has a point ", std::abs(value), " from its middle, ",
                     "whose cell overflows int32; remove it, or raise --voxel-size");
      }
      piece.records.push_back(static_cast<float>(value));
    }
    piece.records.insert(piece.records.end(), points.features_of(p), points.features_of(p + 1));
    piece.records.push_back(static_cast<float>(scan.labels[p]));
  }
  return piece;
}

std::array<LabelledScan, 2> halves_of(const LabelledScan& scan) {
  double excess = 0;
  for (const Position& at : scan.points.positions) excess += std::abs(at[0]) - std::abs(at[1]);
  const int longer_axis = excess >= 0 ? 0 : 1;
  const auto order = ordered_by(scan.points, [&](const Position& at) { return at[longer_axis]; });
  std::array<LabelledScan, 2> halves;
  halves.fill({scan.name, {scan.points.channels}, {}});
  for (std::size_t i = 0; i < order.size(); ++i)
    append(halves[2 * i / order.size()], scan, order[i].second);
  return halves;
}

void cut(const Task& task, LabelledScan scan, double sample_voxels, std::vector<Piece>& pieces) {
  if (!task.sees_place || task.centres_scans) centre(scan.points);
  const double voxels = occupied_voxels(scan.points, task.voxel_size);
  if (task.sees_place || voxels <= wedges_per_piece * sample_voxels)
    return pieces.push_back(as_piece(scan, task.voxel_size, sample_voxels / voxels));
  std::array<LabelledScan, 2> halves = halves_of(scan);
  scan = {};
  for (LabelledScan& half : halves) cut(task, std::move(half), sample_voxels, pieces);
}

}  // namespace

std::vector<Piece> cut_into_pieces(const Task& task, LabelledScan scan, double sample_voxels) {
  LabelledScan finite{scan.name, {scan.points.channels}, {}};
  for (std::size_t p = 0; p < scan.points.size(); ++p) {
    if (scan.points.is_finite(p)) append(finite, scan, p);
  }
  scan = {};
  std::vector<Piece> pieces;
  cut(task, std::move(finite), sample_voxels, pieces);
  return pieces;
}

void PieceStore::add(const Piece& piece, std::size_t record_size) {
  record_size_ = record_size;
  entries_.push_back(
      {file_.add(piece.records).offset, piece.records.size() / record_size, piece.wedge_points});
}

std::vector<float> PieceStore::wedge(std::size_t piece, std::uint64_t first) const {
  const Entry& entry = entries_[piece];
  const std::size_t bytes_each = record_size_ * sizeof(float);
  first %= entry.points;
  const std::size_t to_end = std::min<std::size_t>(entry.wedge_points, entry.points - first);
  std::vector<float> records(entry.wedge_points * record_size_);
  file_.read({entry.offset + first * bytes_each, to_end * bytes_each}, records.data());
  file_.read({entry.offset, (entry.wedge_points - to_end) * bytes_each},
             records.data() + to_end * record_size_);
  return records;
}

}  // namespace lacuna::segment
