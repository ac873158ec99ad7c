#include "cli/deployment.hpp"

#include <lacuna/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace lacuna::cli {
namespace {

struct Tally {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double sum = 0;
  std::size_t finite = 0;

  void add(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
    ++finite;
  }
};

/// Features and indices get a line for each column.
void print_tensor(const detail::TensorFile& tensor) {
  constexpr std::int64_t most_columns = 16;
  std::printf("tensor of %s\n", describe(tensor).c_str());
  const bool has_columns = tensor.shape.size() == 2 && tensor.shape[1] <= most_columns;
  std::vector<Tally> tallies(has_columns ? tensor.shape[1] : 1);
  std::size_t count = 0;
  detail::visit_values(tensor, [&](const auto* values) {
    count = tensor.bytes.size() / sizeof *values;
    for (std::size_t i = 0; i < count; ++i)
      tallies[i % tallies.size()].add(static_cast<double>(values[i]));
  });
  for (std::size_t i = 0; i < tallies.size(); ++i) {
    const Tally& tally = tallies[i];
    count -= tally.finite;
    if (tally.finite == 0) continue;
    if (has_columns) std::printf("column %zu: ", i);
    std::printf("min %.10g, max %.10g, mean %.6g\n", tally.low, tally.high,
                tally.sum / static_cast<double>(tally.finite));
  }
  if (count > 0) std::printf("%zu values are not finite\n", count);
}

}  // namespace

void print_info(const std::string& path) {
  if (detail::is_tensor_file(path)) return print_tensor(detail::read_tensor_file(path));
  try {
    std::fputs(load_onnx(path).summary().c_str(), stdout);
  } catch (const FileError& error) {
    throw FileError(error.what() +
                    std::string("; nor does it start as a tensor file, with 01 11 ff 33"));
  }
}

}  // namespace lacuna::cli
