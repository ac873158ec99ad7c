#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

namespace lacuna::detail {

/// Something about a call that has to be equal on all ranks.
struct Setting {
  template <class Value>
  Setting(const char* setting_name, Value value) : name(setting_name) {
    if constexpr (std::is_floating_point_v<Value>) {
      real = value;
    } else {
      integer = static_cast<std::int64_t>(value);
    }
  }

  const char* name;  ///< null for a hash, which would tell the reader of a message nothing
  std::int64_t integer = 0;
  double real = 0;
};
using Settings = std::initializer_list<Setting>;

/// The operations that one rank has run since the ranks last agreed. The next agreement compares
/// their digests, so the comparison costs no message of its own.
class CallLog {
 public:
  void add(const char* operation, Settings inputs, const std::vector<Setting>& settings);
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  [[nodiscard]] const char* last_operation() const {
    return count_ == 0 ? "together" : last_[(count_ - 1) % calls_kept].operation;
  }
  /// The last few calls, for an error message.
  [[nodiscard]] std::string describe() const;

 private:
  struct Call {
    const char* operation;
    std::vector<Setting> settings;
  };
  static constexpr std::size_t calls_kept = 4;

  std::uint64_t digest_ = 0;
  std::size_t count_ = 0;
  std::array<Call, calls_kept> last_ = {};
};

/// Enters an operation in the log of distributed `ranks`, unless it is a step of another one: what
/// an operation does inside may depend on the rank's own rows.
class LoggedCall {
 public:
  LoggedCall(const Communicator& ranks, const char* operation, Settings inputs,
             const std::vector<Setting>& settings);
  ~LoggedCall() { --depth_; }
  LoggedCall(const LoggedCall&) = delete;
  LoggedCall& operator=(const LoggedCall&) = delete;

 private:
  int& depth_;
};

}  // namespace lacuna::detail
