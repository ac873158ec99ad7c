#include "io/child_process.hpp"

#include <lacuna/core/error.hpp>

#include "support/catch.hpp"

#include <cstdlib>

namespace lacuna::test {

TEST_CASE("a parser in a child process hands back its result or its error, and may crash") {
  using detail::run_isolated;
  detail::allow_child_processes();
  const auto more_than_a_pipe_holds = [] { return std::string(1 << 20, '\0') + "end"; };
  CHECK((run_isolated(0, more_than_a_pipe_holds) == more_than_a_pipe_holds()));
  CHECK_THROWS_WITH(run_isolated(0, []() -> std::string { throw FileError("cut short"); }),
                    mentions("cut short"));
  CHECK_THROWS_AS(run_isolated(0, []() -> std::string { throw std::bad_alloc(); }), std::bad_alloc);
  CHECK_FALSE(run_isolated(0, []() -> std::string { std::abort(); }).has_value());
}

}  // namespace lacuna::test
