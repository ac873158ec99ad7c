#include "io/scan_files.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

const detail::ClassIds classes = {24, 24, 200, 0, 28};

detail::ClassIds labels_from(const std::string& name, const std::string& bytes) {
  const Scratch directory;
  const detail::Points points{0, std::vector<detail::Position>(classes.size())};
  return detail::read_labels(directory.write(name, bytes), points, "scan.bin");
}

template <class Value>
std::string stored_as() {
  const std::vector<Value> values(classes.begin(), classes.end());
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

}  // namespace

TEST_CASE("labels in a .bin are a byte or an int64 for each point") {
  CHECK(labels_from("a_lidarseg.bin", stored_as<std::uint8_t>()) == classes);
  CHECK(labels_from("a.bin", stored_as<std::int64_t>()) == classes);
  CHECK_THROWS_WITH(labels_from("a.bin", stored_as<float>()),
                    mentions("20 bytes") && mentions("5 points") && mentions(".npy"));
}

TEST_CASE("labels in text may have the header and the index of pandas or R") {
  for (const char* const text : {",0\n0,24\n1,24\n2,200\n3,0\n4,28\n", "0\n24\n24\n200\n0\n28\n",
                                 ";label\r\n3;24.0\r\n4;24.0\r\n8;200.0\r\n9;0.0\r\n12;28.0\r\n",
                                 "\"\",\"x\"\n\"1\",24\n\"2\",24\n\"3\",200\n\"4\",0\n\"5\",28\n",
                                 "Classes of the yard\n\nclass,\n24,\n24,\n200,\n0,\n28,\n,\n"}) {
    INFO(text);
    CHECK(labels_from("a.csv", text) == classes);
  }
  CHECK_THROWS_WITH(labels_from("a.csv", ",0\n1,24\n0,24\n2,200\n3,0\n4,28\n"), mentions("line 3"));
  CHECK_THROWS_WITH(labels_from("a.csv", "24\n24\nroad\n0\n28\n"), mentions("line 3"));
  CHECK_THROWS_WITH(labels_from("a.txt", "0\n24\n24\n200\n0\n28\n"), mentions("6 labels"));
}

TEST_CASE("a label that has no value is -1") {
  CHECK(labels_from("a.txt", "1\nnan\n2\n2\n1\n") == detail::ClassIds{1, -1, 2, 2, 1});
  CHECK(labels_from("a.csv", ",0\n0,\n1,NA\n2,7\n3,\n4,7\n") == detail::ClassIds{-1, -1, 7, -1, 7});
}

}  // namespace lacuna::test
