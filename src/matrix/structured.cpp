#include <lacuna/matrix/structured.hpp>

#include "core/allocate.hpp"
#include "core/copy_bytes.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "matrix/structured_checks.hpp"
#include "matrix/tile_kernels.hpp"

namespace lacuna {
namespace detail {

struct MaskAccess {
  template <class Device>
  static StructuredMask<Device> trusted(const Exec<Device>& exec, std::int64_t rows,
                                        std::int64_t columns,
                                        const Matrix<const std::uint16_t, Device>& tiles) {
    const std::int64_t down = ceil_divide(rows, 4);
    const std::int64_t across = ceil_divide(columns, 4);
    const auto metadata =
        allocate_matrix<std::uint16_t, Device>(exec, "StructuredMask", down, across);
    const auto transposed =
        allocate_matrix<std::uint16_t, Device>(exec, "StructuredMask", across, down);
    for_each_index(exec, "lacuna::StructuredMask", down * across,
                   EncodeTiles{tiles.data(), down, across, metadata.data(), transposed.data()});
    StructuredMask<Device> mask;
    mask.rows_ = rows;
    mask.columns_ = columns;
    mask.tiles_ = tiles;
    mask.metadata_ = metadata;
    mask.transposed_metadata_ = transposed;
    return mask;
  }

