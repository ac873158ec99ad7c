#include <lacuna/segment/scans.hpp>

#include "core/fail.hpp"
#include "io/strings.hpp"
#include "segment/text_lines.hpp"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

namespace lacuna::segment {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using Paths = std::vector<std::string>;
/// By extension.
using Kinds = std::map<std::string, Paths>;

constexpr const char* operation = "find_scans";

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool is_among(const std::string& word, std::initializer_list<const char*> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// The known data sets keep poses, radar, labels and unlabelled sweeps beside these folders.
fs::path scan_folder_of(const fs::path& folder) {
  if (is_folder(folder / "velodyne")) return folder / "velodyne";
  if (is_folder(folder / "samples/LIDAR_TOP")) return folder / "samples/LIDAR_TOP";
  if (is_folder(folder / "points") && is_folder(folder / "semantic_mask")) return folder / "points";
  return folder;
}

void collect(const fs::path& folder, std::set<fs::path>& visited, Kinds& kinds) {
  if (!visited.insert(fs::canonical(folder)).second) return;  // links may form a loop
  std::set<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(scan_folder_of(folder)))
    entries.insert(entry.path());
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    if (name.front() == '.' || detail::has_extension(name, "_lidarseg.bin")) continue;
    if (!is_folder(entry)) {
      kinds[detail::lower_case(entry.extension().string())].push_back(entry);
    } else if (!is_among(name, {"labels", "lidarseg", "semantic_mask", "instance_mask"})) {
      collect(entry, visited, kinds);
    }
  }
}

Paths scans_in_folder(const std::string& folder) {
  Kinds kinds;
  try {
    std::set<fs::path> visited;
    collect(folder, visited, kinds);
  } catch (const fs::filesystem_error& error) {
    fail<FileError>(operation, "cannot list ", error.path1().string(), ": ",
                    error.code().message());
  }
  Paths scans;
  Paths general;  // extensions that labels, models and notes have too
  for (const auto& [extension, paths] : kinds) {
    if (is_among(extension, {".bin", ".las", ".laz", ".pcd", ".ply", ".pts", ".xyz"}))
      scans.insert(scans.end(), paths.begin(), paths.end());
    if (is_among(extension, {".csv", ".h5", ".hdf5", ".npy", ".tsv", ".txt"}))
      general.push_back(extension);
  }
  if (scans.empty() && general.empty())
    fail<FileError>(operation, "the folder ", folder, " has no point file");
  if (scans.empty() && general.size() > 1) {
    fail<FileError>(operation, "the folder ", folder, " has both ", general[0], " and ", general[1],
                    " files; say which are the scans with a pattern, such as '",
                    (fs::path(folder) / "*").string(), general[0], "'");
  }
  if (scans.empty()) scans = kinds[general.front()];
  std::sort(scans.begin(), scans.end());
  return scans;
}

Paths matches_of(const std::string& pattern) {
  int flags = GLOB_NOSORT;  // its order would depend on the locale
#if defined(GLOB_BRACE)
  flags |= GLOB_BRACE;
#endif
  glob_t found = {};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), flags, nullptr, &found) != 0) return {};
  Paths paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool is_pattern(const std::string& name) { return name.find_first_of("*?[{") != std::string::npos; }

void add_path(const std::string& path, std::vector<ScanFiles>& scans) {
  if (!is_folder(path)) return scans.push_back({path});
  for (std::string& scan : scans_in_folder(path)) scans.push_back({std::move(scan)});
}

/// What a cell of a list stands for: beside the list, or else in the working directory.
Paths paths_of_cell(std::string_view cell, const fs::path& folder) {
  const std::string name = unquoted(cell);
  if (name.empty()) return {};
  std::string from_windows = name;
  std::replace(from_windows.begin(), from_windows.end(), '\\', '/');
  for (const fs::path& base : {folder, fs::path()}) {
    for (const std::string& spelling : {name, from_windows}) {
      if (is_there(base / spelling)) return {base / spelling};
    }
    if (!is_pattern(name)) continue;
    if (Paths paths = matches_of(base / from_windows); !paths.empty()) return paths;
  }
  return {};
}

/// A path may hold any delimiter, so the files that exist decide where a line is split.
bool add_line(std::string_view line, const fs::path& folder, std::vector<ScanFiles>& scans) {
  const Paths paths = paths_of_cell(line, folder);
  for (const std::string& path : paths) add_path(path, scans);
  if (!paths.empty()) return true;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (std::string_view("\t,; ").find(line[at]) == std::string_view::npos) continue;
    const Paths points = paths_of_cell(line.substr(0, at), folder);
    const Paths labels = paths_of_cell(line.substr(at + 1), folder);
    if (points.size() != 1 || labels.size() != 1) continue;
    scans.push_back({points.front(), labels.front()});
    return true;
  }
  return false;
}

void add_list(const std::string& list, std::vector<ScanFiles>& scans) {
  const std::vector<TextLine> lines = read_text_lines(operation, list);
  if (lines.empty()) fail<FileError>(operation, "the list ", list, " names no scan");
  for (const auto& [number, text] : lines) {
    if (add_line(text, fs::path(list).parent_path(), scans)) continue;
    fail<FileError>(operation, "line ", number, " of ", list, " is ", detail::excerpt(text),
                    ", expected the path of an existing scan, and perhaps that of its labels; ",
                    "start any other line with #");
  }
}

}  // namespace

std::vector<ScanFiles> find_scans(const std::vector<std::string>& names) {
  std::vector<ScanFiles> scans;
  for (const std::string& name : names) {
    if (!is_there(name) && detail::starts_with(name, "@")) {
      add_list(name.substr(1), scans);
    } else if (!is_there(name) && is_pattern(name)) {
      const Paths paths = matches_of(name);
      if (paths.empty()) fail<FileError>(operation, "no file matches ", name);
      for (const std::string& path : paths) add_path(path, scans);
    } else {
      add_path(name, scans);
    }
  }
  return scans;
}

}  // namespace lacuna::segment
