#include "capi/handles.hpp"

#include "core/fail.hpp"

#include <cstdint>
#include <map>
#include <mutex>

namespace lacuna::detail {
namespace {

struct HandleTable {
  struct Entry {
    HandleKind kind;
    void* object;
  };
  /// Far from small integers and from the addresses that programs have.
  static constexpr std::uintptr_t first = ~std::uintptr_t{0} / 16 * 7 / 16 * 16;
  static constexpr std::uintptr_t step = 16;

  std::mutex mutex;
  std::map<std::uintptr_t, Entry> entries;
  std::uintptr_t next = first;

  static HandleTable& get() {
    // Never destroyed: a program may free a model after static objects have gone.
    static auto* const table = new HandleTable;
    return *table;
  }

  auto find(const char* operation, HandleKind kind, const void* handle) {
    const auto name_of = [](HandleKind it) {
      return it == HandleKind::model ? "model" : "builder";
    };
    const auto number = reinterpret_cast<std::uintptr_t>(handle);
    const auto entry = entries.find(number);
    if (entry != entries.end() && entry->second.kind == kind) return entry;
    std::string got = "a handle that Lacuna did not make";
    if (number >= first && number < next && number % step == 0) got = "a handle that was freed";
    if (entry != entries.end()) got = std::string("a ") + name_of(entry->second.kind);
    fail(operation, "got ", handle == nullptr ? "NULL" : got, ", expected a ", name_of(kind));
  }
};

}  // namespace

void* new_handle(HandleKind kind, void* object) {
  HandleTable& table = HandleTable::get();
  const std::lock_guard<std::mutex> lock(table.mutex);
  const std::uintptr_t number = table.next;
  table.entries.insert({number, {kind, object}});
  table.next += HandleTable::step;
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

void* object_of(const char* operation, HandleKind kind, const void* handle) {
  HandleTable& table = HandleTable::get();
  const std::lock_guard<std::mutex> lock(table.mutex);
  return table.find(operation, kind, handle)->second.object;
}

void* release_handle(const char* operation, HandleKind kind, const void* handle) {
  HandleTable& table = HandleTable::get();
  const std::lock_guard<std::mutex> lock(table.mutex);
  return table.entries.extract(table.find(operation, kind, handle)).mapped().object;
}

std::size_t live_handles() {
  HandleTable& table = HandleTable::get();
  const std::lock_guard<std::mutex> lock(table.mutex);
  return table.entries.size();
}

}  // namespace lacuna::detail
