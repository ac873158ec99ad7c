// Choosing and applying a 2:4 mask, beside a plain copy of the same matrix.

#include <lacuna/matrix/structured.hpp>

#include "workloads.hpp"

namespace lacuna::perf {
namespace {

Matrix<half> random_matrix(int size) {
  Matrix<half> matrix("matrix", size, size);
  fill_random(Instance(), matrix, 1);
  return matrix;
}

/// Bytes read and written, for each value of the matrix.
void count_bytes(benchmark::State& state, int size, double bytes) {
  state.counters["bytes"] = benchmark::Counter(bytes * size * size, benchmark::Counter::kIsRate);
}

void run_copy(benchmark::State& state, int size) {
  const Matrix<half> matrix = random_matrix(size);
  const Matrix<half> copy("copy", size, size);
  measure(state, [&] { Kokkos::deep_copy(Instance(), copy, matrix); });
  count_bytes(state, size, 4);
}

void run_choose(benchmark::State& state, int size) {
  const Matrix<half> matrix = random_matrix(size);
  measure(state, [&] { choose_mask(Instance(), matrix); });
  require(is_2_4(Instance(), masked(Instance(), choose_mask(Instance(), matrix), matrix)),
          "the mask is 2:4");
}

void run_apply(benchmark::State& state, int size) {
  const Instance exec;
  const Matrix<half> matrix = random_matrix(size);
  const StructuredMask<> mask = choose_mask(exec, matrix);
  measure(state, [&] { apply_mask(exec, mask, matrix); });
  count_bytes(state, size, 4 + 1.0 / 8);

  const auto on_host = [](const Matrix<half>& view) {
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  };
  const auto both = apply_mask(exec, mask, matrix);
  const auto expected = on_host(masked(exec, mask, matrix));
  const auto packed = on_host(unpack(exec, both.packed));
  const auto transposed = on_host(unpack(exec, both.transposed));
  bool is_right = true;
  for (std::int64_t i = 0; i < std::int64_t{size} * size; i += 61) {
    const half value = expected(i / size, i % size);
    is_right =
        is_right && packed(i / size, i % size) == value && transposed(i % size, i / size) == value;
  }
  require(is_right, "both packed forms hold the masked matrix");
}

}  // namespace

void add_mask_benchmarks() {
  add_benchmark("mask/copy/8192", [](benchmark::State& state) { run_copy(state, 8192); });
  add_benchmark("mask/choose/8192", [](benchmark::State& state) { run_choose(state, 8192); });
  for (const int size : {8192, 8191}) {
    add_benchmark("mask/apply/" + std::to_string(size),
                  [size](benchmark::State& state) { run_apply(state, size); });
  }
}

}  // namespace lacuna::perf
