#pragma once

#include "core/buffer.hpp"

/// Host memory that a GPU copies to and from without holding up the host. Copies run in order on
/// `exec`. A block may still be in such a copy when it is handed out again, so the host must wait
/// for `exec` before touching it. For a host instance it is ordinary memory.
namespace lacuna::detail {

template <class Space>
Buffer<char> allocate_pinned(const Space& exec, const char* purpose, std::int64_t bytes);

template <class Space>
void copy_to_pinned(const Space& exec, const void* source, const Buffer<char>& pinned);

template <class Space>
void copy_from_pinned(const Space& exec, const Buffer<char>& pinned, void* destination);

}  // namespace lacuna::detail
