#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>
#include <memory>
#include <vector>

namespace lacuna::detail {

/// Keeps pool memory, or a set, alive.
using Owner = std::shared_ptr<const void>;

/// Uninitialised pool memory for plain values. A View of each type would take far longer to
/// compile.
template <class Value>
struct Buffer {
  Value* data = nullptr;
  std::int64_t size = 0;
  Owner owner;
};

template <class Device>
Buffer<char> allocate_bytes(const Exec<Device>& exec, const char* purpose, std::int64_t bytes);

template <class Value, class Device>
Buffer<Value> allocate_buffer(const Exec<Device>& exec, const char* purpose, std::int64_t count) {
  const auto bytes = allocate_bytes<Device>(exec, purpose, count * sizeof(Value));
  return {reinterpret_cast<Value*>(bytes.data), count, bytes.owner};
}

/// Copies between the host and the device's memory, and waits.
template <class Device>
void upload_bytes(const Exec<Device>& exec, const void* source, void* to, std::int64_t bytes);
template <class Device>
void download_bytes(const Exec<Device>& exec, const void* source, void* to, std::int64_t bytes);

template <class Device, class Value>
Buffer<Value> upload(const Exec<Device>& exec, const char* purpose,
                     const std::vector<Value>& values) {
  const auto buffer = allocate_buffer<Value, Device>(exec, purpose, values.size());
  upload_bytes<Device>(exec, values.data(), buffer.data, buffer.size * sizeof(Value));
  return buffer;
}

template <class Device, class Value>
std::vector<Value> download(const Exec<Device>& exec, const Value* values, std::int64_t count) {
  std::vector<Value> copy(count);
  download_bytes<Device>(exec, values, copy.data(), count * sizeof(Value));
  return copy;
}

}  // namespace lacuna::detail
