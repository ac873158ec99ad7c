#include <lacuna/core/detail/call_name.hpp>

#include "core/fail.hpp"

namespace lacuna::detail {
namespace {

thread_local const char* outermost = nullptr;

}  // namespace

CallName::CallName(const char* function) : outer_(outermost) {
  if (outer_ == nullptr) outermost = function;
}

CallName::~CallName() { outermost = outer_; }

const char* called_function(const char* otherwise) {
  return outermost != nullptr ? outermost : otherwise;
}

}  // namespace lacuna::detail
