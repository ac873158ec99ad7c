#pragma once

#include "support/files.hpp"

#include <sys/wait.h>

#include <string>

namespace lacuna::test {

struct Outcome {
  int status;
  std::string text;  ///< standard output and error
};

/// Runs a program that lies beside this test, in `directory`. With ranks, LACUNA_MPIRUN launches
/// it.
inline Outcome run_program(const Scratch& directory, const std::string& arguments, int ranks = 0,
                           const std::string& name = "lacuna") {
  const char* const mpirun = std::getenv("LACUNA_MPIRUN");
  const std::string launcher =
      ranks == 0 ? "" : (mpirun != nullptr ? mpirun : "mpirun -n") + (" " + std::to_string(ranks));
  const std::string program = beside_tests(name);
  const Scratch logs;
  const std::string command = "cd '" + directory.path() + "' && " + launcher + " '" + program +
                              "' " + arguments + " >'" + logs.path("log") + "' 2>&1";
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_bytes(logs.path("log"))};
}

}  // namespace lacuna::test
