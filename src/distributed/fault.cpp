#include "distributed/fault.hpp"

#include <lacuna/core/error.hpp>

#include "core/call_name.hpp"

#include <cstdio>

namespace lacuna::detail {

Fault Fault::of(const std::exception_ptr& exception, int rank) {
  Fault fault;
  fault.rank = rank;
  const auto note = [&fault](Kind found, const char* what) {
    fault.kind = found;
    std::snprintf(fault.text, sizeof fault.text, "%s", what);
  };
  try {
    std::rethrow_exception(exception);
  } catch (const InvalidArgument& error) {
    note(Kind::argument, error.what());
  } catch (const FileError& error) {
    note(Kind::file, error.what());
  } catch (const OutOfMemory& error) {
    note(Kind::memory, error.what());
  } catch (const CapacityExceeded& error) {
    note(Kind::capacity, error.what());
    fault.needed = error.needed();
  } catch (const std::bad_alloc&) {
    note(Kind::memory, "out of host memory");
  } catch (const std::exception& error) {
    note(Kind::other, error.what());
  } catch (...) {
    note(Kind::other, "an exception of unknown type");
  }
  return fault;
}

void Fault::raise() const {
  const std::string what = text + (from_other_rank + std::to_string(rank) + ")");
  if (kind == Kind::argument) throw InvalidArgument(what);
  if (kind == Kind::file) throw FileError(what);
  if (kind == Kind::memory) throw OutOfMemory(what);
  if (kind == Kind::capacity) throw CapacityExceeded(what, needed);
  throw Error(what);
}

}  // namespace lacuna::detail
