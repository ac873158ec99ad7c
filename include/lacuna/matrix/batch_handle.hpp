#pragma once

#include <lacuna/matrix/detail/batch_layout.hpp>

#include <Kokkos_Core.hpp>

#include <cstdint>

namespace lacuna::batched {

template <class T>
class Handle;

/// A stored scalar. The zeros within a stored block count too.
template <class T>
struct Element {
  std::int32_t column;
  T& value;
};

/// The stored scalars of one row, by ascending column.
template <class T>
class Row {
 public:
  class Iterator;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int32_t size() const { return blocks_ * width_; }
  KOKKOS_INLINE_FUNCTION Element<T> operator[](std::int32_t i) const {
    return width_ == 1 ? at(i, 0) : at(i / width_, i % width_);
  }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION Iterator begin() const { return {*this, 0}; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION Iterator end() const { return {*this, blocks_}; }

 private:
  friend class Handle<T>;

  KOKKOS_INLINE_FUNCTION Row(const std::int32_t* columns, T* values, std::int32_t blocks,
                             std::int32_t width, std::int32_t block_size)
      : columns_(columns), values_(values), blocks_(blocks), width_(width), step_(block_size) {}

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Element<T> at(std::int32_t block, std::int32_t j) const {
    return {columns_[block] * width_ + j, values_[std::int64_t{block} * step_ + j]};
  }

  /// The sum of `value * factor(column)`, in order.
  template <class Factor>
  [[nodiscard]] KOKKOS_INLINE_FUNCTION T dot(const Factor& factor) const {
    T sum = 0;
    if (step_ == 1) {
      for (std::int32_t i = 0; i < blocks_; ++i) sum += values_[i] * factor(columns_[i]);
    } else {
      for (std::int32_t i = 0; i < blocks_; ++i) {
        const T* const line = values_ + std::int64_t{i} * step_;
        const std::int32_t left = columns_[i] * width_;
        for (std::int32_t j = 0; j < width_; ++j) sum += line[j] * factor(left + j);
      }
    }
    return sum;
  }

  const std::int32_t* columns_;
  T* values_;
  std::int32_t blocks_;
  std::int32_t width_;
  std::int32_t step_;
};

template <class T>
class Row<T>::Iterator {
 public:
  KOKKOS_INLINE_FUNCTION Element<T> operator*() const { return row_.at(block_, within_); }
  KOKKOS_INLINE_FUNCTION Iterator& operator++() {
    if (++within_ == row_.width_) {
      within_ = 0;
      ++block_;
    }
    return *this;
  }
  KOKKOS_INLINE_FUNCTION bool operator==(const Iterator& other) const {
    return block_ == other.block_ && within_ == other.within_;
  }
  KOKKOS_INLINE_FUNCTION bool operator!=(const Iterator& other) const { return !(*this == other); }

 private:
  friend class Row;
  KOKKOS_INLINE_FUNCTION Iterator(const Row& row, std::int32_t block) : row_(row), block_(block) {}

