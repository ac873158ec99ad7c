#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace lacuna::test {

/// A model in libspconv's dialect, for tests to fill in. Its input is "0".
struct OnnxModel {
  using Ints = std::vector<std::int64_t>;
  using Attributes = std::map<std::string, std::variant<int, std::string, Ints>>;

  struct Node {
    std::string op;
    std::vector<std::string> inputs;
    std::string output;
    Attributes attributes = {};
  };
  struct Initializer {
    Ints shape;
    std::vector<double> values;  ///< stored as float16
    int data_type = 10;
  };

  std::vector<Node> nodes;
  std::map<std::string, Initializer> initializers;
  std::vector<std::string> outputs;

  [[nodiscard]] std::string bytes() const;
};

}  // namespace lacuna::test
