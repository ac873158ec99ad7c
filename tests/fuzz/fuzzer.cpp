// libFuzzer's entry. The readers take paths, so each input is written to the file that
// LACUNA_FUZZ_FILE names, whose extension picks the parser.

#include "fuzz/parsers.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) {
  static const char* const path = std::getenv("LACUNA_FUZZ_FILE");
  static const int file = path != nullptr ? open(path, O_WRONLY | O_CREAT, 0600) : -1;
  const auto size = static_cast<ssize_t>(count);
  if (ftruncate(file, size) != 0 || pwrite(file, bytes, count, 0) != size)
    throw std::runtime_error("cannot write to LACUNA_FUZZ_FILE");
  lacuna::test::parse_every_way(path);
  return 0;
}
