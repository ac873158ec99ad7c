#include "core/frame_reads.hpp"

#include "core/call_name.hpp"
#include "core/fail.hpp"

#include <utility>

namespace lacuna::detail {
namespace {

thread_local FrameReads* watcher = nullptr;

}  // namespace

FrameReads::FrameReads() : outer_(std::exchange(watcher, this)) {}

FrameReads::~FrameReads() { watcher = outer_; }

void FrameReads::note(const char* function) {
  if (watcher == nullptr || !watcher->first_.empty() || called_function(nullptr) != nullptr) return;
  const std::string layer = current_layer();
  watcher->first_ =
      function + std::string("()") + (layer.empty() ? "" : " in layer '" + layer + "'");
}

}  // namespace lacuna::detail
