#include <lacuna/core/error.hpp>
#include <lacuna/io/safetensors.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

std::string file_with(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets +
         "]}";
}

const std::string good =
    file_with(R"({"__metadata__":{"by":"hand"},"b":)" + entry("F16", "2,1", "0,4") + R"(,"a":)" +
                  entry("I32", "", "4,8") + R"(,"none":)" + entry("F64", "0,3", "8,8") + "} ",
              std::string("\x00\x3c\x00\xc1\x05\x01\x00\x00", 8));

}  // namespace

TEST_CASE("safetensors are read by name") {
  const Scratch directory;
  const nn::State state = read_safetensors(directory.write("good", good));
  CHECK(state.size() == 3);
  CHECK(state.at("b") == nn::Array(std::vector<half>{1, -2.5}, {2, 1}));
  CHECK(state.at("a") == nn::Array(std::vector{261}, {}));
  CHECK(state.at("none").shape() == nn::Shape{0, 3});
}

TEST_CASE("bad safetensors are refused by entry") {
  const Scratch directory;
  const auto read = [&](const std::string& body) {
    return read_safetensors(directory.write("bad", file_with(R"({"w":)" + body + "}", "12345678")));
  };
  CHECK(read(entry("U8", "8", "0,8")).at("w").values<int>().back() == '8');
  CHECK_FAILS(FileError, "has type F8_E4M3", read(entry("F8_E4M3", "8", "0,8")));
  CHECK_FAILS(FileError, "do not fit its shape (3)", read(entry("F32", "3", "0,8")));
  CHECK_FAILS(FileError, "do not fit its shape",
              read(entry("F32", "4294967296,4294967296,0", "0,0")));
  CHECK_FAILS(FileError, "cut short", read(entry("F32", "1000000000000", "0,4000000000000")));
  CHECK_FAILS(FileError, "entry 'w'", read(entry("F32", "-2", "0,8")));
  CHECK_FAILS(FileError, "entry 'w'", read("7"));
  CHECK_FAILS(FileError, "overlap",
              read(entry("F32", "2", "0,8") + R"(,"x":)" + entry("F32", "1", "4,8")));
  CHECK_FAILS(FileError, "4 bytes after", read(entry("F32", "1", "0,4")));
  CHECK_FAILS(FileError, "nested too deeply", read(std::string(100'000, '[')));
  CHECK_FAILS(FileError, "no JSON object", read("{"));
  for (std::size_t length = 0; length < good.size(); ++length) {
    CHECK_FAILS(FileError, "cut", read_safetensors(directory.write("cut", good.substr(0, length))));
  }
}

}  // namespace lacuna::test