  template <class Device>
  static const auto& metadata(const StructuredMask<Device>& mask, bool of_transpose) {
    return of_transpose ? mask.transposed_metadata_ : mask.metadata_;
  }
};

namespace {

template <class Value, class T, class Device>
PaddedMatrix<Value> padded(const AnyMatrix<T, Device>& dense) {
  return {reinterpret_cast<const Value*>(dense.data), dense.rows, dense.columns, dense.row_stride,
          dense.column_stride};
}

template <class T, class Device>
PackedMatrix<T, Device> new_packed(const Exec<Device>& exec, const char* operation,
                                   std::int64_t rows, std::int64_t columns,
                                   const Matrix<const std::uint16_t, Device>& metadata) {
  return {rows, columns,
          allocate_matrix<T, Device>(exec, operation, rows, 2 * ceil_divide(columns, 4)), metadata};
}

template <class T, class Device>
BitsOf<T>* bits_of(const Matrix<T, Device>& matrix) {
  return reinterpret_cast<BitsOf<T>*>(matrix.data());
}

template <class T, class Device>
void check_fit(const char* operation, const StructuredMask<Device>& mask,
               const AnyMatrix<T, Device>& dense) {
  if (mask.rows() != dense.rows || mask.columns() != dense.columns) {
    fail(operation, "got a ", dense.rows, " x ", dense.columns, " matrix, expected the mask's ",
         mask.rows(), " x ", mask.columns());
  }
}

struct IsFullPattern {
  const std::uint16_t* tiles;
  KOKKOS_INLINE_FUNCTION bool operator()(std::int64_t i) const { return is_full_pattern(tiles[i]); }
};

template <class Bits>
struct IsSparseQuad {
  PaddedMatrix<Bits> dense;
  KOKKOS_INLINE_FUNCTION bool operator()(std::int64_t i) const {
    return count_bits(dense.nonzeros(i / dense.tiles_across(), i % dense.tiles_across())) <= 2;
  }
};

/// In row-major order, or -1.
template <class Space, class Bits>
std::int64_t first_crowded_quad(const Space& exec, const PaddedMatrix<Bits>& dense) {
  const std::int64_t quads = dense.rows * dense.tiles_across();
  const std::int64_t first =
      first_failure(exec, "lacuna::structured::check", quads, IsSparseQuad<Bits>{dense});
  return first < quads ? first : -1;
}

template <class Patterns>
Patterns full_patterns() {
  Patterns patterns{};
  std::size_t count = 0;
  for (unsigned tile = 0; tile <= 0xffff; ++tile) {
    if (is_full_pattern(tile)) patterns[count++] = tile;
  }
  return patterns;
}

}  // namespace

template <class T, class Device>
StructuredMask<Device> Structured<T, Device>::choose(const Exec<Device>& exec, const Dense& dense) {
  static const auto patterns = full_patterns<decltype(ChooseTiles<T>::patterns)>();
  const auto source = padded<T>(dense);
  const auto tiles = allocate_matrix<std::uint16_t, Device>(
      exec, "choose_mask", source.tiles_down(), source.tiles_across());
  for_each_index(exec, "lacuna::choose_mask", tiles.size(),
                 ChooseTiles<T>{source, tiles.data(), patterns});
  return MaskAccess::trusted<Device>(exec, dense.rows, dense.columns, tiles);
}

template <class T, class Device>
StructuredMatrix<T, Device> Structured<T, Device>::apply(const Exec<Device>& exec,
                                                         const StructuredMask<Device>& mask,
                                                         const Dense& dense) {
  constexpr const char* name = "apply_mask";
  check_fit(name, mask, dense);
  StructuredMatrix<T, Device> result{new_packed<T, Device>(exec, name, dense.rows, dense.columns,
                                                           MaskAccess::metadata(mask, false)),
                                     new_packed<T, Device>(exec, name, dense.columns, dense.rows,
                                                           MaskAccess::metadata(mask, true)),
                                     mask};
  const auto launch = [&](auto kernel) {
    kernel = {padded<BitsOf<T>>(dense), mask.tiles().data(), bits_of(result.packed.values),
              bits_of(result.transposed.values)};
    for_each_index(exec, "lacuna::apply_mask", kernel.threads(), kernel);
  };
  if constexpr (sizeof(T) == 2) {
    if (dense.rows % 16 == 0 && dense.columns % 8 == 0 && dense.column_stride == 1 &&
        dense.row_stride % 8 == 0 && is_aligned(dense.data, 16) &&
        is_aligned(mask.tiles().data(), 4)) {
      launch(PackBlocks<BitsOf<T>, 4, 2>{});
      return result;
    }
  }
  launch(PackBlocks<BitsOf<T>, 1, 1>{});
  return result;
}

template <class T, class Device>
Matrix<T, Device> Structured<T, Device>::masked(const Exec<Device>& exec,
                                                const StructuredMask<Device>& mask,
                                                const Dense& dense) {
  check_fit("masked", mask, dense);
  const auto source = padded<BitsOf<T>>(dense);
  const auto result = allocate_matrix<T, Device>(exec, "masked", dense.rows, dense.columns);
  for_each_index(exec, "lacuna::masked", dense.rows * source.tiles_across(),
                 MaskQuads<BitsOf<T>>{source, mask.tiles().data(), bits_of(result)});
  return result;
}

template <class T, class Device>
bool Structured<T, Device>::is_2_4(const Exec<Device>& exec, const Dense& dense,
                                   bool with_transpose) {
  const auto source = padded<BitsOf<T>>(dense);
  return first_crowded_quad(exec, source) < 0 &&
         (!with_transpose || first_crowded_quad(exec, source.transposed()) < 0);
}

template <class T, class Device>
PackedMatrix<T, Device> Structured<T, Device>::pack(const Exec<Device>& exec, const Dense& dense) {
  const auto source = padded<BitsOf<T>>(dense);
  if (const std::int64_t quad = first_crowded_quad(exec, source); quad >= 0) {
    fail("pack", "row ", quad / source.tiles_across(),
         " has more than two non-zeros in the four columns from ", quad % source.tiles_across() * 4,
         ", expected a 2:4 matrix; prune_2_4() makes one");
  }
  const auto metadata = allocate_matrix<std::uint16_t, Device>(exec, "pack", source.tiles_down(),
                                                               source.tiles_across());
  auto result = new_packed<T, Device>(exec, "pack", dense.rows, dense.columns, metadata);
  for_each_index(exec, "lacuna::pack", metadata.size(),
                 PackNonzeros<BitsOf<T>>{source, bits_of(result.values), metadata.data()});
  return result;
}

template <class T, class Device>
Matrix<T, Device> Structured<T, Device>::unpack(const Exec<Device>& exec,
                                                const PackedMatrix<T, Device>& packed) {
  check_packed("unpack", packed);
  const auto result = allocate_matrix<T, Device>(exec, "unpack", packed.rows, packed.columns);
  for_each_index(exec, "lacuna::unpack", packed.values.size() / 2,
                 UnpackQuads<BitsOf<T>>{packed_rows(packed), packed.columns, bits_of(result)});
  return result;
}

}  // namespace detail

template <class Device>
StructuredMask<Device>::StructuredMask(
    const Exec<Device>& exec, std::int64_t rows, std::int64_t columns,
    const detail::RowMajor<Matrix<const std::uint16_t, Device>>& tiles) {
  using namespace detail;
  constexpr const char* name = "StructuredMask";
  const std::int64_t across = ceil_divide(columns, 4);
  if (rows < 0 || columns < 0 || !has_shape(tiles, ceil_divide(rows, 4), across)) {
    fail(name, "got ", tiles.extent(0), " x ", tiles.extent(1), " tiles for a ", rows, " x ",
         columns, " matrix, expected contiguous ", ceil_divide(rows, 4), " x ", across);
  }
  const auto count = static_cast<std::int64_t>(tiles.size());
  if (const auto tile =
          first_failure(exec, "lacuna::structured::check", count, IsFullPattern{tiles.data()});
      tile < count) {
    fail(name, "tile (", tile / across, ", ", tile % across,
         ") does not keep two values of each row and column");
  }
  const auto own = allocate_matrix<std::uint16_t, Device>(exec, name, ceil_divide(rows, 4), across);
  const ByteCopy region{tiles.data(), own.data(), 2 * count};
  copy_bytes<Device>(exec, &region, 1);
  *this = MaskAccess::trusted<Device>(exec, rows, columns, own);
}

#define INSTANTIATE(T, Device) template struct detail::Structured<T, Device>;
#define INSTANTIATE_FOR(Device)          \
  template class StructuredMask<Device>; \
  INSTANTIATE(std::int8_t, Device) LACUNA_EACH_SCALAR(INSTANTIATE, Device)
LACUNA_EACH_DEVICE(INSTANTIATE_FOR)

}  // namespace lacuna
