#include "segment/data_set.hpp"

#include "core/fail.hpp"
#include "io/digest.hpp"
#include "io/files.hpp"
#include "io/in_order.hpp"
#include "io/strings.hpp"
#include "segment/likeness.hpp"
#include "segment/listed.hpp"
#include "segment/origin.hpp"
#include "segment/scan_parts.hpp"

#include <deque>
#include <filesystem>
#include <future>
#include <set>
#include <thread>
#include <utility>

namespace lacuna::segment {
namespace {

using detail::fail;

constexpr const char* operation = "train";
/// A part takes about 150 bytes for each point while it is prepared.
constexpr std::size_t most_points_in_part = 1'000'000;
constexpr std::size_t most_points_in_work = 2 * most_points_in_part;
constexpr int most_workers = 8;

std::string true_path(const std::string& path) {
  std::error_code missing;
  const std::filesystem::path found = std::filesystem::canonical(path, missing);
  return missing ? path : found.string();
}

std::vector<ScanFiles> training_scans_in(const TrainOptions& options) {
  if (options.scans.empty()) fail(operation, "got no scans");
  std::set<std::string> held_out;
  for (const ScanFiles& scan : options.validation) held_out.insert(true_path(scan.points));
  std::vector<ScanFiles> scans;
  for (const ScanFiles& scan : options.scans) {
    if (held_out.count(true_path(scan.points)) == 0) scans.push_back(scan);
  }
  if (scans.empty()) fail(operation, "--validate names every scan, so none is left to learn from");
  return scans;
}

void require_labels(const std::vector<ScanFiles>& scans) {
  const auto lacks = [](const ScanFiles& scan) { return scan.labels.empty(); };
  const auto first = std::find_if(scans.begin(), scans.end(), lacks);
  if (first == scans.end()) return;
  detail::open_input(operation, first->points);  // a wrong path is the likelier cause
  fail(operation, "found no labels for ", std::count_if(first, scans.end(), lacks), " of ",
       scans.size(), " scans, such as ", first->points,
       "; name their files with --labels, or the scans' own column with --label-column");
}

void require_known_classes(const Task& task, const ClassCounts& counts, const std::string& scan) {
  for (const auto& [id, count] : counts) {
    if (task.ignores(id) || std::binary_search(task.class_ids.begin(), task.class_ids.end(), id))
      continue;
    fail(operation, "the labels of ", scan, " have class ", id,
         ", which the model does not; to learn other classes, start from it with --from");
  }
}

void require_same_features(const Task& task, const std::vector<std::string>& features) {
  if (detail::lower_case(listed(features)) == detail::lower_case(listed(task.feature_columns)))
    return;
  fail(operation, "--feature-columns differs from that of the checkpoint, which is ",
       listed(task.feature_columns),
       "; if these are the same values under other names, pass --allow-unlike");
}

struct Prepared {
  ScanStatistics statistics;
  std::vector<Piece> pieces;
};

/// It runs on a thread of its own, and so reads no file and sends no message.
Prepared prepare(const Task& task, LabelledScan part, bool is_resumed, bool allows_unlike,
                 double sample_voxels) {
  detail::unbind_thread();
  std::vector<LabelledScan> alone;
  LabelledScan& scan = alone.emplace_back(std::move(part));
  if (is_resumed && !allows_unlike) {
    require_same_reading(task, scan);
    require_usual(task, scan);
  }
  Prepared prepared{ScanStatistics(task, alone), {}};
  if (is_resumed) require_known_classes(task, prepared.statistics.counts(), scan.name);
  prepared.pieces = cut_into_pieces(task, std::move(scan), sample_voxels);
  return prepared;
}

}  // namespace

DataReader::DataReader(const TrainOptions& options, const Task* model, const Communicator& ranks)
    : options_(options),
      ranks_(ranks),
      reader_(operation, options.reading, model, ranks),
      training_scans_(training_scans_in(options)) {
  if (!options.reading.label_column.empty()) return;
  require_labels(training_scans_);
  require_labels(options.validation);
}

void DataReader::read(const ScanFiles& files, const Task& task,
                      const std::function<void(LabelledScan)>& take) {
  const Scan scan = reader_.open(files.points, files.labels);
  std::size_t rows_seen = 0;
  std::size_t finite_points = 0;
  detail::Digest digest;
  const auto read_rows = [&](std::size_t first, std::size_t count) {
    Scan::Rows range = scan.read(first, count);
    if (first == rows_seen) {  // a large scan is read twice
      for (std::size_t p = 0; p < count; ++p) finite_points += range.points.is_finite(p) ? 1 : 0;
      digest.add(range.points.positions).add(range.points.features).add(range.labels);
      rows_seen += count;
      if (rows_seen == scan.rows()) reader_.close(scan, finite_points, digest.value());
    }
    return LabelledScan{files.points, std::move(range.points), std::move(range.labels)};
  };
  const ScanRows rows{scan.rows(), read_rows};
  for_each_part(rows, most_points_in_part, options_.scratch_directory, [&](LabelledScan part) {
    for (std::int32_t& label : part.labels) label = task.class_of(label);
    take(std::move(part));
  });
  if (options_.on_scan)
    options_.on_scan(++scans_read_, training_scans_.size() + options_.validation.size());
}

ClassCounts DataReader::read_training_scans(Task& task, bool is_resumed, double sample_voxels,
                                            PieceStore& pieces) {
  const ScanOptions& reading = options_.reading;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency()) / ranks_.node_size();
  const std::size_t workers = std::clamp(cores, 1, most_workers);
  ScanStatistics statistics;
  std::deque<std::pair<std::size_t, std::future<Prepared>>> in_work;
  std::size_t points_in_work = 0;
  const auto finish_oldest = [&] {
    const Prepared prepared = in_work.front().second.get();
    statistics.add(prepared.statistics);
    for (const Piece& piece : prepared.pieces) pieces.add(piece, task.feature_columns.size() + 4);
    points_in_work -= in_work.front().first;
    in_work.pop_front();
  };
  bool is_first = true;
  for (const ScanFiles& files : training_scans_) {
    bool is_near_origin = !task.sees_place || task.centres_scans || is_resumed;
    read(files, task, [&](LabelledScan part) {
      if (std::exchange(is_first, false)) {
        if (!is_resumed) {
          task.feature_columns = features();
          task.unnamed_columns = reader_.unnamed_columns();
        }
        if (reading.feature_columns && !reading.allows_unlike)
          require_same_features(task, features());
      }
      is_near_origin = is_near_origin || !is_far_from_origin(part.points);
      const std::size_t points = part.points.size();
      while (!in_work.empty() &&
             (in_work.size() >= workers || points_in_work + points > most_points_in_work))
        finish_oldest();
      points_in_work += points;
      in_work.emplace_back(points,
                           std::async(std::launch::async, prepare, std::cref(task), std::move(part),
                                      is_resumed, reading.allows_unlike, sample_voxels));
    });
    if (!is_near_origin) {
      fail(operation, files.points, " lies far from the origin; train a model without ",
           "--sensor-frame, or move its sensor there with --shift");
    }
  }
  while (!in_work.empty()) finish_oldest();

  if (!is_resumed) {
    statistics.fit(task);
    if (!reading.allows_unlike) statistics.require_one_scale(task);
  }
  statistics.widen(task);
  return statistics.counts();
}

DataReader::Checked DataReader::check_validation_scans(const Task& task) {
  Checked checked;
  std::uint64_t digests = 0;  // their sum, since the order of the scans does not change a score
  bool has_scored_point = options_.validation.empty();
  for (const ScanFiles& files : options_.validation) {
    read(files, task, [&](const LabelledScan& part) {
      if (!options_.reading.allows_unlike) require_usual(task, part);
      digests += detail::Digest().add(part.points.positions).add(part.labels).value();
      for (std::size_t p = 0; p < part.points.size(); ++p) {
        if (!part.points.is_finite(p)) continue;
        ++checked.points;
        has_scored_point = has_scored_point || !task.ignores(part.labels[p]);
      }
    });
  }
  if (!has_scored_point) fail(operation, "every label of the scans of --validate is ignored");
  checked.digest = static_cast<std::int64_t>(digests);
  return checked;
}

}  // namespace lacuna::segment
