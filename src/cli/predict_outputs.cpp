#include "cli/predict_outputs.hpp"

#include "core/fail.hpp"
#include "io/labels/label_files.hpp"
#include "io/strings.hpp"

#include <sys/stat.h>

#include <filesystem>

namespace lacuna::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;

/// Each scan's path below the folder that has them all, without its extension.
std::vector<std::string> stems_of(const std::vector<segment::ScanFiles>& scans) {
  std::vector<fs::path> paths;
  paths.reserve(scans.size());
  for (const segment::ScanFiles& scan : scans)
    paths.push_back(fs::absolute(scan.points).lexically_normal());
  fs::path root = paths.front().parent_path();
  for (const fs::path& path : paths) {
    while (*path.lexically_relative(root).begin() == "..") root = root.parent_path();
  }
  std::vector<std::string> stems;
  for (const fs::path& path : paths) {
    fs::path stem = path.lexically_relative(root).replace_extension();
    if (detail::has_extension(path.string(), ".pcd.bin")) stem.replace_extension();
    stems.push_back(stem.string());
  }
  return stems;
}

/// The scan's own, if that format is written.
std::string extension_for(const std::string& scan) {
  for (const char* const extension : {".las", ".laz", ".ply", ".csv"}) {
    if (detail::has_extension(scan, extension)) return extension;
  }
  return ".label";
}

std::vector<std::string> paths_for(const std::string& out,
                                   const std::vector<segment::ScanFiles>& scans,
                                   bool makes_folders) {
  const std::size_t gap = out.find("{}");
  std::error_code error;
  if (gap == std::string::npos && out.back() != '/' && !fs::is_directory(out, error)) {
    if (scans.size() == 1) return {out};
    fail("predict", "got ", scans.size(), " scans for the one file ", out,
         "; give --out a folder, as in results/, or a name such as results/{}.ply");
  }
  std::vector<std::string> paths = stems_of(scans);
  std::map<std::string, std::size_t> scan_of;
  for (std::size_t i = 0; i < scans.size(); ++i) {
    paths[i] = gap == std::string::npos
                   ? (fs::path(out) / paths[i]).string() + extension_for(scans[i].points)
                   : out.substr(0, gap) + paths[i] + out.substr(gap + 2);
    if (const auto [other, is_new] = scan_of.emplace(paths[i], i); !is_new) {
      fail("predict", "the labels of both ", scans[other->second].points, " and ", scans[i].points,
           " would go to ", paths[i], "; label them in separate runs");
    }
  }
  // A folder that cannot be made is reported with the file that needs it.
  for (std::size_t i = 0; i < paths.size() && makes_folders; ++i)
    fs::create_directories(fs::path(paths[i]).parent_path(), error);
  return paths;
}

std::optional<std::pair<dev_t, ino_t>> identity_of(const std::string& path) {
  struct stat file = {};
  if (::stat(path.c_str(), &file) != 0) return {};
  return {{file.st_dev, file.st_ino}};
}

}  // namespace

std::vector<std::unique_ptr<Output>> outputs_for(const PredictArguments& arguments,
                                                 const std::vector<segment::ScanFiles>& scans,
                                                 const Communicator& ranks) {
  if (arguments.out.empty()) return {};
  // Comparing each output with each input would take too long for a whole data set.
  std::map<std::optional<std::pair<dev_t, ino_t>>, std::vector<std::string>> inputs;
  inputs[identity_of(arguments.model)] = {arguments.model};
  for (const segment::ScanFiles& scan : scans) {
    for (const std::string& path : {scan.points, scan.labels}) inputs[identity_of(path)] = {path};
  }
  std::vector<std::unique_ptr<Output>> outputs;
  for (const std::string& path : paths_for(arguments.out, scans, ranks.rank() == 0)) {
    if (ranks.rank() == 0) detail::check_label_path(path);
    outputs.push_back(std::make_unique<Output>("predict", path, inputs[identity_of(path)],
                                               Output::Kind::result, arguments.overwrite, ranks));
  }
  return outputs;
}

}  // namespace lacuna::cli
