// The symbolic phase of a sparse product. A row of the result is the union of some rows of B, which
// is taken 64 columns at a time in a mask, and so needs no workspace and no sort.

#include "matrix/product_plan.hpp"

#include "core/instantiate.hpp"
#include "matrix/build_pattern.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "batched::ProductPlan";

/// Empty if a row does not fit in one mask.
template <class Device>
Buffer<std::uint64_t> row_masks(const Exec<Device>& exec, const BatchLayout& b) {
  if (b.columns > mask_width) return {};
  auto buffer = allocate_buffer<std::uint64_t, Device>(exec, name, b.patterns() * b.rows);
  std::uint64_t* const masks = buffer.data;
  for_each_index(
      exec, "lacuna::batched::ProductPlan::masks", buffer.size, KOKKOS_LAMBDA(std::int64_t row) {
        std::uint64_t mask = 0;
        for (std::int32_t entry = b.offsets[row]; entry < b.offsets[row + 1]; ++entry) {
          mask |= std::uint64_t{1} << b.entry_columns[entry];
        }
        masks[row] = mask;
      });
  return buffer;
}

template <class Device>
Pattern<Device> narrow_product(const Exec<Device>& exec, const batched::Shape& shape,
                               const BatchLayout& a, const BatchLayout& b,
                               const std::uint64_t* b_masks) {
  return build_pattern<Device>(
      exec, name, shape, KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int32_t* const own = a.offsets_of(matrix) + row;
        const std::uint64_t* const masks = b_masks + (b.is_shared ? 0 : matrix * b.rows);
        std::uint64_t mask = 0;
        for (std::int32_t entry = own[0]; entry < own[1]; ++entry) {
          mask |= masks[a.entry_columns[entry]];
        }
        writer.add_mask(0, mask);
      });
}

/// Each mask starts at the first column that the last one left out.
template <class Device>
Pattern<Device> wide_product(const Exec<Device>& exec, const batched::Shape& shape,
                             const BatchLayout& a, const BatchLayout& b) {
  return build_pattern<Device>(
      exec, name, shape, KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int32_t* const own = a.offsets_of(matrix) + row;
        for (std::int32_t first = 0, next = 0; first < b.columns; first = next) {
          std::uint64_t mask = 0;
          next = b.columns;
          for (std::int32_t entry = own[0]; entry < own[1]; ++entry) {
            const std::int32_t* const other = b.offsets_of(matrix) + a.entry_columns[entry];
            std::int32_t k = first_at_least(b.entry_columns, other[0], other[1], first);
            for (; k < other[1] && b.entry_columns[k] - first < mask_width; ++k) {
              mask |= std::uint64_t{1} << (b.entry_columns[k] - first);
            }
            if (k < other[1]) next = smaller(next, b.entry_columns[k]);
          }
          writer.add_mask(first, mask);
        }
      });
}

template <class Device>
Pattern<Device> whole_product(const Exec<Device>& exec, const batched::Shape& shape,
                              const BatchLayout& a, const BatchLayout& b) {
  if (b.columns > mask_width) return wide_product<Device>(exec, shape, a, b);
  if constexpr (runs_on_host<Exec<Device>>) {
    if (a.is_small()) return small_product(exec, shape, a, b);
  }
  return narrow_product<Device>(exec, shape, a, b, row_masks<Device>(exec, b).data);
}

template <class Device>
std::shared_ptr<const ProductState<Device>> plan_product(const Exec<Device>& exec,
                                                         const Pattern<Device>& a,
                                                         const Pattern<Device>& b,
                                                         const Pattern<Device>* target) {
  const Region region("lacuna::batched::ProductPlan");
  const batched::Shape shape = product_shape(name, a.shape(), b.shape());
  if (target != nullptr) check_same_size(name, "the target", target->shape(), shape);

  ProductState<Device> state{
      a, b,
      target != nullptr ? *target : whole_product<Device>(exec, shape, layout_of(a), layout_of(b))};
  if constexpr (runs_on_host<Exec<Device>>) {
    state.lists =
        list_terms(exec, layout_of(a), layout_of(b), layout_of(state.c), target == nullptr);
  }
  if (!state.lists) state.b_masks = row_masks<Device>(exec, layout_of(b));
  wait_for(exec);
  return std::make_shared<ProductState<Device>>(std::move(state));
}

}  // namespace

template <class Device>
batched::ProductPlan<Device> gradient_plan(const Exec<Device>& exec,
                                           const batched::ProductPlan<Device>& plan,
                                           Factor factor) {
  const ProductState<Device>& state = BatchAccess::state(plan);
  const std::lock_guard<std::mutex> lock(state.gradients->mutex);
  auto& kept = state.gradients->plans[static_cast<int>(factor)];
  if (kept) return *kept;
  if (factor == Factor::a) return kept.emplace(exec, state.c, state.b.transposed(exec), state.a);
  return kept.emplace(exec, state.a.transposed(exec), state.c, state.b);
}

}  // namespace detail

namespace batched {

template <class Device>
ProductPlan<Device>::ProductPlan(const Exec<Device>& exec, const Pattern<Device>& a,
                                 const Pattern<Device>& b)
    : state_(detail::plan_product<Device>(exec, a, b, nullptr)) {}

template <class Device>
ProductPlan<Device>::ProductPlan(const Exec<Device>& exec, const Pattern<Device>& a,
                                 const Pattern<Device>& b, const Pattern<Device>& target)
    : state_(detail::plan_product<Device>(exec, a, b, &target)) {}

template <class Device>
const Pattern<Device>& ProductPlan<Device>::pattern() const {
  return state_->c;
}

}  // namespace batched

#define INSTANTIATE(Device)                    \
  template class batched::ProductPlan<Device>; \
  LACUNA_COMPILE(detail::gradient_plan<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
