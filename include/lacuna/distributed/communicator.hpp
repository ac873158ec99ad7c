#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace lacuna {

class Communicator;

namespace detail {

class Transport;

/// How an outermost call ends.
enum class Ending { agrees_after_messages, always_agrees };

void run_collective_call(const Communicator& ranks, void (*call)(const void*), const void* body,
                         Ending ending);

/// Communicator::together() for the library's own calls. If `body` communicates nothing, neither
/// does this, and the others learn of an error in it from their next call that does.
template <class Body>
auto collective_call(const Communicator& ranks, const Body& body,
                     Ending ending = Ending::agrees_after_messages) {
  using Result = decltype(body());
  if constexpr (std::is_void_v<Result>) {
    run_collective_call(
        ranks, [](const void* held) { (*static_cast<const Body*>(held))(); }, &body, ending);
  } else {
    std::optional<std::remove_const_t<Result>> result;
    collective_call(
        ranks, [&] { result.emplace(body()); }, ending);
    return std::remove_const_t<Result>(std::move(*result));
  }
}

}  // namespace detail

/// The ranks that share a grid. make_communicator() in `distributed/mpi.hpp` makes one from an
/// MPI_Comm, and copies share it.
///
/// Whatever takes a Communicator, or a set or tensor that has one, is *collective*: all its ranks
/// make the same calls in the same order. Only accessors, such as rows(), are not. An error in such
/// a call on one rank is thrown on all: by the same call if that communicates, and otherwise by
/// their next one that does. If a rank drops its last copy, or finalises MPI, while the others
/// still communicate, they throw Error.
///
/// A collective call throws InvalidArgument if another thread is using the communicator, or if
/// MPI's thread level does not allow the calling thread. Any thread may copy or drop one.
class Communicator {
 public:
  /// This process alone. It needs no MPI.
  Communicator() = default;
  explicit Communicator(std::shared_ptr<detail::Transport> transport)
      : transport_(std::move(transport)) {}

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// The same among the ranks that share this one's node.
  [[nodiscard]] int node_rank() const;
  [[nodiscard]] int node_size() const;
  [[nodiscard]] bool is_distributed() const { return size() > 1; }

  /// Returns `body()`. If that throws on any rank, this throws on all: the others get the lowest
  /// such rank's message, as the same kind of Error. Operations within `body` leave that check to
  /// this call, so they cost less. If `body` catches an operation's error on some ranks only, this
  /// throws InvalidArgument on all, with that error's message.
  ///
  /// A rank that has failed skips the rest of `body`. So keep your own MPI collectives outside it,
  /// and put calls on another Communicator inside that one's together().
  template <class Body>
  auto together(const Body& body) const {
    return detail::collective_call(*this, body, detail::Ending::always_agrees);
  }

  /// Copies of one communicator are equal, and so are all of a single rank.
  friend bool operator==(const Communicator& a, const Communicator& b) {
    return a.transport_ == b.transport_ || (!a.is_distributed() && !b.is_distributed());
  }
  friend bool operator!=(const Communicator& a, const Communicator& b) { return !(a == b); }

 private:
  friend class detail::Transport;

  std::shared_ptr<detail::Transport> transport_;
};

/// The GPU for this rank, such that the ranks of a node take its GPUs in turn; 0 without a GPU
/// backend. Call it before Kokkos::initialize, and pass that the result as its device id.
int choose_device(const Communicator& world);

}  // namespace lacuna
