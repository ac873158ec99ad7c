#include "distributed/ranks.hpp"

#include <cstdio>
#include <cstdlib>

namespace lacuna::test {
namespace {

SparseTensor<float> line_on(const Communicator& ranks) {
  return make_tensor(on_x({2 * ranks.rank(), 2 * ranks.rank() + 1}), {1, 1},
                     {{}, 1, 1, false, ranks});
}

void check_convolution(const SparseTensor<float>& x) {
  const auto y = convolve(Instance(), x, unit_weights({3, 1, 1}), Geometry::submanifold({3, 1, 1}));
  CHECK(item(Instance(), total(Instance(), y)) == 6 * world().size() - 2);
}

std::string last_has_left(const std::string& cause) {
  return "rank " + std::to_string(world().size() - 1) + " has left: " + cause;
}

}  // namespace

TEST_CASE("an exception outside together makes the other ranks throw", "[leaving]") {
  const bool is_last = unless_last(false, true);
  CHECK_FAILS(std::runtime_error, is_last ? "my solver" : last_has_left("an exception"), [&] {
    const auto x = line_on(make_communicator(MPI_COMM_WORLD));
    check_convolution(x);  // the others then wait in a halo exchange, whose plan is cached
    if (is_last) throw std::runtime_error("my solver");
    check_convolution(x);
  }());
  MPI_Barrier(MPI_COMM_WORLD);
  check_convolution(line_on(world()));
}

TEST_CASE("a rank that returns early makes every later call of the others throw", "[leaving]") {
  const auto x = line_on(make_communicator(MPI_COMM_WORLD));
  if (unless_last(false, true)) return;
  for (int call = 0; call < 3; ++call)
    CHECK_FAILS(Error, last_has_left("it dropped"), check_convolution(x));
}

TEST_CASE("a rank that fails while another leaves keeps its own error", "[leaving]") {
  const Communicator ranks = make_communicator(MPI_COMM_WORLD);
  if (unless_last(false, true)) return;
  const bool fails = ranks.rank() == 0;
  CHECK_FAILS(Error, fails ? "my file" : last_has_left("it dropped"), ranks.together([&] {
    if (fails) throw FileError("my file");
  }));
}

TEST_CASE("ranks may drop their communicators at different times, and in any order", "[leaving]") {
  std::vector<Communicator> held;
  held.reserve(world().size());
  for (int i = 0; i < world().size(); ++i) held.push_back(make_communicator(MPI_COMM_WORLD));
  for (int i = 0; i < world().size(); ++i) {
    held[(i + world().rank()) % world().size()] = {};
    MPI_Barrier(MPI_COMM_WORLD);
    check_convolution(line_on(world()));
  }
  // One rank keeps this until after MPI_Finalize.
  static Communicator kept = make_communicator(MPI_COMM_WORLD);
  if (world().rank() != 0) kept = {};
  check_convolution(line_on(world()));
}

TEST_CASE("the duplicates of dropped communicators are freed as the program goes on", "[leaving]") {
  static int copies = 0;
  const auto on_copy = [](MPI_Comm, int, void* count, void*, void*, int* is_copied) {
    ++*static_cast<int*>(count);
    *is_copied = 1;
    return MPI_SUCCESS;
  };
  const auto on_delete = [](MPI_Comm, int, void*, void* count) {
    --*static_cast<int*>(count);
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(on_copy, on_delete, &key, &copies);
  MPI_Comm counted = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &counted);
  MPI_Comm_set_attr(counted, key, nullptr);
  for (int i = 0; i < 10; ++i) make_communicator(counted);
  for (int i = 0; i < 100 && gather_by_mpi(std::vector{copies}) != std::vector(world().size(), 0);
       ++i)
    make_communicator(MPI_COMM_WORLD);
  CHECK(copies == 0);
  MPI_Comm_free(&counted);
  MPI_Comm_free_keyval(&key);
}

// The last rank goes on to main()'s MPI_Finalize, so no other case can follow this one.
TEST_CASE("a rank that finalises MPI with its communicators held makes the others throw",
          "[.finalizing]") {
  static const Communicator* const never_dropped =
      new Communicator(make_communicator(MPI_COMM_WORLD));
  const auto x = line_on(*never_dropped);
  check_convolution(x);
  if (unless_last(false, true)) return;
  CHECK_FAILS(Error, last_has_left("it called MPI_Finalize"), check_convolution(x));
  CHECK_FAILS(Error, last_has_left("it called MPI_Finalize"), line_on(world()));
}

// The launcher then ends the job with an error, so CTest looks for the printed message.
TEST_CASE("a rank that exits without MPI_Finalize makes the others throw", "[.exiting]") {
  static const Communicator* const never_dropped =
      new Communicator(make_communicator(MPI_COMM_WORLD));
  if (unless_last(false, true)) {
    Kokkos::finalize();
    std::exit(0);
  }
  std::fprintf(stderr, "%s\n", error_of<Error>([] { never_dropped->together([] {}); }).c_str());
}

}  // namespace lacuna::test
