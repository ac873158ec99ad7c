#pragma once

#include <lacuna/io/point_file.hpp>

namespace lacuna::cli {

struct InfoArguments {
  std::string path;
  PointFileOptions points;
  bool as_json = false;
};

void print_info(const InfoArguments& arguments);

}  // namespace lacuna::cli
