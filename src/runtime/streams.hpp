#pragma once

#include <lacuna/core/device.hpp>

#include <functional>
#include <memory>

namespace lacuna::detail {

constexpr int main_stream = 0;
constexpr int set_stream = 1;
constexpr int first_table_stream = 2;

/// The instances on which an engine or a training step works side by side, and the graph that
/// replays that work. On CUDA they are streams of its own, since a graph refers to their scratch
/// memory. On other backends every stream is the caller's instance, and there is no graph.
class Streams {
 public:
  using Instance = Exec<DefaultDevice>;
  static constexpr int count = 4;
  /// All the work that one stream had been given at some time.
  using Event = int;

  /// A pass's tables take the last streams in turn.
  static int of_table(std::size_t index) {
    return first_table_stream + static_cast<int>(index % (count - first_table_stream));
  }

  /// Without side streams, all are stream 0.
  Streams(const Instance& exec, bool has_side_streams);
  ~Streams();
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  [[nodiscard]] const Instance& operator[](int index) const;
  Event record(int index);
  void wait(int index, Event event);

  /// Calls `enqueue`, whose work follows what `caller` has, and waits for it. Stream 0 must wait
  /// for all the others by its end.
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
