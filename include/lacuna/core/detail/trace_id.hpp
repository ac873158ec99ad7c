#pragma once

#include <cstdint>

namespace lacuna::detail {

/// Says which value of a trace a handle stands for, or is 0. It belongs to the handle and not to
/// what that refers to, since two values may be one set in the example and differ in other frames.
using TraceId = std::uint64_t;

struct TraceAccess {
  template <class Handle>
  static auto& id(Handle& handle) {
    return handle.trace_id_;
  }
  template <class Tensor>
  static auto& coords(Tensor& x) {
    return x.coords_;
  }
  template <class Map>
  static auto& input(Map& map) {
    return map.input_;
  }
  template <class Map>
  static auto& output(Map& map) {
    return map.output_;
  }
};

}  // namespace lacuna::detail
