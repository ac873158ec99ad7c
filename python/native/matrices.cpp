#include "matrices.hpp"

#include <lacuna/matrix/batch_algebra.hpp>
#include <lacuna/matrix/batch_build.hpp>
#include <lacuna/matrix/structured.hpp>

#include "on_device.hpp"

namespace lacuna::python {
namespace {

constexpr const char* name = "batched";

/// Converts between the caller's arguments and the library's, for one device and scalar type.
template <class T, class Device>
struct Typed {
  using Scalar = T;
  const Exec<Device>& exec;
  Place place;

  [[nodiscard]] const batched::Pattern<Device>& in(const Pattern& pattern) const {
    return held_in<batched::Pattern<Device>>(name, pattern, place);
  }
  [[nodiscard]] Matrix<T, Device> in(const Array& values) const {
    return matrix_of<T, Device>(name, "values", values, place);
  }
  [[nodiscard]] batched::Matrices<T, Device> in(const Matrices& a) const {
    return {in(a.first), in(a.second)};
  }
  [[nodiscard]] Matrices out(const batched::Matrices<T, Device>& a) const {
    const batched::Shape& shape = a.shape();
    return {{{std::make_shared<batched::Pattern<Device>>(a.pattern()), place},
             {shape.matrices, shape.rows, shape.columns},
             {shape.block.rows, shape.block.columns}},
            a.values().use_count() > 0 ? take_view(a.values(), place)
                                       : copy_view(exec, a.values(), place)};
  }
};

template <class Body>
auto with_types_of(const Array& values, const Body& body) {
  if (values.element != Element::float64 && values.element != Element::float32) {
    fail(name, "got values of ", describe(values.element), ", expected float64 or float32");
  }
  return on_device(values.place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    return values.element == Element::float64 ? body(Typed<double, Device>{exec, values.place})
                                              : body(Typed<float, Device>{exec, values.place});
  });
}

batched::Shape shape_of(const BatchShape& given) {
  const auto [matrices, rows, columns] = given.shape;
  if (std::max(rows, columns) > std::numeric_limits<std::int32_t>::max() ||
      std::min(rows, columns) < 0) {
    fail(name, "got matrices of ", rows, " by ", columns, ", expected sizes within int32");
  }
  return {matrices,
          static_cast<std::int32_t>(rows),
          static_cast<std::int32_t>(columns),
          {given.block[0], given.block[1]},
          given.is_shared ? batched::Patterns::shared : batched::Patterns::separate};
}

}  // namespace

Matrices matrices_from_dense(const BatchShape& shape, const Array& dense) {
  return with_types_of(dense, [&](const auto& own) {
    using T = typename std::decay_t<decltype(own)>::Scalar;
    check_array(name, "values", dense, dense.element, dense.place, 3);
    const Kokkos::View<const T***, Kokkos::LayoutRight, LACUNA_DEVICE_OF(own.exec)> view(
        static_cast<const T*>(dense.data), dense.shape[0], dense.shape[1], dense.shape[2]);
    return own.out(batched::from_dense(own.exec, shape_of(shape), view));
  });
}

Matrices matrices_from_triplets(const BatchShape& shape, const Array& indices,
                                const Array& values) {
  return with_types_of(values, [&](const auto& own) {
    using T = typename std::decay_t<decltype(own)>::Scalar;
    using Device = LACUNA_DEVICE_OF(own.exec);
    return own.out(batched::from_triplets(
        own.exec, shape_of(shape),
        matrix_of<const std::int32_t, Device>(name, "indices", indices, own.place),
        vector_of<const T, Device>(name, "values", values, own.place)));
  });
}

Array matrices_to_dense(const Matrices& a) {
  return with_types_of(a.second, [&](const auto& own) {
    return take_view(batched::to_dense(own.exec, own.in(a)), own.place);
  });
}

Matrices transpose_matrices(const Matrices& a) {
  return with_types_of(
      a.second, [&](const auto& own) { return own.out(batched::transpose(own.exec, own.in(a))); });
}

Matrices add_matrices(const Matrices& a, const Matrices& b) {
  return with_types_of(a.second, [&](const auto& own) {
    return own.out(batched::add(own.exec, own.in(a), own.in(b)));
  });
}

Matrices with_pattern(const Matrices& a, const Pattern& pattern) {
  return with_types_of(a.second, [&](const auto& own) {
    return own.out(batched::with_pattern(own.exec, own.in(a), own.in(pattern)));
  });
}

Matrices multiply_matrices(const Matrices& a, const Matrices& b,
                           const std::optional<Pattern>& target) {
  return with_types_of(a.second, [&](const auto& own) {
    using Plan = batched::ProductPlan<LACUNA_DEVICE_OF(own.exec)>;
    const Plan plan = target ? Plan(own.exec, own.in(a.first), own.in(b.first), own.in(*target))
                             : Plan(own.exec, own.in(a.first), own.in(b.first));
    return own.out(batched::multiply(own.exec, plan, own.in(a), own.in(b)));
  });
}

Array multiply_dense(const Matrices& a, const Array& x) {
  return with_types_of(a.second, [&](const auto& own) {
    return take_view(batched::multiply(own.exec, own.in(a), own.in(x)), own.place);
  });
}

Matrices outer_product(const Array& left, const Array& right, const Pattern& pattern) {
  return with_types_of(left, [&](const auto& own) {
    return own.out(batched::outer_product(own.exec, own.in(left), own.in(right), own.in(pattern)));
  });
}

Array choose_mask_tiles(const Array& matrix) {
  return with_types_of(matrix, [&](const auto& own) {
    return take_view(choose_mask(own.exec, own.in(matrix)).tiles(), own.place);
  });
}

}  // namespace lacuna::python
