// Writes the table of operations for docs/operations.md, from what the checks find for each row.

#include "operations/checks.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

/// What the cases that cover a row have shown.
struct Findings {
  std::set<std::string> functions;
  int derivatives = 0;
  bool is_in_file = false;
  bool runs_by_capacity = false;
  bool runs_in_int8 = false;
};

std::map<const detail::OpType*, Findings> check_all_cases() {
  std::map<const detail::OpType*, Findings> all;
  for (const Case& test : all_cases()) {
    INFO(test.name());
    const int derivatives = check_derivatives(test);
    const Deployment deployment = check_engine(test, ScalarType::f64);
    const OpTypes in_int8 = check_int8(test);
    for (const detail::OpType* row : rows_of(graph_of(test))) {
      Findings& found = all[row];
      if (!test.function.empty()) found.functions.insert(test.function);
      found.derivatives = std::max(found.derivatives, derivatives);
      found.is_in_file = found.is_in_file || deployment.rows.count(row) != 0;
      found.runs_by_capacity = found.runs_by_capacity || deployment.by_capacity;
      found.runs_in_int8 = found.runs_in_int8 || in_int8.count(row) != 0;
    }
  }
  return all;
}

std::string derivatives_of(const detail::OpType& row, const Findings& found) {
  if (row.result.kind == detail::ValueKind::tensor) {
    return found.derivatives == 2 ? "first and second" : "first";
  }
  return row.result.kind == detail::ValueKind::map ? "not needed for a map"
                                                   : "not needed for a set";
}

/// No case can opt out of a scalar type or of the ranks, so those columns hold for every row that
/// has a case.
std::string line_of(const detail::OpType& row, const Findings& found) {
  INFO(row.info.name);
  CHECK(found.is_in_file);
  std::string functions;
  for (const std::string& name : found.functions) {
    functions += (functions.empty() ? "`" : ", `") + name + "`";
  }
  if (functions.empty()) functions = std::string("`") + row.info.function + "`";
  return std::string("| ") + row.info.name + " | " + functions + " | all four | " +
         derivatives_of(row, found) + " | yes | " +
         (found.runs_by_capacity ? "by capacity" : "direct") + " | yes | " +
         (found.runs_in_int8 ? "yes" : "no") + " |\n";
}

std::string table_of_operations() {
  auto findings = check_all_cases();
  std::string table =
      "| Operation | Used by | Scalars | Derivatives | File | Engine | Ranks | int8 |\n"
      "|---|---|---|---|---|---|---|---|\n";
  for (const detail::OpType* row : detail::op_table()) {
    if (row->has_kernel()) table += line_of(*row, findings[row]);
  }
  return table +
         "| A rule of your own | `record` | all four | as your rule gives them | no | no | "
         "if your rule handles them | no |\n";
}

}  // namespace

TEST_CASE("the table of operations in the manual is up to date") {
  if (!on_cpu) {
    std::puts("SKIPPED: a build for a CPU checks the manual");
    return;
  }
  const std::string path = LACUNA_OPERATIONS_PAGE;
  const std::string begin = "<!-- Begin of the generated table. Do not edit it by hand. -->\n";
  const std::string page = read_bytes(path);
  const std::size_t first = page.find(begin);
  const std::size_t end = page.find("<!-- End of the generated table. -->", first);
  INFO(path);
  REQUIRE(end != std::string::npos);
  const std::string table = "\n" + table_of_operations() + "\n";
  const std::string wanted = page.substr(0, first) + begin + table + page.substr(end);
  if (std::getenv("LACUNA_UPDATE_DOCS") != nullptr) std::ofstream(path, std::ios::binary) << wanted;
  if (read_bytes(path) == wanted) return;
  FAIL(
      "The table is out of date. To write it anew, run\n"
      "LACUNA_UPDATE_DOCS=1 test_operations \"the table of operations*\"\n"
      << table);
}

}  // namespace lacuna::test
