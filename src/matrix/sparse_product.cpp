// The numeric phase of a sparse product, wherever the plan has no term lists. A thread owns a
// scalar of the result. It goes along A's row, and asks each row of B for its column: by counting
// the bits below it in that row's mask, or in a wide matrix by a search.

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/write_watch.hpp"
#include "matrix/product_plan.hpp"
#include "matrix/shapes.hpp"
#include "matrix/traversal.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "batched::multiply";
/// The entries of A whose masks a thread asks for at once.
constexpr int in_flight = 8;

/// For blocks of one scalar, and an A that is small.
template <class T, class Space>
void multiply_by_masks(const Space& exec, const BatchData<T>& a, const BatchData<T>& b,
                       const std::uint64_t* b_masks, const BatchData<T>& c) {
  for_each_scalar(
      exec, "lacuna::batched::multiply::masks", c, KOKKOS_LAMBDA(const StoredScalar& at) {
        const std::int32_t* const own = a.offsets_of(at.matrix) + at.row;
        const std::int32_t b_top = b.is_shared ? 0 : at.matrix * b.rows;
        const T* const left = a.block(at.matrix, 0);
        const T* const right = b.block(at.matrix, 0);
        const std::uint64_t bit = std::uint64_t{1} << at.column;
        T sum = 0;
        // The costly part runs once for each hit, not once for each entry where any lane hits.
        for (std::int32_t first = own[0], rest = own[1] - first; rest > 0; rest -= in_flight) {
          const std::uint8_t* const inner = a.small_columns + first;
          std::uint32_t hits = 0;
          LACUNA_UNROLL
          for (int i = 0; i < in_flight; ++i) {
            if (i < rest && (b_masks[b_top + inner[i]] & bit) != 0) hits |= 1U << i;
          }
          for (; hits != 0; hits &= hits - 1) {
            const int i = lowest_bit(hits);
            const std::int32_t row = b_top + inner[i];
            sum += left[first + i] * right[b.offsets[row] + count_bits(b_masks[row] & (bit - 1))];
          }
          first += smaller(rest, in_flight);
        }
        c.values[at.index] = sum;
      });
}

template <class T, class Space>
void multiply_by_search(const Space& exec, const BatchData<T>& a, const BatchData<T>& b,
                        const BatchData<T>& c) {
  for_each_scalar(
      exec, "lacuna::batched::multiply::search", c, KOKKOS_LAMBDA(const StoredScalar& at) {
        const std::int32_t* const own = a.offsets_of(at.matrix) + at.row;
        T sum = 0;
        for (std::int32_t entry = own[0], end = own[1]; entry < end; ++entry) {
          const std::int32_t other = find_entry(b.offsets_of(at.matrix) + a.entry_columns[entry],
                                                b.entry_columns, at.column);
          if (other < 0) continue;
          const T* const left = a.block(at.matrix, entry) + at.i * a.block_width;
          const T* const right = b.block(at.matrix, other) + at.j;
          for (std::int32_t k = 0; k < a.block_width; ++k)
            sum += left[k] * right[k * b.block_width];
        }
        c.values[at.index] = sum;
      });
}

template <class Device>
void check_planned(const char* operand, const Pattern<Device>& got,
                   const Pattern<Device>& planned) {
  if (same_pattern(got, planned)) return;
  check_same_size(name, operand, got.shape(), planned.shape());
  fail(name, operand, " lies on another pattern, expected the one that the plan has for it");
}

}  // namespace
}  // namespace detail

namespace batched {

template <class T, class Device>
void multiply_into(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                   const Matrices<T, Device>& a, const Matrices<T, Device>& b,
                   const Matrices<T, Device>& c) {
  using namespace detail;
  const ProductState<Device>& state = BatchAccess::state(plan);
  check_planned("A", a.pattern(), state.a);
  check_planned("B", b.pattern(), state.b);
  check_planned("C", c.pattern(), state.c);
  if (overlap(c.values(), a.values()) || overlap(c.values(), b.values())) {
    fail(name, "C overlaps A or B, expected separate memory");
  }
  note_write(c.values());
  const BatchData<T> left = data_of(a);
  const BatchData<T> right = data_of(b);
  if constexpr (runs_on_host<Exec<Device>>) {
    if (state.lists) return multiply_terms(exec, *state.lists, left, right, data_of(c));
  }
  if (state.b_masks.size > 0 && left.is_small() && left.block_size() == 1 &&
      right.block_size() == 1) {
    multiply_by_masks(exec, left, right, state.b_masks.data, data_of(c));
  } else {
    multiply_by_search(exec, left, right, data_of(c));
  }
}

template <class T, class Device>
Matrices<T, Device> multiply(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                             const Matrices<T, Device>& a, const Matrices<T, Device>& b) {
  auto c = detail::new_matrices<T>(exec, plan.pattern());
  batched::multiply_into(exec, plan, a, b, c);
  return c;
}

#define OPERANDS(T, Device)                                                    \
  const Exec<Device>&, const ProductPlan<Device>&, const Matrices<T, Device>&, \
      const Matrices<T, Device>&
#define INSTANTIATE(T, Device)                                                  \
  template void multiply_into(OPERANDS(T, Device), const Matrices<T, Device>&); \
  template Matrices<T, Device> multiply(OPERANDS(T, Device));
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace batched
}  // namespace lacuna
