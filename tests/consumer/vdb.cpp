// Linking this shows that the optional part brings OpenVDB along.

#include <lacuna/io/vdb_file.hpp>

#include <iostream>

int main(int argc, char** argv) {
  for (int file = 1; file < argc; ++file) {
    for (const std::string& name : lacuna::vdb_grid_names(argv[file])) std::cout << name << '\n';
  }
}
