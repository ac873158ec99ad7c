#include "distributed/ranks.hpp"

#include "core/draw.hpp"
#include "core/instantiate.hpp"
#include "support/conv_case.hpp"

#include <cstring>
#include <numeric>

namespace lacuna::test {
namespace {

std::vector<std::size_t> order_of(const Cells& cells, bool sorts) {
  std::vector<std::size_t> order(cells.size());
  std::iota(order.begin(), order.end(), 0);
  if (sorts)
    std::sort(order.begin(), order.end(),
              [&](std::size_t a, std::size_t b) { return cells[a] < cells[b]; });
  return order;
}

}  // namespace

const Communicator& world() {
  static const Communicator ranks = make_communicator(MPI_COMM_WORLD);
  return ranks;
}

int owner_of(const Scene& scene, const Cell& cell, std::mt19937& random) {
  const int size = scene.ranks.size();
  const int any = pick(random, 0, size - 1);
  if (scene.ownership == Ownership::slabs) return (cell[1] + 4) * size / 16;
  if (scene.ownership == Ownership::by_sample) return cell[0] % size;
  if (scene.ownership == Ownership::odd_ranks_empty) return any / 2 * 2;
  return scene.ownership == Ownership::last_rank ? size - 1 : any;
}

std::vector<Scene> scenes(std::uint32_t seed) {
  const Axis axes[] = {Axis::periodic(12), Axis::bounded(9), Axis::unbounded(), Axis::periodic(8)};
  std::vector<Scene> all;
  for (const Ownership ownership : all_ownerships) {
    ++seed;
    all.push_back({seed, ownership, {axes[seed % 4], axes[(seed + 1) % 4], axes[(seed + 2) % 4]}});
  }
  return all;
}

template <class T>
SparseTensor<T> values_by_cell(const CoordinateSet<>& set, int channels, std::uint32_t seed) {
  Values values;
  for (const Cell& cell : cells_of(set)) {
    std::uint64_t key = seed;
    for (const std::int32_t index : cell) key = detail::draw(key, index);
    for (int c = 0; c < channels; ++c) values.push_back(detail::draw_signed(key, c));
  }
  values.resize(std::size_t{1} * set.capacity() * channels, NAN);
  return {set, upload<Matrix<T>>(values, set.capacity(), channels)};
}

template <class T>
Twins<T> make_twins(const Scene& scene, int channels) {
  std::mt19937 random(scene.seed);
  Index3 low;
  Index3 size;
  for (int a = 0; a < 3; ++a) {
    const bool is_unbounded = scene.domain[a].boundary == Boundary::unbounded;
    low[a] = is_unbounded ? -4 : 0;
    size[a] = is_unbounded ? 8 : scene.domain[a].extent;
  }
  std::vector<Cells> parts(scene.ranks.size());
  for (const Cell& cell : random_cells(random, scene.rows, scene.batch_size, low, size)) {
    parts.at(owner_of(scene, cell, random)).push_back(cell);
  }
  Cells all;
  for (const Cells& part : parts) all.insert(all.end(), part.begin(), part.end());
  SetOptions options{scene.domain, scene.batch_size};
  const auto whole = make_set(all, options);

  Cells own = parts[scene.ranks.rank()];
  const auto active =
      upload<Kokkos::View<std::int32_t, Kokkos::LayoutRight>>(std::vector{own.size()});
  own.resize(own.size() + (scene.seed % 2 != 0 && scene.ranks.rank() % 2 == 0 ? 3 : 0),
             {1 << 30, 0, 0, 0});
  options.communicator = scene.ranks;
  const CoordinateSet<> part(Instance(), upload_cells(own), active, options);
  return {values_by_cell<T>(whole, channels, scene.seed),
          values_by_cell<T>(part, channels, scene.seed)};
}

template <class T>
void check_match(const SparseTensor<T>& part, const SparseTensor<T>& whole, Match match,
                 const SparseTensor<T>* reordered) {
  Cells cells = cells_of(part.coords());
  Values values = values_of(part);
  if (part.coords().communicator().is_distributed()) {
    cells = gather_by_mpi(cells);
    values = gather_by_mpi(values);
  } else {
    const Values of_all = gather_by_mpi(values);
    CHECK((values.empty() ||
           std::memcmp(of_all.data(), values.data(), values.size() * sizeof(double)) == 0));
  }
  const Cells expected_cells = cells_of(whole.coords());
  const Values expected = values_of(whole);
  CHECK(part.coords().global_rows(Instance()) == whole.rows(Instance()));
  CHECK(part.coords().domain() == whole.coords().domain());
  CHECK(values.size() == expected.size());
  if (values.size() != expected.size()) return;

  double largest = 0;
  for (const double value : expected) largest = std::fmax(largest, std::abs(value));
  const Values again =
      reordered != nullptr ? values_of(reindex(Instance(), *reordered, whole.coords())) : expected;
  double noise = 0;
  for (std::size_t i = 0; i < expected.size(); ++i)
    noise = std::fmax(noise, std::abs(again[i] - expected[i]));
  const double unit = static_cast<double>(std::numeric_limits<T>::epsilon()) * largest;
  CHECK(noise <= 1000 * unit);
  const double tolerance = 32 * unit + 8 * noise;
  const auto order = order_of(cells, match != Match::bits);
  const auto expected_order = order_of(expected_cells, match != Match::bits);
  const std::size_t channels = whole.channels();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::size_t row = order[i / channels];
    const std::size_t expected_row = expected_order[i / channels];
    const double found = values[row * channels + i % channels];
    const double wanted = expected[expected_row * channels + i % channels];
    const bool has_same_bits = (found == wanted && std::signbit(found) == std::signbit(wanted)) ||
                               (std::isnan(found) && std::isnan(wanted));
    const bool agrees =
        match == Match::rounding ? std::abs(found - wanted) <= tolerance : has_same_bits;
    if (agrees && cells[row] == expected_cells[expected_row]) continue;
    FAIL_CHECK("row " << row << ", channel " << i % channels << ": " << found << " against "
                      << wanted << ", off by " << found - wanted
                      << (cells[row] == expected_cells[expected_row] ? "" : ", at another cell"));
    return;
  }
}

template <class T>
void check_operation(const std::string& name, const Twins<T>& x, Match match,
                     const std::function<Variable<T>(const Variable<T>&)>& operation) {
  INFO(name);
  const Instance exec;
  const auto run = [&](const SparseTensor<T>& input) {
    const auto leaf = Variable<T>::leaf(exec, input);
    const Variable<T> y = operation(leaf);
    const Variable<T> upstream(exec, values_by_cell<T>(y.coords(), y.channels(), 99));
    return std::pair(y.tensor(), gradient(exec, y, leaf, Tape::release, upstream).tensor());
  };
  const auto whole = run(x.whole);
  const auto part = run(x.part);
  check_match(part.first, whole.first, match);
  INFO("the gradient");
  check_match(part.second, whole.second, Match::rounding);
}

#define INSTANTIATE(T, unused)      \
  LACUNA_COMPILE(values_by_cell<T>) \
  LACUNA_COMPILE(make_twins<T>)     \
  LACUNA_COMPILE(check_match<T>)    \
  LACUNA_COMPILE(check_operation<T>)
LACUNA_EACH_SCALAR(INSTANTIATE, )

}  // namespace lacuna::test
