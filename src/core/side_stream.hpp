#pragma once

#include "core/buffer.hpp"

#include <functional>
#include <memory>

namespace lacuna::detail {

/// While one of these lives, its thread may put work whose results are not needed yet on a second
/// CUDA stream. That work fills the processors that short kernels, and the last blocks of long
/// ones, leave idle. Other backends have no second stream.
class SideStream {
 public:
  using Instance = Exec<DefaultDevice>;

  /// While one of these lives, its thread uses `second`, in a graph and with a private pool too.
  class Loan {
   public:
    explicit Loan(const Instance& second);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

   private:
    const Instance* outer_;
  };

  explicit SideStream(const Instance& exec);
  /// Joins.
  ~SideStream();
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;

  /// Calls `work` with an instance that is behind all that `exec` has been given: the second stream
  /// if there is one for `exec`, or else `exec`. `operands` must own all memory that the work uses
  /// and does not allocate itself, and is kept until `exec` is behind the work in turn.
  static void run(const Instance& exec, Owner operands,
                  const std::function<void(const Instance&)>& work);

  /// What `exec` is given from now on follows all such work. The host does not wait.
  void join() noexcept;

 private:
  struct State;

  const Instance& exec_;
  SideStream* outer_;
  std::unique_ptr<State> state_;  ///< made by the first work
};

}  // namespace lacuna::detail
