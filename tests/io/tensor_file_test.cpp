#include "io/tensor_file.hpp"

#include <lacuna/core/error.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"

#include <sys/resource.h>

#include <csignal>

namespace lacuna::test {
namespace {

using detail::FileType;
using detail::read_tensor_file;
using detail::write_tensor_file;

constexpr std::int32_t magic = 0x33ff1101;

std::string words(const std::vector<std::int32_t>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * 4};
}

const std::string small_file = words({magic, 2, 1, 1, 2, 7, -8});

}  // namespace

TEST_CASE("a tensor file is read and written byte for byte") {
  const Scratch scratch;
  const auto tensor = read_tensor_file(scratch.write("in", small_file));
  CHECK(describe(tensor) == "int32 [1, 2]");
  CHECK(tensor.values<std::int32_t>()[1] == -8);
  write_tensor_file(scratch.path("out"), tensor);
  CHECK(read_bytes(scratch.path("out")) == small_file);
  CHECK(describe(read_tensor_file(scratch.write("empty", words({magic, 2, 2, 0, 5})))) ==
        "float16 [0, 5]");
}

TEST_CASE("bad tensor files are refused with the cause") {
  const Scratch scratch;
  const auto read = [&](const std::string& bytes) {
    return read_tensor_file(scratch.write("bad", bytes));
  };
  for (std::size_t length = 0; length < small_file.size(); ++length) {
    CHECK_FAILS(FileError, scratch.path("bad"), read(small_file.substr(0, length)));
  }
  CHECK_FAILS(FileError, "too many for the int32 [1, 2]", read(small_file + "x"));
  CHECK_FAILS(FileError, "not a tensor file", read("1,2,3,4\n"));
  CHECK_FAILS(FileError, "Git LFS pointer", read("version https://git-lfs.github.com/spec/v1\n"));
  CHECK_FAILS(FileError, "2000000000 dimensions", read(words({magic, 2'000'000'000, 1})));
  CHECK_FAILS(FileError, "type id 11", read(words({magic, 1, 11, 0})));
  CHECK_FAILS(FileError, "negative extent", read(words({magic, 2, 1, -1, -1, 0})));
  CHECK_FAILS(FileError, "too few", read(words({magic, 4, 1, 1 << 16, 1 << 16, 1 << 16, 1 << 16})));
  CHECK_FAILS(FileError, "No such file", read_tensor_file(scratch.path("missing")));
  CHECK_FAILS(FileError, "not a regular file", read_tensor_file(scratch.path()));
}

TEST_CASE("a write that fails leaves the earlier file whole") {
  const Scratch scratch;
  const std::string path = scratch.write("kept", small_file);
  const detail::TensorFile large{FileType::uint8, {100'000}, std::vector<char>(100'000)};

  // A limit on file size stands in for a full disk.
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small{1000, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of<FileError>([&] { write_tensor_file(path, large); });
  setrlimit(RLIMIT_FSIZE, &original);

  CHECK_THAT(error, mentions("cannot write " + path));
  CHECK(read_bytes(path) == small_file);
  CHECK(scratch.file_count() == 1);
  CHECK_FAILS(FileError, "cannot write", write_tensor_file(scratch.path("no/folder"), large));
}

}  // namespace lacuna::test
