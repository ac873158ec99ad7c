#include "operations/frames.hpp"

#include "core/instantiate.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

using Kind = Input::Kind;
constexpr int spare_rows = 5;

Domain coarsened(Domain domain, int stride) {
  for (int a = 0; a < 3; ++a) domain[a].extent = (domain[a].extent + stride - 1) / stride;
  return domain;
}

Cells draw_cells(std::mt19937& random, int rows, const Domain& domain, int stride, int batch_size) {
  Index3 low;
  Index3 size;
  for (int a = 0; a < 3; ++a) {
    const bool is_unbounded = domain[a].boundary == Boundary::unbounded;
    low[a] = is_unbounded ? -4 / stride : 0;
    size[a] = is_unbounded ? 8 / stride : domain[a].extent;
  }
  // A coarse grid has few cells, and some of them should stay inactive.
  const int count = (rows + stride * stride - 1) / (stride * stride);
  Cells cells = random_cells(random, count, std::min(batch_size, 2), low, size);
  for (Cell& cell : cells) cell[0] *= 2;
  return cells;
}

Cells list_cells(int rows) {
  Cells cells;
  for (int row = 0; row < rows; ++row) cells.push_back({0, row, 0, 0});
  return cells;
}

CoordinateSet<> upload_set(const Input& input, const Frame::Part& part, int batch_size,
                           const Communicator& ranks) {
  const Instance exec;
  const auto rows = static_cast<std::int64_t>(part.order.size());
  if (input.kind == Kind::parameter) return row_list(exec, rows);
  if (input.kind == Kind::points) return row_list(exec, rows, ranks);
  Cells cells = part.order;
  cells.resize(cells.size() + spare_rows, {1 << 30, 0, 0, 0});
  const auto active = upload<Kokkos::View<std::int32_t, Kokkos::LayoutRight>>(std::vector{rows});
  return {exec, upload_cells(cells), active, {part.domain, batch_size, input.stride, true, ranks}};
}

}  // namespace

std::string name_of(ScalarType scalar) {
  if (scalar == ScalarType::f64) return "double";
  if (scalar == ScalarType::f32) return "float";
  return scalar == ScalarType::f16 ? "half" : "bfloat16";
}

double epsilon_of(ScalarType scalar) {
  return detail::with_scalar(scalar, [](auto zero) {
    return static_cast<double>(std::numeric_limits<decltype(zero)>::epsilon());
  });
}

Frame draw_frame(const Case& test, int rows, ScalarType scalar, int samples) {
  const auto is_points = [](const Input& input) { return input.kind == Kind::points; };
  Frame frame;
  frame.batch_size = std::any_of(test.inputs.begin(), test.inputs.end(), is_points) ? 1 : samples;
  for (const Input& input : test.inputs) {
    const bool is_parameter = input.kind == Kind::parameter;
    std::mt19937 random(frame.parts.size() + (is_parameter ? 0 : 100 * (rows + 1)));
    Frame::Part part{{}, {}, input.channels, {}};
    if (input.kind == Kind::grid) {
      part.domain = coarsened(test.domain, input.stride);
      part.order = draw_cells(random, rows, part.domain, input.stride, frame.batch_size);
    } else if (is_parameter || is_points(input)) {
      part.order = list_cells(is_parameter ? input.rows : rows);
    } else {
      part.domain = frame.domain(0);
      part.order = frame.order(0);
      if (input.kind == Kind::reordered) std::reverse(part.order.begin(), part.order.end());
    }
    for (const Cell& cell : part.order) {
      Values& row = part.field[cell] = draw<double>(random, input.channels);
      for (double& value : row) {
        value = detail::with_scalar(is_parameter ? ScalarType::f64 : scalar, [&](auto zero) {
          return static_cast<double>(static_cast<decltype(zero)>(input.shape(value)));
        });
      }
    }
    frame.parts.push_back(std::move(part));
  }
  return frame;
}

AnyValues upload_frame(const Case& test, const Frame& frame, ScalarType scalar,
                       const Communicator& ranks) {
  AnyValues leaves;
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const Input& input = test.inputs[i];
    const Frame::Part& part = frame.parts[i];
    const CoordinateSet<> set = input.kind == Kind::same_set
                                    ? leaves.front().set()
                                    : upload_set(input, part, frame.batch_size, ranks);
    Values values;
    for (const Cell& cell : part.order) {
      const Values& row = part.field.at(cell);
      values.insert(values.end(), row.begin(), row.end());
    }
    values.resize(std::size_t{1} * set.capacity() * part.channels, NAN);
    leaves.push_back(detail::with_scalar(scalar, [&](auto zero) -> AnyValue {
      using T = decltype(zero);
      return Variable<T>::leaf(Instance(),
                               {set, upload<Matrix<T>>(values, set.capacity(), part.channels)});
    }));
  }
  return leaves;
}

Inputs as_doubles(const AnyValues& values) {
  Inputs doubles;
  for (const AnyValue& value : values) doubles.push_back(std::get<Value>(value.variable()));
  return doubles;
}

Field field_of(const AnyValue& value) {
  return std::visit([](const auto& x) { return field_of(x.tensor()); }, value.variable());
}

}  // namespace lacuna::test
