#pragma once

#include "core/fail.hpp"

/// What becomes of errors on their way into C.
namespace lacuna::detail {

/// Keeps the message of the exception in flight for lacuna_last_error(), and gives its status.
int status_of_exception() noexcept;

/// No exception may pass into C.
template <class Body>
int status_of(const Body& body) {
  try {
    body();
    return 0;
  } catch (...) {
    return status_of_exception();
  }
}

template <class Pointee>
Pointee& given(const char* operation, const char* what, Pointee* pointer) {
  if (pointer == nullptr) fail(operation, "got NULL, expected ", what);
  return *pointer;
}

}  // namespace lacuna::detail
