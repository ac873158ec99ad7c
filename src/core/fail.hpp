#pragma once

#include <lacuna/core/error.hpp>

#include <sstream>
#include <string>

namespace lacuna::detail {

/// See CallName.
const char* called_function(const char* otherwise);

/// "lacuna::<operation>: <parts>", the form of every error message.
template <class... Parts>
std::string message(const char* operation, const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "lacuna::" << called_function(operation) << ": ";
  (text << ... << parts);
  return text.str();
}

template <class Exception = InvalidArgument, class... Parts>
[[noreturn]] void fail(const char* operation, const Parts&... parts) {
  throw Exception(message(operation, parts...));
}

}  // namespace lacuna::detail
