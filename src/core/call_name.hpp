#pragma once

#include <lacuna/core/error.hpp>

#include <exception>
#include <string>

namespace lacuna::detail {

/// Follows the message of an error that another rank has thrown, and precedes that rank's number.
constexpr const char* from_other_rank = " (on rank ";

/// Marks a layer as running on this thread, for as long as it lives. The names are asked for only
/// when they are needed. The layer's own calls count as the user's, so a CallName from outside it
/// does not apply to them.
class RunningLayer {
 public:
  RunningLayer(const RunningLayer&) = delete;
  RunningLayer& operator=(const RunningLayer&) = delete;

  /// Adds this layer to the message of the error that is being handled, unless a layer within it
  /// or another rank has done so. The exception stays the same object, and so keeps its type.
  void add_name_to(Error& error) const;

 protected:
  /// `layer` only tells one layer from another.
  explicit RunningLayer(const void* layer);
  ~RunningLayer();

 private:
  friend std::string current_layer();

  /// Empty for a module that is no other's child.
  [[nodiscard]] virtual std::string path() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;

  const void* layer_;
  RunningLayer* outer_;
  const char* outer_call_;
  std::exception_ptr named_;  ///< the last error that got its name further in
};

/// The dotted path, as in state(), of the innermost module that this thread is running, or "". A
/// module that is no other's child counts as part of the one that calls it.
std::string current_layer();

}  // namespace lacuna::detail
