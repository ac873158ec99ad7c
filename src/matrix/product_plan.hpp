#pragma once

#include "matrix/pattern_state.hpp"

#include <cstdint>
#include <mutex>
#include <optional>

namespace lacuna::detail {

/// `c += a * b` for three entries, each counted from the first of its matrix.
struct Term {
  std::uint16_t a;
  std::uint16_t b;
  std::uint16_t c;
};

/// All multiplications of a product of small patterns, by row and then by ascending inner index.
struct TermLists {
  Buffer<Term> terms;
  Buffer<std::int64_t> starts;  ///< of each matrix's list
  Buffer<std::int32_t> lengths;
  bool is_shared = false;  ///< one list serves all matrices
};

enum class Factor { a, b };

template <class Device>
struct ProductState {
  Pattern<Device> a;
  Pattern<Device> b;
  Pattern<Device> c;
  /// The columns of each row of B, if one mask holds them and there are no lists.
  Buffer<std::uint64_t> b_masks = {};
  std::optional<TermLists> lists = {};

  struct Gradients {
    std::mutex mutex;
    std::optional<batched::ProductPlan<Device>> plans[2];
  };
  std::unique_ptr<Gradients> gradients = std::make_unique<Gradients>();
};

/// The plan of C B^T on A's pattern, or of A^T C on B's. It is made on first use.
template <class Device>
batched::ProductPlan<Device> gradient_plan(const Exec<Device>& exec,
                                           const batched::ProductPlan<Device>& plan, Factor factor);

/// The pattern of A B, where both are small and a row of B fits in one mask.
Pattern<HostDevice> small_product(const Exec<HostDevice>& exec, const batched::Shape& shape,
                                  const BatchLayout& a, const BatchLayout& b);

/// Gives nothing if the patterns are not small, or if the lists would far outgrow them.
/// `stores_all` says that C is known to hold the whole product.
std::optional<TermLists> list_terms(const Exec<HostDevice>& exec, const BatchLayout& a,
                                    const BatchLayout& b, const BatchLayout& c, bool stores_all);

template <class T>
void multiply_terms(const Exec<HostDevice>& exec, const TermLists& lists, const BatchData<T>& a,
                    const BatchData<T>& b, const BatchData<T>& c);

}  // namespace lacuna::detail
