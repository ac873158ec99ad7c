#include <lacuna/core/error.hpp>
#include <lacuna/io/checkpoint_file.hpp>

#include "io/hdf5.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

// HDF5 1.10 leaks a buffer of its own whenever a header's checksum fails.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier)
extern "C" const char* __lsan_default_suppressions() { return "leak:libhdf5"; }

namespace lacuna::test {
namespace {

namespace hdf5 = detail::hdf5;

Checkpoint filled_with(double value, std::size_t count = 20) {
  Checkpoint checkpoint;
  checkpoint.architecture.name = "Name";
  checkpoint.model["layer.weight"] = nn::Array(std::vector<double>(count, value));
  checkpoint.optimizer["step"] = nn::Array(std::vector<std::int64_t>{12}, {});
  return checkpoint;
}

bool are_equal(const Checkpoint& a, const Checkpoint& b) {
  return a.architecture.name == b.architecture.name &&
         a.architecture.settings == b.architecture.settings && a.model == b.model &&
         a.optimizer == b.optimizer && a.extras == b.extras && a.tensors == b.tensors;
}

/// What reading says after the change.
std::string error_after(const std::function<void(hid_t)>& change) {
  const Scratch directory;
  const std::string path = directory.path("file.h5");
  write_checkpoint(path, filled_with(1));
  change(hdf5::Handle(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT)));
  return error_of<FileError>([&] { read_checkpoint(path); });
}

}  // namespace

TEST_CASE("no changed byte or cut gives wrong contents") {
  const Scratch directory;
  const Checkpoint saved = filled_with(1.1);
  write_checkpoint(directory.path("good.h5"), saved);
  const std::string good = read_bytes(directory.path("good.h5"));
  std::size_t refused = 0;
  for (std::size_t place = 0; place < good.size(); ++place) {
    CAPTURE(place);
    std::string changed = good;
    changed[place] = static_cast<char>(changed[place] ^ 1 << place % 8);
    try {
      const Checkpoint read = read_checkpoint(directory.write("bad.h5", changed));
      REQUIRE(are_equal(read, saved));  // the byte was padding
    } catch (const FileError& error) {
      REQUIRE_THAT(error.what(), mentions("bad.h5"));
      ++refused;
    }
    if (place % 61 == 0)
      CHECK_FAILS(FileError, "cut.h5",
                  read_checkpoint(directory.write("cut.h5", good.substr(0, place))));
  }
  CHECK(refused > 1000);

  std::string changed = good;
  changed.at(good.find(static_cast<const char*>(saved.model.at("layer.weight").data()), 0, 16)) ^=
      1;
  CHECK_FAILS(FileError, "damaged at /model/layer.weight",
              read_checkpoint(directory.write("bad.h5", changed)));
}

TEST_CASE("a newer or foreign file is refused by name") {
  CHECK_THAT(error_after([](hid_t file) {
               H5Adelete(file, "version");
               hdf5::write_attribute(file, "version", std::int64_t{3});
             }),
             mentions("format version 3") && mentions("newer Lacuna"));
  CHECK_THAT(error_after([](hid_t file) { H5Adelete(file, "format"); }), mentions("'format'"));
  CHECK_THAT(error_after([](hid_t file) { H5Ldelete(file, "model", H5P_DEFAULT); }),
             mentions("/model: it is missing"));
  CHECK_THAT(error_after([](hid_t file) {
               H5Lcreate_soft("/optimizer/step", file, "model/link", H5P_DEFAULT, H5P_DEFAULT);
             }),
             mentions("/model/link: it is a link"));
  CHECK_THAT(
      error_after([](hid_t file) {
        const hsize_t extent = hsize_t{1} << 40;
        const hdf5::Handle space(H5Screate_simple(1, &extent, nullptr));
        const hdf5::Handle never_written(H5Dcreate2(file, "model/huge", H5T_NATIVE_FLOAT, space,
                                                    H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      }),
      mentions("/model/huge: the file does not hold"));
  CHECK_THAT(
      error_after([](hid_t file) {
        hdf5::write_array(file, "model/large", nn::Array(nn::ElementType::float32, {100'000}));
        H5Lcreate_hard(file, "model/large", file, "model/once_more", H5P_DEFAULT, H5P_DEFAULT);
      }),
      mentions("the file does not hold"));
  const Scratch directory;
  CHECK_FAILS(FileError, "not an HDF5 file", read_checkpoint(directory.write("text.h5", "text")));
  CHECK_FAILS(FileError, "cannot open", read_checkpoint(directory.path("none.h5")));
}

TEST_CASE("a save that runs out of room or is killed leaves the last file whole") {
  const Scratch directory;
  const std::string path = directory.path("model.h5");
  write_checkpoint(path, filled_with(1));
  // Passing a limit on file size fails a write as a full disk does, or kills in the middle of it.
  const auto status_of_save = [&](void (*on_limit)(int)) {
    const pid_t child = fork();
    if (child == 0) {
      const rlimit room{50'000, 50'000};
      setrlimit(RLIMIT_FSIZE, &room);
      std::signal(SIGXFSZ, on_limit);
      const std::string error =
          error_of<FileError>([&] { write_checkpoint(path, filled_with(2, 100'000)); });
      _exit(error.find("cannot write " + path) != std::string::npos ? 7 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return status;
  };
  const int when_full = status_of_save(SIG_IGN);
  CHECK(WEXITSTATUS(when_full) == 7);
  CHECK(directory.file_count() == 1);
  const int when_killed = status_of_save([](int) { raise(SIGKILL); });
  CHECK(WIFSIGNALED(when_killed));
  CHECK(are_equal(read_checkpoint(path), filled_with(1)));
  CHECK_FAILS(FileError, "not the name of a regular file",
              write_checkpoint(directory.path(), filled_with(1)));
}

}  // namespace lacuna::test
