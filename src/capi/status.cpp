#include "capi/status.hpp"

#include <lacuna/capi/lacuna.h>

#include <cstdio>
#include <new>

namespace {

thread_local char last_error[4096] = {};

int note_error(lacuna_status status, const char* cause) {
  std::snprintf(last_error, sizeof last_error, "%s", cause);
  return status;
}

}  // namespace

const char* lacuna_last_error() { return last_error; }

int lacuna::detail::status_of_exception() noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return note_error(LACUNA_INVALID_ARGUMENT, error.what());
  } catch (const FileError& error) {
    return note_error(LACUNA_FILE_ERROR, error.what());
  } catch (const OutOfMemory& error) {
    return note_error(LACUNA_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return note_error(LACUNA_OUT_OF_MEMORY, "lacuna: out of host memory");
  } catch (const std::exception& error) {
    return note_error(LACUNA_OTHER_ERROR, error.what());
  } catch (...) {
    return note_error(LACUNA_OTHER_ERROR, "lacuna: an exception of an unknown type");
  }
}
