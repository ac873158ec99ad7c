// Every case of cases/, through every check. `-c "<name of a case>"` runs a single one.

#include "operations/checks.hpp"

namespace lacuna::test {

TEST_CASE("every operation in the table has a case") {
  OpTypes covered;
  std::set<std::string> names;
  for (const Case& test : all_cases()) {
    INFO(test.name());
    CHECK(names.insert(test.name()).second);
    covered.merge(rows_of(graph_of(test)));
  }
  for (const detail::OpType* row : detail::op_table()) {
    if (covered.erase(row) != 0 || !row->has_kernel()) continue;
    FAIL_CHECK("no case covers " << row->info.name << "; add one to tests/operations/cases");
  }
  for (const detail::OpType* row : covered) {
    FAIL_CHECK(row->info.name << " is missing from src/graph/table.cpp");
  }
}

TEST_CASE("every case matches its reference in every scalar") {
  for_each_case([](const Case& test) {
    for (const ScalarType scalar : all_scalars) check_values(test, scalar);
  });
}

TEST_CASE("every case has the derivatives that finite differences give") {
  for_each_case(check_derivatives);
}

TEST_CASE("every case goes through a file into an engine in every scalar") {
  for_each_case([](const Case& test) {
    for (const ScalarType scalar : all_scalars) check_engine(test, scalar);
  });
}

TEST_CASE("every case comes back from a model file with its gradients in every scalar") {
  for_each_case([](const Case& test) {
    for (const ScalarType scalar : all_scalars) check_loaded(test, Format::model, scalar);
  });
}

TEST_CASE("every case comes back from a checkpoint with its gradients in every scalar") {
  for_each_case([](const Case& test) {
    for (const ScalarType scalar : all_scalars) check_loaded(test, Format::checkpoint, scalar);
  });
}

TEST_CASE("every case can be calibrated for int8") { for_each_case(check_int8); }

}  // namespace lacuna::test
