#pragma once

#include <set>

namespace lacuna::detail {

/// While one of these lives, its thread runs a module only to learn its graph. The user has not
/// asked for that run, so it must leave no mark, and the other ranks know nothing of it.
class DryRun {
 public:
  DryRun();
  ~DryRun();
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  static bool is_running();
  /// Throws InvalidArgument in a dry run. `action` follows "the module".
  static void forbid(const char* action);
  /// For when the user's code reads or sets the mode of a module, and so may do something else in
  /// training than the graph says.
  static void note_mode_use(const void* module);

  [[nodiscard]] const std::set<const void*>& mode_uses() const { return mode_uses_; }

 private:
  DryRun* outer_;
  std::set<const void*> mode_uses_;
};

}  // namespace lacuna::detail
