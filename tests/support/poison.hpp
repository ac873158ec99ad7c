#pragma once

#include "support/tensors.hpp"

#include <memory>

namespace lacuna::test {

/// While one of these lives, the library's new memory is full of NaN in every scalar type. A value
/// that a kernel fails to write, or reads too early, then shows in the result.
class PoisonedMemory {
 public:
  PoisonedMemory() { set_allocator(std::make_shared<Source>()); }
  ~PoisonedMemory() { set_allocator(nullptr); }
  PoisonedMemory(const PoisonedMemory&) = delete;
  PoisonedMemory& operator=(const PoisonedMemory&) = delete;

 private:
  struct Source final : Allocator {
    void* allocate(std::size_t bytes, void* /*stream*/) override {
      void* const data = DefaultDevice::memory_space().allocate(bytes);
      Kokkos::deep_copy(Vector<char>(static_cast<char*>(data), bytes), static_cast<char>(-1));
      return data;
    }
    void deallocate(void* data, std::size_t bytes, void* /*stream*/) noexcept override {
      DefaultDevice::memory_space().deallocate(data, bytes);
    }
  };
};

}  // namespace lacuna::test
