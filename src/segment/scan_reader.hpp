#pragma once

#include <lacuna/segment/scans.hpp>

#include "segment/task.hpp"

namespace lacuna::segment {

/// Reads the scans of train and predict, and gives all of them the same features.
class ScanReader {
 public:
  /// With the task of a model, the features are those that it was trained on. Without one, and
  /// without the flag, they are the intensity if the first scan has one.
  ScanReader(const char* command, const ScanOptions& options, const Task* task,
             const Communicator& ranks);

  /// Collective. Without a path or a column for labels, it has none. Says how many points are left
  /// out.
  LabelledScan read(const std::string& path, const std::string& labels);

  /// Their names in the first scan.
  [[nodiscard]] const std::vector<std::string>& features() const { return names_; }

 private:
  [[nodiscard]] detail::Points converted(const detail::points::Table& table,
                                         const std::vector<std::size_t>& features) const;
  detail::Points points_in(const detail::points::Table& table, std::optional<std::size_t> label);
  void warn(const std::string& text) const;

  const char* command_;
  const ScanOptions& options_;
  const Task* task_;
  const Communicator& ranks_;
  std::optional<std::vector<std::string>> features_;
  std::vector<std::string> names_;
};

}  // namespace lacuna::segment
