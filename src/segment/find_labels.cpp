#include <lacuna/segment/scans.hpp>

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/strings.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <set>

namespace lacuna::segment {
namespace {

namespace fs = std::filesystem;
using Names = std::map<std::string, std::string>;

constexpr const char* operation = "find_labels";

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// The folder that `path` is in. It does not follow links, since data sets are often pieced
/// together from them.
fs::path folder_above(const fs::path& path) { return (path / "..").lexically_normal(); }

/// Calls `take` with the `key` and the file name of each record of a nuScenes table. The largest
/// has over a gigabyte, so no record is kept.
void read_records(const fs::path& table, const char* key,
                  const std::function<void(const std::string&, const std::string&)>& take) {
  using Json = nlohmann::json;
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& record) {
    if (depth != 1 || event != Json::parse_event_t::object_end) return true;
    take(record.at(key).get<std::string>(), record.at("filename").get<std::string>());
    return false;
  };
  try {
    detail::InputFile file = detail::open_input(operation, table);
    [[maybe_unused]] const Json rest = Json::parse(file.stream, on_event);
  } catch (const Json::exception& error) {
    detail::fail<FileError>(operation, table.string(), " is no table of nuScenes: ", error.what());
  }
}

/// nuScenes names a file of labels by a token, which two tables link to the scan's name.
Names nuscenes_labels(const fs::path& root) {
  std::set<fs::path> versions;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, error)) {
    if (is_file(entry.path() / "lidarseg.json")) versions.insert(entry.path());
  }
  Names by_scan;
  for (const fs::path& version : versions) {
    Names by_token;
    read_records(version / "lidarseg.json", "sample_data_token",
                 [&](const std::string& token, const std::string& file) {
                   const fs::path labels = (root / file).lexically_normal();
                   if (is_file(labels)) by_token[token] = labels;
                 });
    if (by_token.empty()) continue;
    read_records(version / "sample_data.json", "token",
                 [&](const std::string& token, const std::string& file) {
                   if (const auto found = by_token.find(token); found != by_token.end())
                     by_scan[fs::path(file).filename()] = found->second;
                 });
  }
  return by_scan;
}

std::string labels_named_like(const fs::path& scan) {
  const fs::path folder = scan.parent_path();
  const fs::path above = folder_above(folder);
  const bool is_sweep = detail::has_extension(scan.string(), ".pcd.bin");
  const std::string stem = is_sweep ? scan.stem().stem() : scan.stem();
  // A data set's own folder comes first: a file beside the scan may be a prediction.
  std::vector<fs::path> places;
  for (const char* const extension : {".label", ".npy", ".txt"}) {
    places.push_back(above / "labels" / (stem + extension));
    places.push_back(folder / "labels" / (stem + extension));
  }
  places.push_back(above / "semantic_mask" / (stem + ".bin"));
  for (const char* const ending : {".label", ".labels", "_lidarseg.bin"})
    places.push_back(folder / (stem + ending));
  for (const fs::path& place : places) {
    std::error_code error;
    if (is_file(place) && !fs::equivalent(place, scan, error)) return place;
  }
  return {};
}

}  // namespace

void find_labels(std::vector<ScanFiles>& scans) {
  std::map<fs::path, Names> by_root;
  for (ScanFiles& scan : scans) {
    const fs::path path = scan.points;
    if (scan.labels.empty()) scan.labels = labels_named_like(path);
    if (!scan.labels.empty() || !detail::has_extension(scan.points, ".pcd.bin")) continue;
    const fs::path root = folder_above(folder_above(path.parent_path()));
    if (by_root.count(root) == 0) by_root[root] = nuscenes_labels(root);
    const Names& known = by_root[root];
    if (const auto found = known.find(path.filename()); found != known.end())
      scan.labels = found->second;
  }
}

}  // namespace lacuna::segment
