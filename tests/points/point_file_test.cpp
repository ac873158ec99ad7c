// The interface, and damage. tests/points/ holds each format to files that Python writes.

#include <lacuna/io/point_reader.hpp>

#include "fuzz/parsers.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

#include <cmath>
#include <random>

namespace lacuna::test {

using Values = std::vector<double>;

TEST_CASE("a reader gives any block of a file's rows") {
  constexpr int rows = 270000;  // more than a text file's first pass keeps
  std::string text = "x y z i\n";
  std::vector<float> values;
  for (int row = 0; row < rows; ++row) {
    text += std::to_string(row) + " 2 3 1\n" + (row % 777 == 0 ? "\n# a note\n" : "");
    values.insert(values.end(), {static_cast<float>(row), 2, 3, 1});
  }
  const std::string raw(reinterpret_cast<const char*>(values.data()),
                        values.size() * sizeof(float));
  const Scratch directory;
  PointFileOptions options;
  options.columns = 4;
  for (const std::string& path : {directory.write("a.txt", text), directory.write("a.bin", raw)}) {
    const PointReader reader(path, options);
    CHECK(reader.rows() == rows);
    CHECK(reader.read(rows - 1).positions() == Values{rows - 1, 2, 3});
    CHECK(reader.read(1999, 3).column("x") == Values{1999, 2000, 2001});
    CHECK(reader.read(0).rows() == PointReader::block_rows);
    CHECK(reader.read(rows).rows() == 0);
    CHECK_THROWS_WITH(reader.read(rows + 1), mentions("0 to 270000"));
  }
}

TEST_CASE("a point file gives its rows in order and its columns by name or number") {
  const Scratch directory;
  const PointFile file = read_points(directory.write(
      "a.CSV", "kind,Z (m),y,x,Remission\noak,3,2,1,0.5\nash,,0,0,1\nelm,-6,5,4,2\n"));
  CHECK(file.format() == "text");
  CHECK(file.rows() == 3);
  CHECK(file.column_names() == std::vector<std::string>{"kind", "Z (m)", "y", "x", "Remission"});
  Values positions = file.positions();
  CHECK(std::isnan(std::exchange(positions.at(5), 0)));
  CHECK(positions == Values{1, 2, 3, 0, 0, 0, 4, 5, -6});
  CHECK(file.bounds().points == 2);
  CHECK(file.bounds().min == std::array<double, 3>{1, 2, -6});
  CHECK(file.bounds().max == std::array<double, 3>{4, 5, 3});
  for (const char* const name : {"Remission", "REMISSION", "intensity", "5"})
    CHECK(file.column(name) == Values{0.5, 1, 2});
  CHECK_FALSE(file.has_column("6"));
  CHECK_THROWS_WITH(file.column("colour"), mentions("no column 'colour'") && mentions("'kind'"));
  CHECK_THROWS_WITH(file.column("kind"), mentions("'oak' on line 2"));
  CHECK_THROWS_AS(read_points(directory.path("a.CSV"), {{"x", "y"}}), InvalidArgument);
  CHECK_THROWS_AS(read_points(directory.path("a.CSV"), {{"x", "y", "4"}}), InvalidArgument);
  CHECK_THROWS_AS(read_points(directory.path("none.ply")), FileError);
}

TEST_CASE("a packed colour gives red, green and blue") {
  const Scratch directory;
  const PointFile file = read_points(directory.write(
      "a.pcd", "FIELDS x y z rgb\nPOINTS 2\nDATA ascii\n0 0 0 66051\n0 0 0 2.3418052e-38\n"));
  CHECK(file.column("red") == Values{1, 255});
  CHECK(file.column("green") == Values{2, 0});
  CHECK(file.column("blue") == Values{3, 0});
}

TEST_CASE("damaged copies of a file for each parser are read or refused") {
  const Scratch directory;
  std::mt19937 random(5);
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(beside_tests("inputs"))) {
    INFO(entry.path());
    CHECK_NOTHROW(parse_every_way(entry.path()));
    const std::string bytes = read_bytes(entry.path());
    for (int copy = 0; copy < 300; ++copy) {
      std::string damaged = bytes;
      damaged[random() % bytes.size()] = static_cast<char>(random());
      CHECK_NOTHROW(parse_every_way(directory.write(entry.path().filename(), damaged)));
    }
    ++files;
  }
  CHECK(files >= 10);
}

}  // namespace lacuna::test
