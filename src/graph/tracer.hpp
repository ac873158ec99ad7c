#pragma once

#include "graph/op.hpp"
#include "graph/value.hpp"

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace lacuna::detail {

struct Graph;

/// Writes the operations that a thread applies into a Graph. Each handle that an operation gives
/// carries the number of its value. One without a number is a constant if it lies on a row_list(),
/// and otherwise *foreign*: no graph can make it again.
template <class Device>
class Tracer {
 public:
  /// While one of these lives, its thread's operations go to `tracer`, which may be null.
  class Scope {
   public:
    explicit Scope(Tracer* tracer) : outer_(std::exchange(current(), tracer)) {}
    ~Scope() { current() = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    [[nodiscard]] Tracer* outer() const { return outer_; }

   private:
    Tracer* outer_;
  };

  /// A parameter, a buffer or a counter, which keeps its name in the graph.
  struct Named {
    std::string name;
    bool is_buffer;
    const void* mask = nullptr;  ///< the tiles of the 2:4 mask that these weights have
  };

  /// In a graph for a checkpoint, named constants have no values, and the first operation on a
  /// foreign value throws before it runs. In any other, such a value becomes a ForeignOp.
  Tracer(const Exec<Device>& exec, Graph& graph, std::map<const void*, Named> names,
         bool is_for_checkpoint);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  /// Null unless this thread is tracing, and inside an operation.
  static Tracer*& current();

  /// Null unless the graph is for a checkpoint whose state has the values at `address`.
  [[nodiscard]] const Named* saved_as(const void* address) const;

  static int value_of(std::nullopt_t /*absent*/) { return -1; }
  template <class T>
  int value_of(const SparseTensor<T, Device>& x) {
    const int value = number_of(TraceAccess::id(x));
    return value >= 0 ? value : unknown_tensor(Variable<T, Device>(exec_, x));
  }
  template <class T>
  int value_of(const Variable<T, Device>& x) {
    const int value = value_of(x.tensor());
    return TapeAccess::node(x) ? value : off_the_tape(value);
  }
  int value_of(const CoordinateSet<Device>& set);
  int value_of(const RowMap<Device>& map);
  int value_of(const PointCloud<Device>& cloud);

  /// Returns the new value, or an earlier one that is the same.
  int add(const Op& op, std::vector<int> inputs);
  /// A value that no graph can make. `reason` follows "the module".
  TraceId foreign_id(const std::string& reason, const Form& form) {
    return first_id_ + add_foreign(reason, form);
  }
  /// The same value, through which no gradient passes. Returns `id` unless it is one of this trace.
  TraceId detached(TraceId id);

  /// Makes a handle stand for a value.
  template <class T>
  void mark(SparseTensor<T, Device>& x, int value) {
    TraceAccess::id(x) = first_id_ + value;
    mark_set_of(TraceAccess::coords(x), value);
  }
  template <class T>
  void mark(Variable<T, Device>& x, int value) {
    mark(TapeAccess::value(x), value);
    TraceId& id = TraceAccess::id(TapeAccess::value(x));
    if (!is_recording()) id = detached(id);
  }
  void mark(CoordinateSet<Device>& set, int value) { mark_set_of(set, value); }
  void mark(RowMap<Device>& map, int value);
  void mark(PointCloud<Device>& cloud, int value);

 private:
  /// -1 unless it is one of this trace.
  [[nodiscard]] int number_of(TraceId id) const;
  int add_foreign(const std::string& reason, const Form& form);
  /// A parameter's detached() copy has the same values, and takes no gradient.
  int off_the_tape(int value);
  int unknown_tensor(const Value<Device>& x);
  void mark_set_of(CoordinateSet<Device>& set, int value);

  Exec<Device> exec_;
  Graph& graph_;
  TraceId first_id_;
  std::map<const void*, Named> names_;
  bool is_for_checkpoint_;
  std::map<const void*, int> named_values_;
  /// By the node that makes each. Keeping them alive keeps their addresses apart.
  std::map<int, CoordinateSet<Device>> sets_;
};

template <class Device>
bool is_tracing() {
  return Tracer<Device>::current() != nullptr;
}

}  // namespace lacuna::detail
