// The sparse product on a CPU. Rows of a few entries make loops whose ends cannot be predicted, so
// the plan writes down every multiplication of a matrix, and the numeric phase is one flat loop.

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "matrix/product_plan.hpp"
#include "matrix/small_pattern.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace lacuna::detail {
namespace {

constexpr const char* name = "batched::ProductPlan";

/// Lists may hold this many terms for each stored value of the three batches.
constexpr std::int64_t most_terms_per_value = 8;
/// Matrices that share one TermWriter, and the cost of making it.
constexpr std::int32_t group = 64;

std::int64_t count_terms(const SmallPattern& a, const SmallPattern& b) {
  std::int64_t terms = 0;
  for (std::int32_t i = 0; i < a.size; ++i) {
    terms += b.offsets[a.columns[i] + 1] - b.offsets[a.columns[i]];
  }
  return terms;
}

/// Writes the lists of several matrices, one after another.
class TermWriter {
 public:
  explicit TermWriter(const BatchLayout& c) : width_(c.columns), slots_(c.rows * c.columns) {}

  /// Returns how many of the `count` terms C stores, and so were written.
  template <bool stores_all>
  std::int32_t write(const SmallPattern a, const SmallPattern b, const SmallPattern c,
                     std::int64_t count, Term* terms) {
    if (c.size == 0) return 0;
    const std::int32_t width = width_;
    std::uint16_t* const slots = slots_.data();
    for (std::int32_t i = 0; i < c.size; ++i) slots[c.rows[i] * width + c.columns[i]] = i;

    const std::uint32_t* const pairs = list_pairs(a, b, count);
    std::int32_t length = 0;
    for (std::int64_t k = 0; k < count; ++k) {
      const auto i = static_cast<std::uint16_t>(pairs[k] >> 16);
      const auto j = static_cast<std::uint16_t>(pairs[k]);
      const std::uint16_t slot = slots[a.rows[i] * width + b.columns[j]];
      terms[length] = {i, j, slot};
      // Where C stores nothing, the slot is one that an earlier matrix left.
      if (stores_all ||
          (slot < c.size && c.rows[slot] == a.rows[i] && c.columns[slot] == b.columns[j]))
        ++length;
    }
    return length;
  }

 private:
  /// Each entry of A with each of its row of B, as the halves of a word. Nearly every row takes one
  /// step, and the next row overwrites what was too much.
  const std::uint32_t* list_pairs(const SmallPattern a, const SmallPattern b, std::int64_t count) {
    constexpr std::int32_t step = 8;
    pairs_.resize(larger<std::size_t>(pairs_.size(), count + step));
    std::uint32_t* next = pairs_.data();
    for (std::int32_t i = 0; i < a.size; ++i) {
      const std::int32_t* const row = b.offsets + a.columns[i];
      const std::int32_t length = row[1] - row[0];
      const std::uint32_t first = (static_cast<std::uint32_t>(i) << 16) + (row[0] - b.first);
      std::int32_t done = 0;
      do {
        for (std::int32_t k = 0; k < step; ++k) next[done + k] = first + done + k;
        done += step;
      } while (done < length);
      next += length;
    }
    return pairs_.data();
  }

  std::int32_t width_;
  std::vector<std::uint16_t> slots_;  ///< the entry of C at each row and column
  std::vector<std::uint32_t> pairs_;
};

template <class T>
void add_block_product(const T* a, const T* b, T* c, std::int32_t height, std::int32_t depth,
                       std::int32_t width) {
  for (std::int32_t i = 0; i < height; ++i) {
    for (std::int32_t j = 0; j < width; ++j) {
      T sum = c[i * width + j];
      for (std::int32_t k = 0; k < depth; ++k) sum += a[i * depth + k] * b[k * width + j];
      c[i * width + j] = sum;
    }
  }
}

}  // namespace

std::optional<TermLists> list_terms(const Exec<HostDevice>& exec, const BatchLayout& a,
                                    const BatchLayout& b, const BatchLayout& c, bool stores_all) {
  if (!a.is_small() || !b.is_small()) return std::nullopt;
  TermLists lists;
  lists.is_shared = a.is_shared && b.is_shared && c.is_shared;
  const std::int32_t count = lists.is_shared ? 1 : c.matrices;
  lists.starts = allocate_buffer<std::int64_t, HostDevice>(exec, name, count + 1);
  std::int64_t* const starts = lists.starts.data;
  for_each_index(exec, "lacuna::batched::ProductPlan::count", count, [&](std::int64_t matrix) {
    starts[matrix] = count_terms({a, matrix}, {b, matrix});
  });
  wait_for(exec);
  std::int64_t total = 0;
  for (std::int32_t i = 0; i < count; ++i) total += std::exchange(starts[i], total);
  starts[count] = total;
  const auto values = [](const BatchLayout& x) { return x.stored_blocks() * x.block_size(); };
  if (total > most_terms_per_value * (values(a) + values(b) + values(c))) return std::nullopt;

  lists.terms = allocate_buffer<Term, HostDevice>(exec, name, total);
  lists.lengths = allocate_buffer<std::int32_t, HostDevice>(exec, name, count);
  const auto write_group = [&](std::int64_t index) {
    TermWriter writer(c);
    const auto write = stores_all ? &TermWriter::write<true> : &TermWriter::write<false>;
    const auto end = static_cast<std::int32_t>(smaller<std::int64_t>(count, (index + 1) * group));
    for (auto i = static_cast<std::int32_t>(index * group); i < end; ++i) {
      lists.lengths.data[i] = (writer.*write)({a, i}, {b, i}, {c, i}, starts[i + 1] - starts[i],
                                              lists.terms.data + starts[i]);
    }
  };
  for_each_index(exec, "lacuna::batched::ProductPlan::terms", ceil_divide(count, group),
                 write_group);
  wait_for(exec);
  return lists;
}

template <class T>
void multiply_terms(const Exec<HostDevice>& exec, const TermLists& lists, const BatchData<T>& a,
                    const BatchData<T>& b, const BatchData<T>& c) {
  for_each_index(exec, "lacuna::batched::multiply::terms", c.matrices, [=](std::int64_t index) {
    const auto matrix = static_cast<std::int32_t>(index);
    const T* const left = a.block(matrix, a.offsets_of(matrix)[0]);
    const T* const right = b.block(matrix, b.offsets_of(matrix)[0]);
    T* const result = c.block(matrix, c.offsets_of(matrix)[0]);
    std::fill(result, c.block(matrix, c.offsets_of(matrix)[c.rows]), T(0));

    const std::int32_t list = lists.is_shared ? 0 : matrix;
    const Term* term = lists.terms.data + lists.starts.data[list];
    const Term* const end = term + lists.lengths.data[list];
    if (a.block_size() == 1 && b.block_size() == 1) {
      for (; term != end; ++term) result[term->c] += left[term->a] * right[term->b];
      return;
    }
    for (; term != end; ++term) {
      add_block_product(left + std::int64_t{term->a} * a.block_size(),
                        right + std::int64_t{term->b} * b.block_size(),
                        result + std::int64_t{term->c} * c.block_size(), a.block_height,
                        a.block_width, b.block_width);
    }
  });
}

LACUNA_COMPILE(multiply_terms<double>)
LACUNA_COMPILE(multiply_terms<float>)

}  // namespace lacuna::detail
