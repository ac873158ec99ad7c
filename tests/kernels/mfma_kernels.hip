// .ci/mfma compiles this for the cards with matrix cores, for which Debian's Kokkos cannot be
// built.

#include "kernels/mfma/bodies.hpp"

namespace lacuna::detail::mfma {

template <class Body>
__attribute__((global, amdgpu_flat_work_group_size(64, 256))) void run(const Body body) {
  body(__builtin_amdgcn_workitem_id_x());
}

template __attribute__((global)) void run(Forward<half>);
template __attribute__((global)) void run(Forward<bfloat16>);
template __attribute__((global)) void run(Gradient<half>);
template __attribute__((global)) void run(Gradient<bfloat16>);

}  // namespace lacuna::detail::mfma
