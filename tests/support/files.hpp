#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace lacuna::test {

/// The path of a file of public data. Without LACUNA_TEST_DATA, prints what CTest takes as a skip.
inline std::optional<std::string> public_data(const std::string& name) {
  const char* const root = std::getenv("LACUNA_TEST_DATA");
  if (root != nullptr && *root != '\0') return std::filesystem::absolute(root) / name;
  std::puts("SKIPPED: LACUNA_TEST_DATA is not set");
  return std::nullopt;
}

/// A file in the directory of the running test program.
inline std::string beside_tests(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

inline std::string read_bytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// An empty directory, removed with all that it holds.
class Scratch {
 public:
  Scratch() : root_(std::filesystem::temp_directory_path() / "lacuna-test-XXXXXX") {
    if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot create " + root_);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] std::string path(const std::string& name = "") const { return root_ + "/" + name; }

  /// Returns the path.
  [[nodiscard]] std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  [[nodiscard]] auto file_count() const {
    return std::distance(std::filesystem::directory_iterator(root_), {});
  }

 private:
  std::string root_;
};

}  // namespace lacuna::test
