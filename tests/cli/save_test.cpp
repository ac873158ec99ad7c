// What the library's own saves leave behind.

#include <lacuna/core/error.hpp>
#include <lacuna/io/checkpoint_file.hpp>

#include "cli/program.hpp"
#include "support/catch.hpp"

#include <sys/resource.h>

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LACUNA_TEST_HAS_ASAN
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define LACUNA_TEST_HAS_ASAN
#endif

/// Its arrays fit HDF5's cache, and so are written only as they are closed.
Checkpoint checkpoint_of(int arrays) {
  Checkpoint checkpoint;
  for (int i = 0; i < arrays; ++i)
    checkpoint.extras[std::to_string(i)] = nn::Array(std::vector<float>(1 << 15, 1));
  return checkpoint;
}

}  // namespace

TEST_CASE("a checkpoint keeps its mode, and a read-only one is refused") {
  const Scratch directory;
  const std::string path = directory.path("run.h5");
  write_checkpoint(path, checkpoint_of(1));
  for (const auto mode : {fs::perms{0600}, fs::perms{0664}}) {
    fs::permissions(path, mode);
    write_checkpoint(path, checkpoint_of(2));
    CHECK(fs::status(path).permissions() == mode);
  }
  fs::permissions(path, fs::perms{0444});
  CHECK_FAILS(FileError, "read-only", write_checkpoint(path, checkpoint_of(3)));
  CHECK(read_checkpoint(path).extras.size() == 2);
  CHECK(directory.file_count() == 1);
}

TEST_CASE("saves with ever more memory, in a process of their own", "[.starved]") {
  write_checkpoint("run.h5", checkpoint_of(1));
  const Checkpoint large = checkpoint_of(300);
  rlimit usual = {};
  getrlimit(RLIMIT_AS, &usual);
  int failures = 0;
  for (rlim_t spare = 4 << 20;; spare += 4 << 20) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit tight = {pages * getpagesize() + spare, usual.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
    try {
      write_checkpoint("run.h5", large);
      break;
    } catch (const FileError& error) {
      setrlimit(RLIMIT_AS, &usual);
      CHECK_THAT(error.what(), mentions("run.h5: out of memory"));
      REQUIRE(read_checkpoint("run.h5").extras.size() == 1);
      REQUIRE(++failures < 50);
    }
  }
  setrlimit(RLIMIT_AS, &usual);
  CHECK(failures > 0);
  CHECK(read_checkpoint("run.h5").extras == large.extras);
}

TEST_CASE("a save that runs out of memory says so, and the process ends normally") {
#if defined(LACUNA_TEST_HAS_ASAN)
  std::puts("SKIPPED: AddressSanitizer cannot run under a limit on address space");
#else
  const Scratch directory;
  const std::string self = fs::read_symlink("/proc/self/exe").filename();
  const Outcome outcome = run_program(directory, "'[.starved]'", 0, self);
  CHECK_THAT(outcome.text, mentions("All tests passed"));
  CHECK(outcome.status == 0);
  CHECK(directory.file_count() == 1);
#endif
}

}  // namespace lacuna::test
