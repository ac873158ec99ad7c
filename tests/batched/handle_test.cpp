// `batch(i)` inside kernels such as a user would write.

#include "batched/dense_batch.hpp"

namespace lacuna::test {
namespace {

using Teams = Kokkos::TeamPolicy<Instance>;

/// Rows of a stacked row-major matrix.
template <class T>
struct Rows {
  T* data;
  int width;

  [[nodiscard]] KOKKOS_FUNCTION Rows from(std::int64_t row) const {
    return {data + row * width, width};
  }
  KOKKOS_FUNCTION T& operator()(int i, int j) const { return data[i * width + j]; }
};

enum class Reading { lookup, iteration, indexing };

template <class T>
Values read_through_handles(const Matrices<T>& batch, Reading reading) {
  const Shape shape = batch.shape();
  const Matrix<T> dense("dense", shape.matrices * shape.rows, shape.columns);
  Kokkos::parallel_for(
      "read", batch.size(), KOKKOS_LAMBDA(int matrix) {
        const batched::Handle<T> a = batch(matrix);
        for (int i = 0; i < a.rows(); ++i) {
          const int stacked = matrix * a.rows() + i;
          const batched::Row<T> row = a.row(i);
          if (reading == Reading::lookup) {
            for (int j = 0; j < a.columns(); ++j) dense(stacked, j) = a(i, j);
          } else if (reading == Reading::iteration) {
            for (const auto [column, value] : row) dense(stacked, column) += value;
          } else {
            for (int k = 0; k < row.size(); ++k) dense(stacked, row[k].column) += row[k].value;
          }
        }
      });
  return download(dense);
}

/// Doubles each stored scalar through find(), and then through its row. Returns the stored blocks.
Values quadruple(const Matrices<double>& batch) {
  const Vector<std::int32_t> blocks("blocks", batch.size());
  Kokkos::parallel_for(
      "write", batch.size(), KOKKOS_LAMBDA(int matrix) {
        const auto a = batch(matrix);
        blocks(matrix) = a.stored_blocks();
        for (int i = 0; i < a.rows(); ++i) {
          for (int j = 0; j < a.columns(); ++j) {
            if (double* const stored = a.find(i, j)) *stored *= 2;
          }
          for (const auto element : a.row(i)) element.value *= 2;
        }
      });
  return download(blocks);
}

enum class Product { vector, transposed, dense, sparse };

template <class T>
struct HandleProduct {
  Product kind;
  Matrices<T> a, b, c;
  Rows<const T> x;
  Rows<T> y;
  T alpha, beta;

  KOKKOS_FUNCTION void operator()(int i) const {
    const bool is_turned = kind == Product::transposed;
    const auto in = x.from(i * (is_turned ? a.shape().rows : a.shape().columns));
    const auto out = y.from(i * (is_turned ? a.shape().columns : a.shape().rows));
    if (kind == Product::vector) a(i).multiply(in.data, out.data, alpha, beta);
    if (is_turned) a(i).multiply_transposed(in.data, out.data, alpha, beta);
    if (kind == Product::dense) a(i).multiply_dense(in, out, x.width, alpha, beta);
    if (kind == Product::sparse) a(i).multiply_sparse(b(i), c(i));
  }

  KOKKOS_FUNCTION void operator()(const Teams::member_type& team) const {
    const int i = team.league_rank();
    const auto in = x.from(i * a.shape().columns);
    const auto out = y.from(i * a.shape().rows);
    if (kind == Product::vector) a(i).team_multiply(team, in.data, out.data, alpha, beta);
    if (kind == Product::dense) a(i).team_multiply_dense(team, in, out, x.width, alpha, beta);
    if (kind == Product::sparse) a(i).team_multiply_sparse(team, b(i), c(i));
  }

