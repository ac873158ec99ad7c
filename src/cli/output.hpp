#pragma once

#include <lacuna/core/error.hpp>
#include <lacuna/distributed/communicator.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::cli {

/// A file that a command is to write. It sees to it that nothing is replaced unasked that cannot be
/// made again: an input, a file from elsewhere, a trained model, or the work of another run. Only
/// rank 0 looks at the file. Failures throw FileError.
class Output {
 public:
  /// What is written, and so what it may replace unasked, besides an empty file.
  enum class Kind {
    checkpoint,  ///< nothing
    result,      ///< an earlier result that has not changed since it was saved
    tensor,      ///< a tensor file
  };

  /// Checks all that it can before the work. Even `may_replace` spares inputs and read-only files.
  Output(const char* command, const std::string& path, const std::vector<std::string>& inputs,
         Kind kind, bool may_replace, const Communicator& ranks = {});
  ~Output();
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// For printing.
  [[nodiscard]] const char* name() const { return name_.c_str(); }

  /// Keeps other runs away from now on, and not only during a save.
  void hold();
  /// Calls `write`, unless another file has taken the name since this one last looked.
  void save(const std::function<void()>& write);

 private:
  class Lock;
  using Version = std::optional<std::array<std::int64_t, 3>>;

  [[nodiscard]] Version version() const;
  void check_replaceable() const;
  void check_unchanged() const;

  const char* command_;
  std::string path_;
  std::string name_;
  Kind kind_;
  bool is_writer_;
  Version seen_;
  std::unique_ptr<Lock> held_;
};

}  // namespace lacuna::cli
