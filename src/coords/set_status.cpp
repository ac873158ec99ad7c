#include "coords/set_status.hpp"

#include "coords/describe.hpp"
#include "coords/folded_rows.hpp"
#include "coords/hash_build.hpp"
#include "coords/level.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"

namespace lacuna::detail {
namespace {

std::string explain(int fault, const Coordinate& coordinate, const SetOptions& options) {
  switch (fault) {
    case SetStatus::bad_batch:
      return (coordinate.batch < 0 ? "has a negative batch index" : "has too large a batch index") +
             (", expected one in [0, " + std::to_string(options.batch_size)) +
             ") as batch_size says";
    case SetStatus::outside_domain:
      return "is outside the domain " + describe(options.domain);
    case SetStatus::repeated:
      return "is a repeated coordinate; make_sparse_tensor can merge such rows";
    default:
      return "reaches an output coordinate that overflows int32" +
             (options.domain.axes() == 4 ? " or " + describe_fourth_range(options) : "");
  }
}

/// For a row that fold_rows() has marked.
std::string explain_mark(const Coordinate& marked, const SetOptions& options) {
  const std::int32_t value = marked.position[0];
  if (marked.batch == Fold::bad_batch) {
    return "in sample " + std::to_string(value) + ", " +
           explain(SetStatus::bad_batch, {value, {}}, options);
  }
  return "at " + std::to_string(value) + " on axis 3, " +
         (options.domain[3].contains(value) ? "is outside " + describe_fourth_range(options)
                                            : explain(SetStatus::outside_domain, marked, options));
}

/// A kernel writes it to the host in half the time that a copy takes.
template <class Space>
SetStatus read_status(const Space& exec, const SetStatus* status) {
  if (runs_on_host<Space>) return read_back(exec, status);
  const Buffer<char> pinned = allocate_pinned(exec, "CoordinateSet", sizeof(SetStatus));
  auto* const copy = reinterpret_cast<SetStatus*>(pinned.data);
  for_each_index(
      exec, "lacuna::CoordinateSet::report", status_words, KOKKOS_LAMBDA(std::int64_t i) {
        reinterpret_cast<std::int32_t*>(copy)[i] = reinterpret_cast<const std::int32_t*>(status)[i];
      });
  wait_for(exec);
  return *copy;
}

}  // namespace

template <class Device>
std::int32_t resolve(const Exec<Device>& exec, const PendingCheck<Device>& check) {
  const SetStatus status = read_status(exec, as_status(check.status));
  if (status.inherits_fault != 0) resolve(exec, *check.parent);

  for (int fault = 0; fault < SetStatus::fault_kinds; ++fault) {
    const std::int32_t row = status.first_row[fault];
    if (row == SetStatus::no_row) continue;
    const Coordinate coordinate = read_back(exec, as_rows(check.suspects.data()) + row);
    if (check.options.domain.axes() == 4 && coordinate.batch < 0) {
      fail(check.operation, "row ", row, ", ", explain_mark(coordinate, check.options));
    }
    fail(check.operation, "row ", row, ", ", describe(coordinate, check.options), ", ",
         explain(fault, coordinate, check.options));
  }
  if (status.needed < 0) {
    fail(check.operation, "got ", status.needed, " active rows, expected at least 0");
  }
  if (status.needed > status.rows) {
    throw CapacityExceeded(
        message(check.operation, status.needed, " rows are needed, but the capacity is ",
                status.rows, " (from rows of stride ", describe(Level(check.options)), ")"),
        status.needed);
  }
  return status.rows;
}

#define INSTANTIATE(Device) \
  template std::int32_t resolve(const Exec<Device>&, const PendingCheck<Device>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
