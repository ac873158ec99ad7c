#include "core/dry_run.hpp"

#include "core/fail.hpp"

#include <utility>

namespace lacuna::detail {
namespace {

thread_local DryRun* current = nullptr;

}  // namespace

DryRun::DryRun() : outer_(std::exchange(current, this)) {}
DryRun::~DryRun() { current = outer_; }

bool DryRun::is_running() { return current != nullptr; }

void DryRun::forbid(const char* action) {
  if (is_running()) fail("trace", "the module ", action, ", which a graph cannot hold");
}

void DryRun::note_mode_use(const void* module) {
  if (is_running()) current->mode_uses_.insert(module);
}

}  // namespace lacuna::detail