  Row row_;
  std::int32_t block_;
  std::int32_t within_ = 0;
};

/// One matrix of a batch, inside a kernel of your own. It owns and allocates nothing. Indices count
/// scalars, whatever the block, and are not checked.
///
/// Vectors are anything with `[i]`: pointers, arrays and Views of rank 1. Dense matrices are
/// anything with `(i, j)`. A result must not overlap an operand, and is not read if `beta` is zero.
/// All threads and lanes of a team call a `team_` product together. It ends with a barrier, and
/// does not begin with one.
template <class T>
class Handle {
 public:
  using value_type = T;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int32_t rows() const { return block_rows_ * height_; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int32_t columns() const { return column_count_; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int32_t stored_blocks() const {
    return offsets_[block_rows_] - offsets_[0];
  }

  /// The stored scalar, which may be written, or null.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION T* find(std::int32_t row, std::int32_t column) const {
    const std::int32_t block_row = block_of(row, height_);
    const std::int32_t block_column = block_of(column, width_);
    const std::int32_t entry = detail::find_entry(offsets_ + block_row, columns_, block_column);
    if (entry < 0) return nullptr;
    return line(entry, row - block_row * height_) + (column - block_column * width_);
  }

  /// The scalar, or zero if it is not stored.
  KOKKOS_INLINE_FUNCTION T operator()(std::int32_t row, std::int32_t column) const {
    const T* const stored = find(row, column);
    return stored != nullptr ? *stored : T(0);
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Row<T> row(std::int32_t index) const {
    const std::int32_t block_row = block_of(index, height_);
    const std::int32_t first = offsets_[block_row];
    const std::int32_t blocks = offsets_[block_row + 1] - first;
    return {columns_ + first, line(first, blocks > 0 ? index - block_row * height_ : 0), blocks,
            width_, height_ * width_};
  }

  /// y = alpha A x + beta y
  template <class X, class Y>
  KOKKOS_INLINE_FUNCTION void multiply(const X& x, Y&& y, T alpha = 1, T beta = 0) const {
    for (std::int32_t i = 0; i < rows(); ++i) vector_row(i, x, y, alpha, beta);
  }
  template <class Team, class X, class Y>
  KOKKOS_INLINE_FUNCTION void team_multiply(const Team& team, const X& x, Y&& y, T alpha = 1,
                                            T beta = 0) const {
    share_rows(team, [&](std::int32_t i) { vector_row(i, x, y, alpha, beta); });
  }

  /// y = alpha A^T x + beta y
  template <class X, class Y>
  KOKKOS_INLINE_FUNCTION void multiply_transposed(const X& x, Y&& y, T alpha = 1,
                                                  T beta = 0) const {
    for (std::int32_t j = 0; j < columns(); ++j) y[j] = beta == T(0) ? T(0) : beta * y[j];
    for (std::int32_t i = 0; i < rows(); ++i) {
      const T factor = alpha * x[i];
      for (const Element<T> element : row(i)) y[element.column] += element.value * factor;
    }
  }

  /// Y = alpha A X + beta Y, where X and Y have `width` columns.
  template <class X, class Y>
  KOKKOS_INLINE_FUNCTION void multiply_dense(const X& x, Y&& y, std::int32_t width, T alpha = 1,
                                             T beta = 0) const {
    for (std::int32_t i = 0; i < rows(); ++i) dense_row(i, x, y, width, alpha, beta);
  }
  template <class Team, class X, class Y>
  KOKKOS_INLINE_FUNCTION void team_multiply_dense(const Team& team, const X& x, Y&& y,
                                                  std::int32_t width, T alpha = 1,
                                                  T beta = 0) const {
    share_rows(team, [&](std::int32_t i) { dense_row(i, x, y, width, alpha, beta); });
  }

  /// C = A B, at the scalars that C stores. A ProductPlan has the pattern that holds them all.
  KOKKOS_INLINE_FUNCTION void multiply_sparse(const Handle& b, const Handle& c) const {
    for (std::int32_t i = 0; i < rows(); ++i) sparse_row(i, b, c);
  }
  template <class Team>
  KOKKOS_INLINE_FUNCTION void team_multiply_sparse(const Team& team, const Handle& b,
                                                   const Handle& c) const {
    share_rows(team, [&](std::int32_t i) { sparse_row(i, b, c); });
  }

 private:
  template <class, class>
  friend class Matrices;

  KOKKOS_INLINE_FUNCTION Handle(const detail::BatchLayout& layout, T* values, std::int32_t matrix)
      : offsets_(layout.offsets_of(matrix)),
        columns_(layout.entry_columns),
        values_(values + layout.value_index(matrix, 0)),
        block_rows_(layout.rows),
        column_count_(layout.columns * layout.block_width),
        height_(layout.block_height),
        width_(layout.block_width) {}

  static KOKKOS_INLINE_FUNCTION std::int32_t block_of(std::int32_t index, std::int32_t extent) {
    return extent > 1 ? index / extent : index;
  }
  /// Row `i` of a stored block.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION T* line(std::int32_t entry, std::int32_t i) const {
    return values_ + (std::int64_t{entry} * height_ + i) * width_;
  }

  template <class Team, class Body>
  KOKKOS_INLINE_FUNCTION void share_rows(const Team& team, const Body& body) const {
    Kokkos::parallel_for(Kokkos::TeamVectorRange(team, rows()), body);
    team.team_barrier();
  }

  template <class X, class Y>
  KOKKOS_INLINE_FUNCTION void vector_row(std::int32_t i, const X& x, Y& y, T alpha, T beta) const {
    detail::store_scaled(y[i], row(i).dot([&](std::int32_t k) { return x[k]; }), alpha, beta);
  }

  template <class X, class Y>
  KOKKOS_INLINE_FUNCTION void dense_row(std::int32_t i, const X& x, Y& y, std::int32_t width,
                                        T alpha, T beta) const {
    const Row<T> own = row(i);
    for (std::int32_t j = 0; j < width; ++j) {
      detail::store_scaled(y(i, j), own.dot([&](std::int32_t k) { return x(k, j); }), alpha, beta);
    }
  }

  KOKKOS_INLINE_FUNCTION void sparse_row(std::int32_t i, const Handle& b, const Handle& c) const {
    for (const Element<T> result : c.row(i)) {
      T sum = 0;
      for (const Element<T> left : row(i)) {
        if (const T* const right = b.find(left.column, result.column)) sum += left.value * *right;
      }
      result.value = sum;
    }
  }

  const std::int32_t* offsets_;
  const std::int32_t* columns_;
  T* values_;
  std::int32_t block_rows_;
  std::int32_t column_count_;
  std::int32_t height_;
  std::int32_t width_;
};

}  // namespace lacuna::batched
