// Operations that take each scalar of the result from one place in each operand: transposes, sums
// and changes of pattern.

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/write_watch.hpp"
#include "matrix/build_pattern.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Device>
Pattern<Device> union_pattern(const Exec<Device>& exec, const char* operation,
                              const batched::Shape& shape, const BatchLayout& a,
                              const BatchLayout& b) {
  return build_pattern<Device>(
      exec, operation, shape,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int32_t* const a_row = a.offsets_of(matrix) + row;
        const std::int32_t* const b_row = b.offsets_of(matrix) + row;
        for (std::int32_t i = a_row[0], j = b_row[0]; i < a_row[1] || j < b_row[1];) {
          const std::int32_t in_a = i < a_row[1] ? a.entry_columns[i] : a.columns;
          const std::int32_t in_b = j < b_row[1] ? b.entry_columns[j] : b.columns;
          writer.add(smaller(in_a, in_b));
          i += in_a <= in_b ? 1 : 0;
          j += in_b <= in_a ? 1 : 0;
        }
      });
}

template <class T>
struct Summand {
  BatchData<T> batch;  ///< without offsets if there is none
  T factor = 0;

  /// Its part of a scalar of `result`.
  [[nodiscard]] LACUNA_INLINE T part(const BatchLayout& result, const StoredScalar& at) const {
    if (batch.offsets == result.offsets) return factor * batch.values[at.index];
    if (batch.offsets == nullptr) return 0;
    const std::int32_t entry =
        find_entry(batch.offsets_of(at.matrix) + at.row, batch.entry_columns, at.column);
    if (entry < 0) return 0;
    return factor * batch.block(at.matrix, entry)[at.i * batch.block_width + at.j];
  }
};

template <class T, class Space>
void write_sum(const Space& exec, const Summand<T>& a, const Summand<T>& b, const BatchData<T>& c) {
  for_each_scalar(
      exec, "lacuna::batched::add", c, KOKKOS_LAMBDA(const StoredScalar& at) {
        c.values[at.index] = a.part(c, at) + b.part(c, at);
      });
}

}  // namespace
}  // namespace detail

namespace batched {

template <class T, class Device>
Matrices<T, Device> transpose(const Exec<Device>& exec, const Matrices<T, Device>& a) {
  using namespace detail;
  const Transposition<Device>& transposition = transposition_of(exec, a.pattern());
  auto result = new_matrices<T>(exec, transposition.pattern);
  const std::int32_t* const sources = transposition.sources.data;
  const BatchData<T> from = data_of(a);
  T* const to = result.values().data();
  for_each_scalar(
      exec, "lacuna::batched::transpose", layout_of(result.pattern()),
      KOKKOS_LAMBDA(const StoredScalar& at) {
        to[at.index] = from.block(at.matrix, sources[at.entry])[at.j * from.block_width + at.i];
      });
  return result;
}

template <class T, class Device>
void add_into(const Exec<Device>& exec, const Matrices<T, Device>& a, const Matrices<T, Device>& b,
              const Matrices<T, Device>& c, detail::NonDeduced<T> alpha,
              detail::NonDeduced<T> beta) {
  using namespace detail;
  constexpr const char* name = "batched::add";
  check_same_size(name, "C", c.shape(), sum_shape(name, a.shape(), b.shape()));
  for (const auto* const operand : {&a, &b}) {
    const bool is_c = same_pattern(operand->pattern(), c.pattern()) &&
                      operand->values().data() == c.values().data();
    if (!is_c && overlap(operand->values(), c.values())) {
      fail(name, "C overlaps ", operand == &a ? "A" : "B",
           ", expected the same batch or separate memory");
    }
  }
  note_write(c.values());
  write_sum<T>(exec, {data_of(a), alpha}, {data_of(b), beta}, data_of(c));
}

template <class T, class Device>
Matrices<T, Device> add(const Exec<Device>& exec, const Matrices<T, Device>& a,
                        const Matrices<T, Device>& b, detail::NonDeduced<T> alpha,
                        detail::NonDeduced<T> beta) {
  using namespace detail;
  constexpr const char* name = "batched::add";
  const Shape shape = sum_shape(name, a.shape(), b.shape());
  auto c =
      new_matrices<T>(exec, same_pattern(a.pattern(), b.pattern())
                                ? a.pattern()
                                : union_pattern<Device>(exec, name, shape, layout_of(a.pattern()),
                                                        layout_of(b.pattern())));
  batched::add_into(exec, a, b, c, alpha, beta);
  return c;
}

template <class T, class Device>
Matrices<T, Device> with_pattern(const Exec<Device>& exec, const Matrices<T, Device>& a,
                                 const Pattern<Device>& pattern, detail::NonDeduced<T> alpha) {
  using namespace detail;
  check_same_size("batched::with_pattern", "the pattern", pattern.shape(), a.shape());
  auto c = new_matrices<T>(exec, pattern);
  write_sum<T>(exec, {data_of(a), alpha}, {}, data_of(c));
  return c;
}

#define INSTANTIATE(T, Device)         \
  LACUNA_COMPILE(transpose<T, Device>) \
  LACUNA_COMPILE(add_into<T, Device>)  \
  LACUNA_COMPILE(add<T, Device>)       \
  LACUNA_COMPILE(with_pattern<T, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace batched
}  // namespace lacuna
