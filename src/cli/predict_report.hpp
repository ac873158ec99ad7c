#pragma once

#include <lacuna/segment/score.hpp>

#include <optional>
#include <string>
#include <vector>

namespace lacuna::cli {

/// What `predict` prints: a line for each scan as it is done and then one table of classes, or else
/// one JSON object.
class PredictReport {
 public:
  struct Scan {
    std::string path;
    std::string out;  ///< or empty
    std::int64_t points = 0;
    std::int64_t tiles = 0;
    double seconds = 0;
    std::map<std::int32_t, std::int64_t> counts = {};
    std::optional<segment::Score> score = {};
  };

  PredictReport(std::map<std::int32_t, std::string> classes, std::size_t scans, bool as_json)
      : classes_(std::move(classes)), has_many_(scans > 1), as_json_(as_json) {}

  void add(const Scan& scan);
  void print() const;

 private:
  void print_table() const;
  void print_json() const;

  std::map<std::int32_t, std::string> classes_;
  bool has_many_;
  bool as_json_;
  std::vector<Scan> scans_;
  Scan total_;
};

}  // namespace lacuna::cli
