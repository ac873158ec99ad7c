#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/kernels/activation.hpp>

#include "autodiff/node.hpp"
#include "core/buffer.hpp"

#include <map>

/// The tape says what was made from what, but keeps an operation's settings inside its rule. While
/// a network is traced for export, the operations that can be exported note them here too.
namespace lacuna::detail {

struct TraceNote {
  enum class Kind { convolution, activation, add, concatenate, affine };

  Kind kind = Kind::add;
  Activation activation = {};
  std::optional<Geometry> geometry = {};
  std::int32_t groups = 1;
  std::vector<double> weights = {};  ///< of an affine step, a factor for each channel
  std::vector<double> bias = {};
  bool has_residual = false;
};

/// By TapeNode::age.
using TraceNotes = std::map<std::uint64_t, TraceNote>;

/// Null unless this thread is tracing.
inline thread_local TraceNotes* trace_notes = nullptr;

template <class T, class Device, class Describe>
Variable<T, Device> noted(const Variable<T, Device>& result, const Describe& describe) {
  if (trace_notes != nullptr && TapeAccess::node(result)) {
    trace_notes->emplace(TapeAccess::node(result)->age, describe());
  }
  return result;
}

template <class View>
std::vector<double> noted_values(const typename View::execution_space& exec, const View& view) {
  const auto values = download<typename View::device_type>(exec, view.data(), view.size());
  return {values.begin(), values.end()};
}

}  // namespace lacuna::detail
