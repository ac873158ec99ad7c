// One survey, as surveyors' programs, spreadsheets and pandas save it.

#include <lacuna/io/point_file.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"

#include <algorithm>
#include <functional>

namespace lacuna::test {
namespace {

using Millimetres = std::array<std::int64_t, 3>;
using Values = std::vector<double>;

const std::vector<Millimetres> survey = {
    {512301125, 5403217750, 412500}, {512377250, 5403190125, 409875},
    {512344500, 5403262375, 415250}, {512298875, 5403244000, 411125},
    {512410750, 5403201625, 418375}, {512365000, 5403233500, 407750}};

Values metres() {
  Values values;
  for (const Millimetres& point : survey) {
    for (const std::int64_t value : point) values.push_back(static_cast<double>(value) / 1000);
  }
  return values;
}

struct Style {
  std::string delimiter = ",";
  std::string decimal = ".";
  std::string thousands = {};
};

std::string line_of(const Millimetres& point, const Style& style = {}) {
  std::string line;
  for (const std::int64_t value : point) {
    std::string digits = std::to_string(value);
    const auto whole = static_cast<int>(digits.size()) - 3;
    for (int at = whole; at > 0; at -= 3)
      digits.insert(at, at == whole ? style.decimal : style.thousands);
    line += (line.empty() ? "" : style.delimiter) + digits;
  }
  return line + "\n";
}

/// With a name before each point, if there are any.
std::string table_of(const std::vector<std::string>& names, const Style& style = {}) {
  std::string text;
  for (std::size_t i = 0; i < survey.size(); ++i)
    text += (names.empty() ? "" : names.at(i) + style.delimiter) + line_of(survey[i], style);
  return text;
}

Millimetres summary(const std::function<std::int64_t(std::int64_t, std::int64_t)>& combine) {
  Millimetres result = survey.front();
  for (std::size_t i = 1; i < survey.size(); ++i) {
    for (int axis = 0; axis < 3; ++axis) result[axis] = combine(result[axis], survey[i][axis]);
  }
  return result;
}

Values positions_in(const std::string& text, const PointFileOptions& options = {}) {
  const Scratch directory;
  return read_points(directory.write("a.csv", text), options).positions();
}

const std::vector<std::string> stations = {"T1", "T2", "T3", "T4", "T5", "T6"};

}  // namespace

TEST_CASE("spaces and apostrophes between thousands are part of a number") {
  for (const char* const delimiter : {"\t", ";"}) {
    for (const char* const thousands : {" ", "\xc2\xa0", "\xe2\x80\xaf", "\xa0", "'"}) {
      for (const char* const decimal : {",", "."}) {
        const std::string text = table_of({}, {delimiter, decimal, thousands});
        INFO(text);
        CHECK(positions_in(text) == metres());
      }
    }
  }
  CHECK(positions_in("1,5 200,5 300,5\n") == Values{1.5, 200.5, 300.5});
  CHECK(positions_in("512 301;5 403 217;412\n") == Values{512301, 5403217, 412});
  CHECK_THROWS_WITH(positions_in("512 301\t5 403 217\t412\n"), mentions("--delimiter=tab"));
}

TEST_CASE("the name of a point may start with a number sign") {
  const std::vector<std::string> some = {"#1", "T2", "T3", "#4", "T5", "#6"};
  for (const char* const delimiter : {",", " ", "\t"}) {
    CHECK(positions_in("name,x,y,z\n" + table_of(some, {delimiter})) == metres());
    CHECK(positions_in(table_of({"#1", "#2", "#3", "#4", "#5", "#6"}, {delimiter})) == metres());
  }
  CHECK(positions_in(table_of(some) + "# T7,1,2,3\n#7 is lost\n") == metres());
  CHECK_THROWS_WITH(positions_in(table_of(some) + "#7,about 1,2,3\n"), mentions("line 7"));
  CHECK(positions_in(table_of({"\"#A\"", "B", "C", "D", "E", "F"})) == metres());
  CHECK_THROWS_WITH(positions_in(table_of({"#A", "B", "C", "D", "E", "F"})),
                    mentions("line 1") && mentions("quotes"));
}

TEST_CASE("the numbers of points are not taken for x, in whatever order they come") {
  PointFileOptions options;
  options.position_columns = {"2", "3", "4"};
  for (const std::string& text :
       {table_of({"1", "2", "3", "4", "6", "7"}), table_of({"1001", "17", "17", "205", "3", "9"}),
        table_of({"41.0", "2.0", "3.0", "95.0", "6.0", "7.0"}),
        "x,y,z\n" + table_of({"1", "2", "3", "4", "6", "7"})}) {
    INFO(text);
    CHECK_THROWS_WITH(positions_in(text), mentions("--position-columns=2,3,4"));
    CHECK(positions_in(text, options) == metres());
  }
  CHECK(positions_in("4,7,1,9\n2,5,0,9\n") == Values{4, 7, 1, 2, 5, 0});
}

TEST_CASE("a row that sums up the others is refused by its line") {
  const Millimetres total = summary(std::plus<>());
  const Millimetres mean = {total[0] / 6, total[1] / 6, total[2] / 6};
  const Millimetres most = summary([](auto a, auto b) { return std::max(a, b); });
  PointFileOptions options;
  options.skip_footer = 1;
  for (const std::string& text :
       {table_of(stations) + "Total," + line_of(total),
        table_of(stations) + "Mittel," + line_of(mean), table_of(stations) + "Max," + line_of(most),
        table_of({}) + line_of(total)}) {
    INFO(text);
    CHECK_THROWS_WITH(positions_in(text), mentions("line 7") && mentions("--skip-footer=1"));
    CHECK(positions_in(text, options) == metres());
  }
  options.skip_footer = 0;
  CHECK(positions_in(table_of({}) + line_of(total), options).size() == 21);
  CHECK(positions_in(table_of(stations) + "Church," + line_of({1000, 2000, 3000})).size() == 21);
  CHECK(positions_in("0 0 0\n1 1 1\n2 2 2\n3 3 3\n").size() == 12);
}

TEST_CASE("a header that lacks an axis is refused") {
  for (const char* const header : {"x,y,intensity\n", "# x y intensity\n", "lat,lon,range\n"})
    CHECK_THROWS_WITH(positions_in(header + table_of({})), mentions("--position-columns"));
  CHECK_THROWS_WITH(positions_in("Rechtswert Hochwert Klasse\n" + table_of({}, {" "})),
                    mentions("--position-columns"));
  CHECK(positions_in("V1,V2,V3\n" + table_of({})) == metres());
}

TEST_CASE("a coordinate with a unit or a bracket is not passed over as a word") {
  CHECK_THROWS_WITH(positions_in("1.5 m,2.5 m,3.5 m,255,0,0\n"), mentions("'1.5 m' on line 1"));
  CHECK_THROWS_WITH(positions_in("[1.5, 2.5, 3.5, 0.5, 7]\n"), mentions("'[1.5' on line 1"));
  CHECK(positions_in("12:00:01.5,P1.2,1.5,2.5,3.5\n") == Values{1.5, 2.5, 3.5});
}

TEST_CASE("the numbers that pandas gives columns are not taken for a point") {
  const std::string text = "0,1,2\n44,43,89\n36,19,21\n";
  CHECK_THROWS_WITH(positions_in(text), mentions("--skip-rows=1"));
  CHECK_THROWS_WITH(positions_in("1,2,3\n" + table_of({})), mentions("--skip-rows=1"));
  PointFileOptions options;
  options.skip_rows = 1;
  CHECK(positions_in(text, options) == Values{44, 43, 89, 36, 19, 21});
}

}  // namespace lacuna::test
