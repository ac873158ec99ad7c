#pragma once

#include <lacuna/core/device.hpp>

#include <functional>
#include <memory>

namespace lacuna::detail {

/// The instances on which an engine works side by side, and the graph that replays that work. On
/// CUDA they are streams of its own, since a graph refers to their scratch memory. On other
/// backends every lane is the caller's instance, and there is no graph.
class Lanes {
 public:
  using Instance = Exec<DefaultDevice>;
  static constexpr int count = 4;
  /// All the work that one lane had been given at some time.
  using Mark = int;

  /// Without side lanes, all are lane 0.
  Lanes(const Instance& exec, bool has_side_lanes);
  ~Lanes();
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  [[nodiscard]] const Instance& operator[](int lane) const;
  Mark mark(int lane);
  void await(int lane, Mark mark);

  /// Calls `enqueue`, whose work follows what `caller` has, and waits for it. Lane 0 must await all
  /// the others by its end.
  void run(const Instance& caller, const std::function<void()>& enqueue);
  /// Records the same as a graph, and runs nothing. `enqueue` must neither allocate nor wait.
  /// There is no graph while a tool listens or Kokkos checks bounds, since it then waits by itself.
  void capture(const std::function<void()>& enqueue);
  [[nodiscard]] bool has_graph() const;
  /// Runs the graph on `caller`, and waits.
  void replay(const Instance& caller);
  void drop_graph();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lacuna::detail
