// What surrounds every collective call. protocol.hpp explains the whole.

#include "core/dry_run.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "distributed/transport.hpp"

namespace lacuna::detail {
namespace {

/// One thread's use of a communicator, for an outermost call.
class Use {
 public:
  explicit Use(Transport& transport) : protocol_(transport.protocol), access_(transport.access()) {
    std::thread::id nobody;
    if (!protocol_.user.compare_exchange_strong(nobody, std::this_thread::get_id())) {
      fail("Communicator", "another thread is using this communicator; call from one thread at a ",
           "time, or give each thread its own from make_communicator");
    }
  }
  ~Use() {
    protocol_.interruption = nullptr;
    protocol_.must_agree = false;
    protocol_.user = std::thread::id();
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

 private:
  Protocol& protocol_;
  MpiAccess access_;
};

}  // namespace

void run_collective_call(const Communicator& ranks, void (*call)(const void*), const void* body,
                         Ending ending) {
  if (!ranks.is_distributed()) return call(body);
  DryRun::forbid("makes a collective call of its own");
  Transport& transport = Transport::of(ranks);
  Protocol& protocol = transport.protocol;
  if (is_within_together(ranks)) {
    protocol.must_agree = protocol.must_agree || ending == Ending::always_agrees;
    try {
      return call(body);
    } catch (...) {
      protocol.calls.note_caught(std::current_exception());
      void_stamps(protocol);
      throw;
    }
  }
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `body` may drop the original
  const Communicator kept = ranks;
  const Use use(transport);
  protocol.must_agree = ending == Ending::always_agrees;
  ++protocol.outermost_calls;
  try {
    call(body);
    if (protocol.must_agree) agree_while(transport, "together", "where their work ends", {}, {});
  } catch (...) {
    report_failure(transport);
    throw;
  }
}

void compare(const Communicator& ranks, const char* operation, const char* subject,
             std::initializer_list<std::int64_t> values) {
  if (!ranks.is_distributed()) return;
  collective_call(ranks,
                  [&] { Transport::of(ranks).protocol.calls.add(operation, subject, values); });
}

void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values) {
  if (!ranks.is_distributed()) return;
  ranks.together([&] { agree_while(Transport::of(ranks), operation, subject, values, {}); });
}

std::uint64_t shared_name(const Communicator& ranks) {
  compare(ranks, "Communicator", "what they make");
  return Transport::of(ranks).protocol.calls.digest();
}

bool is_within_together(const Communicator& ranks) {
  return ranks.is_distributed() && Transport::of(ranks).protocol.user == std::this_thread::get_id();
}

}  // namespace lacuna::detail
