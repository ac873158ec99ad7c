#pragma once

#include "array.hpp"

#include <cstddef>
#include <functional>
#include <string>

namespace lacuna::python {

/// What a framework such as PyTorch decides. Without one, the library's defaults hold.
struct Framework {
  std::function<int()> threads;
  std::function<int()> current_device;
  std::function<std::uintptr_t(int device)> current_stream;
  /// Both act on the current device.
  std::function<std::uintptr_t(std::size_t bytes, std::uintptr_t stream)> allocate;
  std::function<void(std::uintptr_t data)> deallocate;
};

/// Only the first call has an effect.
void attach_framework(const Framework& framework);

/// From the first of these calls to the second, the GPU's scratch memory passes from layer to
/// layer, and does not go back to the framework in between. Asking that for a block takes the host
/// almost as long as a launch. Both need the interpreter's lock.
void keep_scratch();
void release_scratch();

/// "cpu", "cuda" or "hip".
std::string backend();

/// Whether it is the GPU that this thread has chosen.
bool is_current_gpu(Place place);

/// A child has none of its parent's threads, and may not use its parent's GPU.
void note_fork();

/// Finalizes Kokkos, unless a daemon thread is still inside the library.
void shut_down();

}  // namespace lacuna::python
