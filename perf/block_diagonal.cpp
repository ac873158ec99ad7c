#include "block_diagonal.hpp"

#include <KokkosKernels_Handle.hpp>
#include <KokkosSparse_spgemm_numeric.hpp>
#include <KokkosSparse_spgemm_symbolic.hpp>
#include <KokkosSparse_spmv.hpp>

#include <memory>

namespace lacuna::perf {
namespace {

#if defined(KOKKOSKERNELS_VERSION) && KOKKOSKERNELS_VERSION >= 40700
namespace spgemm = KokkosSparse;
#else
namespace spgemm = KokkosSparse::Experimental;
#endif

using Memory = DefaultDevice::memory_space;
using KernelsHandle =
    KokkosKernels::Experimental::KokkosKernelsHandle<int, int, double, Exec<DefaultDevice>, Memory,
                                                     Memory>;

template <class View>
View with_size(const View& view, std::size_t size) {
  if (view.size() == size) return view;
  return View(Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("product")), size);
}

}  // namespace

template <class T>
void kokkos_kernels_spmv(const batched::CrsMatrix<T>& a, const Vector<T>& x, const Vector<T>& y) {
  KokkosSparse::spmv("N", T(1), a, x, T(0), y);
}
template void kokkos_kernels_spmv(const Crs&, const Vector<double>&, const Vector<double>&);
template void kokkos_kernels_spmv(const batched::CrsMatrix<float>&, const Vector<float>&,
                                  const Vector<float>&);

std::vector<std::string> spgemm_algorithms() {
  std::vector<std::string> names = {"SPGEMM_KK", "SPGEMM_KK_MEMORY"};
  // On a GPU the first gave no result in 15 s, and the second needs a dense row for each thread.
  if (std::is_same_v<DefaultDevice, HostDevice>) {
    names.insert(names.end(), {"SPGEMM_KK_LP", "SPGEMM_KK_DENSE"});
  }
  return names;
}

PlannedProduct kokkos_kernels_spgemm(const Crs& a, const Crs& b, const std::string& algorithm,
                                     const Crs& reused) {
  const auto handle = std::make_shared<KernelsHandle>();
  std::string name = algorithm;  // KokkosKernels wants one that it could change
  handle->create_spgemm_handle(KokkosSparse::StringToSPGEMMAlgorithm(name));
  const auto offsets = with_size(Crs::row_map_type::non_const_type(), a.numRows() + 1);
  spgemm::spgemm_symbolic(handle.get(), a.numRows(), b.numRows(), b.numCols(), a.graph.row_map,
                          a.graph.entries, false, b.graph.row_map, b.graph.entries, false, offsets);
  const auto stored = handle->get_spgemm_handle()->get_c_nnz();
  Crs c("product", a.numRows(), b.numCols(), stored, with_size(reused.values, stored), offsets,
        with_size(reused.graph.entries, stored));
  return {c, [handle, a, b, c]() mutable {
            spgemm::spgemm_numeric(handle.get(), a.numRows(), b.numRows(), b.numCols(),
                                   a.graph.row_map, a.graph.entries, a.values, false,
                                   b.graph.row_map, b.graph.entries, b.values, false,
                                   c.graph.row_map, c.graph.entries, c.values);
          }};
}

}  // namespace lacuna::perf
