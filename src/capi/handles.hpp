#pragma once

#include <cstddef>
#include <memory>

/// A handle that C holds is a serial number and no address. So a stale or made-up one is never
/// followed, and a freed one never comes to mean another object.
namespace lacuna::detail {

enum class HandleKind { model, builder };

void* new_handle(HandleKind kind, void* object);
/// The handle owns the object from then on.
template <class Object>
void* new_handle(HandleKind kind, std::unique_ptr<Object> object) {
  void* const handle = new_handle(kind, static_cast<void*>(object.get()));
  [[maybe_unused]] const Object* const kept = object.release();
  return handle;
}
/// Throws InvalidArgument unless the handle is alive and of that kind.
void* object_of(const char* operation, HandleKind kind, const void* handle);
/// The same, and ends the handle's life. The caller frees the object.
void* release_handle(const char* operation, HandleKind kind, const void* handle);
std::size_t live_handles();

}  // namespace lacuna::detail
