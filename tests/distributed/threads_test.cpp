// Each tag is a thread level, at which main() then starts MPI.

#include "distributed/collectives.hpp"
#include "distributed/ranks.hpp"
#include "distributed/shared_scratch.hpp"

#include <future>

namespace lacuna::test {
namespace {

constexpr const char* no_error = "(nothing was thrown)";

/// What `action` throws on a new thread. Catch2's checks belong to the main one.
template <class Action>
std::future<std::string> start_worker(const Action& action) {
  return std::async(std::launch::async, [action] { return error_of<Error>(action); });
}

std::int64_t count_ranks(const Communicator& ranks) {
  return ranks.together(
      [&] { return detail::all_reduce(ranks, "count", 1, detail::Combine::sum); });
}

std::string error_of_worker_in(const Communicator& ranks) {
  return start_worker([&] { count_ranks(ranks); }).get();
}

}  // namespace

TEST_CASE("a thread that may not call MPI is refused", "[.funneled]") {
  const auto refusal = mentions("may not call MPI, which runs at MPI_THREAD_FUNNELED");
  CHECK_THAT(error_of_worker_in(world()), refusal);
  world().together([&] { CHECK_THAT(error_of_worker_in(world()), refusal); });
  CHECK_THAT(start_worker([] { make_communicator(MPI_COMM_WORLD); }).get(), refusal);
#if defined(LACUNA_ENABLE_HDF5)
  const Scratch own;
  CHECK_THAT(start_worker([&] { write_checkpoint(own.path("all.h5"), {}, world()); }).get(),
             refusal);
  CHECK(start_worker([&] { write_checkpoint(own.path("own.h5"), {}); }).get() == no_error);
  CHECK(own.file_count() == 1);
#endif
  CHECK(count_ranks(world()) == world().size());
}

TEST_CASE("a thread that may not call MPI can drop the last copy of a communicator",
          "[.funneled]") {
  Communicator ranks = make_communicator(MPI_COMM_WORLD);
  const bool is_last = unless_last(false, true);
  if (is_last) start_worker([&] { ranks = {}; }).get();
  CHECK(count_ranks(world()) == world().size());  // the main thread's next call tells the others
  if (!is_last) CHECK_FAILS(Error, "has left", count_ranks(ranks));
}

TEST_CASE("threads that take turns may call MPI, and two at once are refused", "[.serialized]") {
  const Communicator other = make_communicator(MPI_COMM_WORLD);
  CHECK(error_of_worker_in(world()) == no_error);
  world().together([&] {
    CHECK_THAT(error_of_worker_in(other), mentions("runs at MPI_THREAD_SERIALIZED"));
    CHECK(count_ranks(other) == world().size());
  });
  CHECK(error_of_worker_in(other) == no_error);
}

TEST_CASE("two threads at once need a communicator each", "[.multiple]") {
  const Communicator other = make_communicator(MPI_COMM_WORLD);
  world().together([&] {
    CHECK_THAT(error_of_worker_in(world()), mentions("another thread is using this communicator"));
    CHECK(error_of_worker_in(other) == no_error);
  });
  CHECK(error_of_worker_in(world()) == no_error);
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("two threads save at once, in a different order on each rank", "[.multiple]") {
  const SharedScratch directory;
  const Communicator ranks[] = {make_communicator(MPI_COMM_WORLD),
                                make_communicator(MPI_COMM_WORLD)};
  const auto save = [&](int i) {
    return start_worker([&, i] {
      Checkpoint checkpoint;
      checkpoint.model["thread"] = nn::Array(std::vector{i});
      write_checkpoint(directory.path(std::to_string(i) + ".h5"), checkpoint, ranks[i]);
    });
  };
  auto first = save(world().rank() % 2);
  first.wait_for(std::chrono::milliseconds(200));  // lets it take the lock on HDF5
  auto second = save(1 - world().rank() % 2);
  CHECK(first.get() == no_error);
  CHECK(second.get() == no_error);
  for (const int i : {0, 1}) {
    CHECK(read_checkpoint(directory.path(std::to_string(i) + ".h5")).model.at("thread") ==
          nn::Array(std::vector{i}));
  }
}
#endif

}  // namespace lacuna::test