  void launch(bool by_teams) const {
    if (by_teams) {
      const int threads = std::min(on_cpu ? 2 : 16, Instance().concurrency());
      Kokkos::parallel_for("teams", Teams(a.size(), threads, on_cpu ? 1 : 4), *this);
    } else {
      Kokkos::parallel_for("threads", Kokkos::RangePolicy<Instance>(0, a.size()), *this);
    }
  }
};

template <class T>
void check_dense_product(const DenseBatch& stored, Product kind, bool by_teams, T alpha, T beta) {
  CAPTURE(kind, alpha, beta);
  const DenseBatch a = kind == Product::transposed ? dense_transpose(stored) : stored;
  const int width = kind == Product::dense ? 3 : 1;
  const DenseBatch x = random_dense(2, a.shape.matrices, a.shape.columns, width);
  const DenseBatch y = random_dense(3, a.shape.matrices, a.shape.rows, width);
  const Guarded<T> in(x.values(), true);
  const Guarded<T> out(beta == 0 ? Values(y.scalars.size(), NAN) : y.values(), true);
  const auto batch = upload_batch<T>(stored);
  HandleProduct<T>{kind, batch, batch, batch, {in.data(), width}, {out.data(), width}, alpha, beta}
      .launch(by_teams);
  check_scalars<T>(out.read(), dense_sum(dense_product(a, x), y, alpha, beta).scalars, width);
}

template <class T>
void check_products(bool by_teams) {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    for (const Product kind : {Product::vector, Product::transposed, Product::dense}) {
      if (by_teams && kind == Product::transposed) continue;
      check_dense_product<T>(a, kind, by_teams, 1, 0);
      check_dense_product<T>(a, kind, by_teams, -0.75, 1.5);
    }
    const DenseBatch b =
        random_batch(4, {{a.shape.matrices, a.shape.columns, 6, {a.shape.block.columns, 2}}, 0.3});
    const auto left = upload_batch<T>(a);
    const auto right = upload_batch<T>(b);
    const auto c =
        poisoned<T>(batched::ProductPlan<>(Instance(), left.pattern(), right.pattern()).pattern());
    HandleProduct<T>{Product::sparse, left, right, c, {}, {}, 1, 0}.launch(by_teams);
    check_batch(c, dense_product(a, b));
  }
}

/// A (A x) in one kernel, through team scratch. The second product reads what all threads wrote.
Values multiply_twice(const Matrices<double>& a, const Matrix<double>& x) {
  using Scratch = Kokkos::View<double*, Instance::scratch_memory_space, Kokkos::MemoryUnmanaged>;
  const int n = a.shape().rows;
  const Vector<double> y("y", x.size());
  const auto teams = Teams(a.size(), std::min(on_cpu ? 2 : 128, Instance().concurrency()))
                         .set_scratch_size(0, Kokkos::PerTeam(Scratch::shmem_size(n)));
  Kokkos::parallel_for(
      "twice", teams, KOKKOS_LAMBDA(const Teams::member_type& team) {
        const int i = team.league_rank();
        const Scratch between(team.team_scratch(0), n);
        a(i).team_multiply(team, x.data() + i * n, between);
        a(i).team_multiply(team, between, y.data() + i * n);
      });
  return download(y);
}

}  // namespace

FOR_EACH_REAL("a handle reads each scalar by lookup and along its row") {
  for (const BatchCase& test : batch_cases()) {
    const DenseBatch a = random_batch(1, test);
    for (const Reading reading : {Reading::lookup, Reading::iteration, Reading::indexing}) {
      CAPTURE(to_string(test), reading);
      REQUIRE(read_through_handles(upload_batch<TestType>(a), reading) == a.values());
    }
  }
}

TEST_CASE("a handle writes stored scalars, and counts its blocks") {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    const auto batch = upload_batch<double>(a);
    Values blocks(a.shape.matrices);
    a.for_each([&](int matrix, int i, int j) {
      const bool is_corner = i % a.shape.block.rows == 0 && j % a.shape.block.columns == 0;
      if (is_corner && a(matrix, i, j).is_stored) ++blocks[matrix];
    });
    REQUIRE(quadruple(batch) == blocks);
    check_batch(batch, dense_sum(a, a, 4, 0));
  }
}

FOR_EACH_REAL("products by one thread match the dense ones") { check_products<TestType>(false); }

FOR_EACH_REAL("products by one team match the dense ones") { check_products<TestType>(true); }

TEST_CASE("a team may use the result of a product at once") {
  const DenseBatch a = random_batch(1, {{40, 150, 150}, 0.1});
  const DenseBatch x = random_dense(2, 40, 150, 1);
  const auto batch = upload_batch<double>(a);
  // Held to the second product alone, since the bound on rounding covers one.
  DenseBatch between = x;
  const Values first = download(batched::multiply(Instance(), batch, upload_stacked<double>(x)));
  for (std::size_t i = 0; i < first.size(); ++i) between.scalars[i].value = first[i];
  check_scalars<double>(multiply_twice(batch, upload_stacked<double>(x)),
                        dense_product(a, between).scalars, 1);
}

}  // namespace lacuna::test
