#pragma once

#include <lacuna/segment/scans.hpp>

#include "segment/scan.hpp"
#include "segment/task.hpp"

namespace lacuna::segment {

/// Reads the scans of train and predict, and gives all of them the same features.
class ScanReader {
 public:
  /// With the task of a model, the features are those that it was trained on. Without one, and
  /// without the flag, they are the intensity if the first scan has one.
  ScanReader(const char* command, const ScanOptions& options, const Task* task,
             const Communicator& ranks);

  /// Without a path or a column for labels, it has none.
  Scan open(const std::string& path, const std::string& labels);
  /// Collective, and for when all rows have been read. Says how many points are left out, and
  /// refuses a scan that has no others or whose digest differs between ranks.
  void close(const Scan& scan, std::size_t finite_points, std::int64_t digest) const;
  /// All of a scan, by those two.
  LabelledScan read(const std::string& path, const std::string& labels);

  /// Their names in the first scan.
  [[nodiscard]] const std::vector<std::string>& features() const { return names_; }
  /// Task::unnamed_columns, for the first scan.
  [[nodiscard]] std::int32_t unnamed_columns() const { return unnamed_columns_.value_or(0); }

 private:
  void choose_features(Scan& scan);
  void warn(const std::string& text) const;

  const char* command_;
  const ScanOptions& options_;
  const Task* task_;
  const Communicator& ranks_;
  std::optional<std::vector<std::string>> features_;
  std::vector<std::string> names_;
  std::optional<std::int32_t> unnamed_columns_;
};

}  // namespace lacuna::segment
