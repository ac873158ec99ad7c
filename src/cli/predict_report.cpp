#include "cli/predict_report.hpp"

#include "io/labels/label_files.hpp"
#include "io/strings.hpp"

#include <nlohmann/json.hpp>

#include <cinttypes>
#include <cstdio>

namespace lacuna::cli {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::map<std::int32_t, std::string>;

std::string colour_text(std::int32_t id) {
  const auto [red, green, blue] = detail::colour_of(id);
  std::array<char, 8> text = {};
  std::snprintf(text.data(), text.size(), "#%02x%02x%02x", red, green, blue);
  return text.data();
}

/// It ends a line of the table.
std::string colour_and_name(std::int32_t id, const Names& names) {
  const auto named = names.find(id);
  const bool has_name = named != names.end() && !named->second.empty();
  return colour_text(id) + (has_name ? "  " + detail::printable(named->second) : "");
}

/// NaN becomes null.
Json json_of(const PredictReport::Scan& scan, Names names) {
  Json json = {{"points", scan.points}, {"tiles", scan.tiles}, {"seconds", scan.seconds}};
  if (scan.score) {
    json["scored_points"] = scan.score->points;
    json["accuracy"] = scan.score->accuracy();
    json["mean_iou"] = scan.score->mean_iou();
    for (const auto& [id, tally] : scan.score->classes) names.try_emplace(id);
  }
  Json& classes = json["classes"] = Json::array();
  for (const auto& [id, name] : names) {
    Json entry = {{"id", id},
                  {"name", name},
                  {"colour", colour_text(id)},
                  {"points", scan.counts.count(id) == 0 ? 0 : scan.counts.at(id)}};
    if (scan.score) {
      const auto& tallies = scan.score->classes;
      const auto tally = tallies.count(id) == 0 ? segment::Score::Tally() : tallies.at(id);
      entry["labelled"] = tally.labelled;
      entry["predicted"] = tally.predicted;
      entry["iou"] = tallies.count(id) == 0 ? Json() : Json(tally.iou());
    }
    classes.push_back(entry);
  }
  return json;
}

}  // namespace

void PredictReport::add(const Scan& scan) {
  total_.points += scan.points;
  total_.tiles += scan.tiles;
  total_.seconds += scan.seconds;
  for (const auto& [id, count] : scan.counts) total_.counts[id] += count;
  if (scan.score) total_.score = total_.score.value_or(segment::Score()) += *scan.score;
  if (as_json_) return scans_.push_back(scan);
  if (scan.out.empty())
    std::printf("Labelled the %" PRId64 " points of %s", scan.points,
                detail::printable(scan.path).c_str());
  else
    std::printf("Saved %s for %" PRId64 " points", detail::printable(scan.out).c_str(),
                scan.points);
  if (has_many_ && scan.score && scan.score->points > 0)
    std::printf(", %.2f%% right", 100 * scan.score->accuracy());
  std::puts("");
  if (has_many_) std::fflush(stdout);
}

void PredictReport::print() const { as_json_ ? print_json() : print_table(); }

void PredictReport::print_table() const {
  const bool has_names = std::any_of(classes_.begin(), classes_.end(),
                                     [](const auto& entry) { return !entry.second.empty(); });
  const char* const last_columns = has_names ? "colour   name" : "colour";
  if (!total_.score || total_.score->points == 0) {
    std::printf("%6s %10s  %s\n", "class", "predicted", last_columns);
    for (const auto& [id, count] : total_.counts)
      std::printf("%6d %10" PRId64 "  %s\n", id, count, colour_and_name(id, classes_).c_str());
    if (total_.score) std::puts("Every label is ignored, so there is nothing to score");
    return;
  }
  const segment::Score& score = *total_.score;
  std::printf("%6s %10s %10s %7s  %s\n", "class", "labelled", "predicted", "IoU", last_columns);
  for (const auto& [id, tally] : score.classes) {
    std::printf("%6d %10" PRId64 " %10" PRId64 " %6.1f%%  %s\n", id, tally.labelled,
                tally.predicted, 100 * tally.iou(), colour_and_name(id, classes_).c_str());
  }
  std::printf("accuracy: %.2f%% of %" PRId64 " points\nmean IoU: %.2f%%\n", 100 * score.accuracy(),
              score.points, 100 * score.mean_iou());
}

void PredictReport::print_json() const {
  Json json = json_of(total_, classes_);
  Json& scans = json["scans"] = Json::array();
  for (const Scan& scan : scans_) {
    Json entry = {{"scan", detail::as_utf8(scan.path)},
                  {"out", scan.out.empty() ? Json() : Json(detail::as_utf8(scan.out))}};
    entry.update(json_of(scan, classes_));
    scans.push_back(entry);
  }
  std::puts(json.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
}

}  // namespace lacuna::cli
