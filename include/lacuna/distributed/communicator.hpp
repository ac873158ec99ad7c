#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace lacuna {

namespace detail {
class Transport;
}  // namespace detail

/// The ranks that share a grid. make_communicator() in `distributed/mpi.hpp` makes one from an
/// MPI_Comm, and copies share it.
///
/// Whatever takes a Communicator, or a set or tensor that has one, is *collective*: all its ranks
/// make the same calls in the same order. Only accessors, such as rows(), are not. An error in such
/// a call on one rank is thrown on all. If a rank drops its last copy, or finalises MPI, while the
/// others still make calls, those calls throw Error.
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
    using Result = decltype(body());
    if constexpr (std::is_void_v<Result>) {
      run_together([](const void* held) { (*static_cast<const Body*>(held))(); }, &body);
    } else {
      std::optional<std::remove_const_t<Result>> result;
      together([&] { result.emplace(body()); });
      return std::remove_const_t<Result>(std::move(*result));
    }
  }

  /// Copies of one communicator are equal, and so are all of a single rank.
  friend bool operator==(const Communicator& a, const Communicator& b) {
    return a.transport_ == b.transport_ || (!a.is_distributed() && !b.is_distributed());
  }
  friend bool operator!=(const Communicator& a, const Communicator& b) { return !(a == b); }

 private:
  friend class detail::Transport;
  void run_together(void (*call)(const void*), const void* body) const;

  std::shared_ptr<detail::Transport> transport_;
};

/// The GPU for this rank, such that the ranks of a node take its GPUs in turn; 0 without a GPU
/// backend. Call it before Kokkos::initialize, and pass that the result as its device id.
int choose_device(const Communicator& world);

}  // namespace lacuna
