#include "support/fields.hpp"

#include "core/instantiate.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

constexpr int spare_rows = 5;

template <class T>
SparseTensor<T> with_random_rows(std::uint32_t seed, const CoordinateSet<>& set, std::size_t rows,
                                 int channels, double centre) {
  std::mt19937 random(seed);
  Values values = draw<double>(random, rows * channels);
  for (double& value : values) value += centre;
  values.resize(std::size_t{1} * set.capacity() * channels, NAN);
  return {set, upload<Matrix<T>>(values, set.capacity(), channels)};
}

int active_rows(const CoordinateSet<>& set) { return download<int>(set.active_rows()).front(); }

}  // namespace

template <class T>
SparseTensor<T> padded_tensor(std::uint32_t seed, int rows, int channels, const SetOptions& options,
                              double centre) {
  std::mt19937 random(seed);
  Index3 low;
  Index3 size;
  for (int a = 0; a < 3; ++a) {
    const bool is_unbounded = options.domain[a].boundary == Boundary::unbounded;
    low[a] = is_unbounded ? -4 : 0;
    size[a] = is_unbounded ? 8 : options.domain[a].extent;
  }
  Cells cells = random_cells(random, rows, options.batch_size, low, size);
  const std::size_t count = cells.size();
  cells.resize(count + spare_rows, {1 << 30, 0, 0, 0});
  SetOptions deferred = options;
  deferred.defer_checks = true;
  const auto active = upload<Kokkos::View<std::int32_t, Kokkos::LayoutRight>>(std::vector{count});
  const CoordinateSet<> set(Instance(), upload_cells(cells), active, deferred);
  return with_random_rows<T>(seed + 1, set, count, channels, centre);
}

template <class T>
SparseTensor<T> padded_like(std::uint32_t seed, const CoordinateSet<>& set, int channels,
                            double centre) {
  return with_random_rows<T>(seed, set, active_rows(set), channels, centre);
}

template <class T>
Field field_of(const SparseTensor<T>& x) {
  const auto flat = download<std::int32_t>(x.coords().coordinates());
  const Values values = download(x.features());
  const std::size_t rows = active_rows(x.coords());
  Field field;
  for (std::size_t row = 0; row < rows; ++row) {
    const double* const first = values.data() + row * x.channels();
    field[{flat[4 * row], flat[4 * row + 1], flat[4 * row + 2], flat[4 * row + 3]}].assign(
        first, first + x.channels());
  }
  REQUIRE(field.size() == rows);
  return field;
}

template <class T>
void check_field(const SparseTensor<T>& got, const Field& expected, double slack) {
  const Field field = field_of(got);
  REQUIRE(field.size() == expected.size());
  const double rounding = std::numeric_limits<T>::epsilon() / 2.0;
  Values values;
  Expected wanted;
  for (const auto& [cell, row] : expected) {
    if (field.count(cell) == 0)
      FAIL("no row at " << cell[0] << " " << cell[1] << " " << cell[2] << " " << cell[3]);
    values.insert(values.end(), field.at(cell).begin(), field.at(cell).end());
    for (const double value : row) {
      wanted.values.push_back(value);
      wanted.tolerances.push_back(rounding * (std::abs(value) + 0x1p-14) +
                                  slack * std::numeric_limits<Accumulator<T>>::epsilon());
    }
  }
  compare(values, wanted, got.channels());
}

Field mapped(Field field, const std::function<double(double)>& function) {
  for (auto& [cell, row] : field) std::transform(row.begin(), row.end(), row.begin(), function);
  return field;
}

#define INSTANTIATE(T, unused)     \
  LACUNA_COMPILE(padded_tensor<T>) \
  LACUNA_COMPILE(padded_like<T>)   \
  LACUNA_COMPILE(field_of<T>)      \
  LACUNA_COMPILE(check_field<T>)
LACUNA_EACH_SCALAR(INSTANTIATE, )

}  // namespace lacuna::test
