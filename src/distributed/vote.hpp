#pragma once

#include "distributed/fault.hpp"

#include <cstdint>
#include <memory>
#include <optional>

namespace lacuna::detail {

class Requests;
class Transport;

/// How a rank stopped using a communicator.
enum class Departure { dropped, unwound, finalized, exited };

struct DepartedRank {
  int rank;
  Departure how;
};

/// One rank's side of a small reduction, in which each says where it stands. All votes have one
/// form, so they pair up even if the ranks are at different places in the program. A rank casts its
/// next vote only when the last is over.
class Vote {
 public:
  enum class Stance {
    arrived,  ///< at an agreement
    waiting,  ///< for a message, and for long
    failed,
    left,
  };

  static std::unique_ptr<Vote> cast(Transport& transport, Stance stance);
  static std::unique_ptr<Vote> cast_failure(Transport& transport, const std::exception_ptr& error);
  static std::unique_ptr<Vote> cast_departure(Transport& transport, Departure how);

  /// Not yet cast.
  Vote(Transport& transport, Stance stance);
  ~Vote();
  Vote(const Vote&) = delete;
  Vote& operator=(const Vote&) = delete;

  [[nodiscard]] Stance own_stance() const { return stance_; }
  /// True once it is over. The rest may be asked only then, and is the same on all ranks.
  bool poll();

  /// The lowest rank that has left, and the error of the lowest that has failed.
  [[nodiscard]] std::optional<DepartedRank> departed() const;
  [[nodiscard]] const Fault& fault() const { return fault_; }
  [[nodiscard]] bool does_anyone_stay() const { return flags_[stays] != 0; }
  [[nodiscard]] bool is_anyone_waiting() const { return flags_[waits] != 0; }
  [[nodiscard]] bool are_all_in_one_call() const { return flags_[call] == ~flags_[inverted_call]; }
  /// The length of the shortest log.
  [[nodiscard]] std::size_t common_calls() const { return ~flags_[inverted_length]; }
  /// While some ranks wait, this covers only the entries that all had at the vote before. That is
  /// enough: the rank with the shortest log can be stuck for good only if those differ.
  [[nodiscard]] bool logs_differ() const;

 private:
  /// Each becomes its maximum over the ranks.
  enum Field {
    has_news,
    first_to_leave,
    stays,
    waits,
    call,
    inverted_call,
    inverted_length,
    whole_log,
    inverted_whole_log,
    common_log,
    inverted_common_log,
    fields
  };

  void start();

  Transport& transport_;
  Stance stance_;
  std::int64_t flags_[fields] = {};
  Fault fault_;
  std::unique_ptr<Requests> flags_under_way_;
  std::unique_ptr<Requests> fault_under_way_;
};

}  // namespace lacuna::detail
