#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <cstdint>
#include <exception>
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

/// What one rank has done since the ranks last agreed. The next vote compares the digests, so the
/// comparison costs no message of its own.
class CallLog {
 public:
  void add_operation(const char* operation, Settings inputs, const std::vector<Setting>& settings);
  /// A step of an operation. `subject` names the values.
  void add(const char* operation, const char* subject, std::initializer_list<std::int64_t> values);
  /// If anything follows, the caller has caught this. The logs then agree only if all ranks caught
  /// an error at the same place.
  void note_caught(std::exception_ptr error) { caught_ = std::move(error); }
  /// Empties it. The digests from here on differ from the earlier ones.
  void restart();

  [[nodiscard]] std::size_t size() const { return calls_.size(); }
  /// Further calls are then merged into the last entry, so no message may wait on them.
  [[nodiscard]] bool is_full() const { return calls_.size() + 2 >= most_calls; }
  [[nodiscard]] std::uint64_t digest() const { return digest_of_first(calls_.size()); }
  [[nodiscard]] std::uint64_t digest_of_first(std::size_t count) const {
    return count == 0 ? restarts_ : calls_[count - 1].digest;
  }

  [[nodiscard]] std::exception_ptr first_caught_from(std::size_t index) const;
  /// The message for ranks whose logs first differ in this entry.
  [[nodiscard]] std::string describe_difference(std::size_t index, int rank) const;

 private:
  struct Call {
    const char* operation;
    const char* subject;  ///< null for a whole operation
    std::vector<Setting> settings;
    std::exception_ptr caught = nullptr;
    std::uint64_t digest = 0;  ///< of the log up to here
  };
  static constexpr std::size_t most_calls = 8192;

  void append(Call call, std::initializer_list<std::int64_t> values);

  std::vector<Call> calls_;
  std::exception_ptr caught_;
  std::uint64_t restarts_ = 0;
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
