#include "io/points/readers.hpp"

namespace lacuna::detail::points {

ArrayShape shape_as_table(const Source& source, const std::vector<std::uint64_t>& extents) {
  std::string shape;
  for (const std::uint64_t extent : extents)
    shape += (shape.empty() ? "" : ", ") + std::to_string(extent);
  // A batch of one, as PyTorch has it.
  if (extents.size() == 3 && extents.front() == 1)
    return shape_as_table(source, {extents[1], extents[2]});
  if (extents.empty() || extents.size() > 3) {
    source.refuse("has an array of the shape [", shape,
                  "], expected [points, values] or [height, width, values]");
  }
  const bool is_transposed = source.options().transpose && extents.size() > 1;
  std::vector<std::uint64_t> points = extents;
  std::uint64_t columns = 1;
  if (extents.size() > 1) {
    const auto values = is_transposed ? points.begin() : points.end() - 1;
    columns = *values;
    points.erase(values);
  }
  // Hardly anyone has a few points of very many values.
  constexpr std::uint64_t few = 16;
  if (!is_transposed && extents.front() >= 3 && extents.front() <= few &&
      columns > (extents.front() == 3 ? 9 : few) &&
      columns != static_cast<std::uint64_t>(source.options().columns)) {
    source.refuse("has an array of the shape [", shape,
                  "]. Pass --transpose if its first axis runs over x, y and z, or --columns=",
                  columns, " if a point has that many values");
  }
  source.check_columns(columns);
  std::uint64_t rows = 1;
  for (const std::uint64_t extent : points) {
    source.check_rows(extent);
    source.check_rows(rows *= extent);
  }
  return {rows, columns, is_transposed};
}

}  // namespace lacuna::detail::points
