#pragma once

#include "support/files.hpp"

#include <sys/wait.h>

#include <string>

namespace lacuna::test {

struct Outcome {
  int status;
  std::string text;  ///< standard output and error
};

/// Runs the program that lies beside this test, in `directory`.
inline Outcome run_program(const Scratch& directory, const std::string& arguments) {
  const std::string program = beside_tests("lacuna");
  const Scratch logs;
  const std::string command = "cd '" + directory.path() + "' && '" + program + "' " + arguments +
                              " >'" + logs.path("log") + "' 2>&1";
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_bytes(logs.path("log"))};
}

}  // namespace lacuna::test
