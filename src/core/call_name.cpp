#include "core/call_name.hpp"

#include <lacuna/core/detail/call_name.hpp>

#include "core/fail.hpp"

#include <cstring>
#include <utility>

namespace lacuna::detail {
namespace {

thread_local const char* outermost = nullptr;
thread_local RunningLayer* innermost_layer = nullptr;

}  // namespace

CallName::CallName(const char* function) : outer_(outermost) {
  if (outer_ == nullptr) outermost = function;
}

CallName::~CallName() { outermost = outer_; }

const char* called_function(const char* otherwise) {
  return outermost != nullptr ? outermost : otherwise;
}

RunningLayer::RunningLayer(const void* layer)
    : layer_(layer),
      outer_(std::exchange(innermost_layer, this)),
      outer_call_(std::exchange(outermost, nullptr)) {}

RunningLayer::~RunningLayer() {
  innermost_layer = outer_;
  outermost = outer_call_;
}

void RunningLayer::add_name_to(Error& error) const {
  const std::exception_ptr handled = std::current_exception();
  bool is_named = handled == named_ || std::strstr(error.what(), from_other_rank) != nullptr;
  // A layer is marked twice if both operator() and its forward() do that.
  if (!is_named && (outer_ == nullptr || outer_->layer_ != layer_)) {
    const std::string name = path();
    const std::string place =
        name.empty() ? description() : "layer '" + name + "' (" + description() + ")";
    static_cast<std::runtime_error&>(error) = std::runtime_error(error.what() + (", in " + place));
    // A description alone does not say where a layer is, so its caller is named too.
    is_named = !name.empty();
  }
  if (is_named && outer_ != nullptr) outer_->named_ = handled;
}

std::string current_layer() {
  for (const RunningLayer* layer = innermost_layer; layer != nullptr; layer = layer->outer_) {
    if (std::string path = layer->path(); !path.empty()) return path;
  }
  return "";
}

}  // namespace lacuna::detail
