#include "distributed/ranks.hpp"

#include "distributed/transport.hpp"
#include "support/conv_case.hpp"

#include <set>

namespace lacuna::test {
namespace {

template <class T>
Weights<T> random_weights(const Geometry& geometry, int outputs, int inputs) {
  const Index3 k = geometry.kernel();
  const Weights<T> weights("weights", outputs, k[0], k[1], k[2], inputs);
  fill_random(Instance(), weights, 5, 0.3);
  return weights;
}

template <class T>
SparseTensor<T> as_rows(const Weights<T>& weights) {
  const Matrix<T> rows("rows", weights.size(), 1);
  Kokkos::deep_copy(rows, Matrix<T>(weights.data(), weights.size(), 1));
  return make_row_tensor(Instance(), rows);
}

/// The output, both gradients and the pairs of one layer, with everything fused that can be.
template <class T>
void check_layer(const Twins<T>& x, const Geometry& geometry, int outputs,
                 const ConvSettings& settings, const Twins<T>* target = nullptr) {
  const Instance exec;
  const auto weights = random_weights<T>(geometry, outputs, x.whole.channels() / settings.groups);
  const Vector<T> bias("bias", outputs);
  fill_random(exec, bias, 6);
  const auto run = [&](const SparseTensor<T>& input, const SparseTensor<T>* onto) {
    const auto set =
        onto != nullptr ? onto->coords() : output_coords(exec, input.coords(), geometry);
    const auto y = values_by_cell<T>(set, outputs, 7);
    ConvOptions<T> options{bias,
                           y,
                           Activation::leaky_relu(),
                           settings.groups,
                           settings.allow_tf32,
                           settings.algorithm,
                           settings.kernel};
    convolve_into(exec, input, weights, geometry, y, options);  // over its own residual
    return std::tuple(y,
                      convolve_input_gradient(exec, y, weights, geometry, input.coords(), settings),
                      as_rows(convolve_weight_gradient(exec, input, y, geometry, settings)),
                      KernelMap<>(exec, input.coords(), geometry, set).pairs(exec));
  };
  const auto [y, dx, dw, pairs] = run(x.whole, target != nullptr ? &target->whole : nullptr);
  const auto [own_y, own_dx, own_dw, all_pairs] =
      run(x.part, target != nullptr ? &target->part : nullptr);
  check_match(own_y, y, Match::bits);
  check_match(own_dx, dx, Match::bits);
  check_match(own_dw, dw, Match::rounding);
  const std::int64_t expected_pairs = pairs;
  const std::int64_t found_pairs = all_pairs;
  CHECK(found_pairs == expected_pairs);
}

const std::vector<Geometry>& geometries() {
  static const std::vector<Geometry> all = {
      Geometry::submanifold(3),
      Geometry::submanifold(1),
      Geometry::submanifold({2, 5, 1}),
      Geometry::submanifold({3, 1, 3}, 7),  // past the neighbour's part, and round the period
      Geometry::strided(3, 2, 1),
      Geometry::strided(2, 2, 0, 1, Support::floor),
      Geometry::strided({5, 4, 3}, 1, 2),
      Geometry::strided(1, 2),
      Geometry::transposed(2, 2),
      Geometry::transposed({3, 3, 1}, {2, 3, 1}, {1, 0, 0}, {1, 0, 0}, {1, 2, 1})};
  return all;
}

}  // namespace

TEST_CASE("every geometry has one rank's bits", "[convolution]") {
  for (const Scene& scene : scenes(0)) {
    const auto x = make_twins<float>(scene, 3);
    for (std::size_t i = 0; i < geometries().size(); ++i) {
      CAPTURE(scene.seed, i);
      check_layer(x, geometries()[i], 5, {});
    }
  }
}

TEMPLATE_TEST_CASE("every kernel and algorithm has one rank's bits", "[convolution]", double, float,
                   half, bfloat16) {
  const Scene scene = scenes(10)[sizeof(TestType) == 2 ? 0 : 1];
  struct Widths {
    int inputs, outputs, groups;
  };
  for (const Widths widths : {Widths{5, 3, 1}, {32, 40, 1}, {6, 9, 3}, {8, 8, 8}}) {
    const auto x = make_twins<TestType>(scene, widths.inputs);
    for (const Kernel kernel : available_kernels<TestType>(Instance(), true)) {
      for (const Algorithm algorithm : {Algorithm::precomputed, Algorithm::on_the_fly}) {
        CAPTURE(widths.inputs, to_string(kernel), to_string(algorithm));
        check_layer(x, Geometry::submanifold(3), widths.outputs,
                    {widths.groups, true, algorithm, kernel});
      }
    }
  }
}

TEST_CASE("a target may have other owners than the input", "[convolution]") {
  for (Scene scene : scenes(20)) {
    const auto x = make_twins<double>(scene, 2);
    scene.seed += 7;
    scene.ownership = all_ownerships[scene.seed % 4];
    const auto target = make_twins<double>(scene, 1);
    CAPTURE(scene.seed);
    check_layer(x, Geometry::submanifold(3), 3, {}, &target);
    check_layer(x, Geometry::submanifold(1), 3, {}, &target);
  }
}

TEST_CASE("grids of no cells, of one, and at the ends of int32 work", "[convolution]") {
  for (const int rows : {0, 1}) {
    Scene scene;
    scene.rows = rows;
    check_layer(make_twins<float>(scene, 2), Geometry::strided(3, 2, 1), 2, {});
  }
  const std::int32_t top = std::numeric_limits<std::int32_t>::max();
  const Cells cells = on_x({-top - 1, -top, -1, 0, top - 1, top});
  Cells own;
  for (std::size_t i = world().rank(); i < cells.size(); i += world().size())
    own.push_back(cells[i]);
  const Twins<float> x{values_by_cell<float>(make_set(gather_by_mpi(own)), 2, 1),
                       values_by_cell<float>(make_set(own, {{}, 1, 1, false, world()}), 2, 1)};
  check_layer(x, Geometry::submanifold(3), 2, {});
  check_match(balance(Instance(), x.part), balance(Instance(), x.whole), Match::bits);
}

TEST_CASE("a halo has just the rows that are read, and is planned once", "[convolution]") {
  // A ring of 4 cells for each rank.
  const int size = world().size();
  const int first = 4 * world().rank();
  const SetOptions options{{Axis::periodic(4 * size), {}, {}}, 1, 1, false, world()};
  const auto x = make_tensor(on_x({first, first + 1, first + 2, first + 3}), {1, 2, 4, 8}, options);
  const Geometry geometry = Geometry::submanifold({3, 1, 1});
  const KernelMap<> map(Instance(), x.coords(), geometry);
  CHECK(map.halo().received_rows == (size > 1 ? 2 : 0));
  CHECK(map.halo().sent_rows == (size > 1 ? 2 : 0));
  CHECK(map.halo().rim_rows == (size > 1 ? 2 : 0));
  CHECK(map.halo().peers == std::min(size - 1, 2));
  const auto neighbors = download<int>(map.neighbors(Instance()));
  CHECK(std::set{neighbors.front(), neighbors.back()} ==
        (size > 1 ? std::set{4, 5} : std::set{0, 3}));

  const std::int64_t& sent = detail::Transport::of(world()).messages_sent;
  const std::int64_t planned = sent;
  const auto y = convolve(Instance(), x, unit_weights({3, 1, 1}), geometry);
  convolve_input_gradient(Instance(), y, unit_weights({3, 1, 1}), geometry, x.coords());
  CHECK(values_of(y) == Values{11, 7, 14, 13});
  CHECK(values_of(sum_pool(Instance(), x, geometry)) == Values{11, 7, 14, 13});
  CHECK(sent == planned + std::int64_t{3} * map.halo().peers);
}

TEST_CASE("messages go in pieces, and staged or not", "[convolution]") {
  Scene scene;
  scene.ranks = make_communicator(MPI_COMM_WORLD, {DeviceMessages::staged});
  if (scene.ranks.is_distributed()) detail::Transport::of(scene.ranks).piece_bytes = 200;
  check_layer(make_twins<float>(scene, 7), Geometry::strided(3, 2, 1), 3, {});
}

TEST_CASE("a large grid crosses the sizes at which kernels change", "[large]") {
  const Instance exec;
  const Geometry geometry = Geometry::submanifold(3);
  SetOptions options{Domain::periodic({96, 96, 64})};
  const auto whole =
      balance(exec, random_tensor<half>(exec, on_cpu ? 60'000 : 400'000, 32, options, 3));
  options.communicator = world();
  const auto part = balance(exec, random_tensor<half>(exec, whole.capacity(), 32, options, 3));
  check_layer<half>({whole, part}, geometry, 64, {});
}

TEST_CASE("a message of more than 2 GiB arrives", "[huge]") {
  constexpr int channels = 1 << 14;
  constexpr int rows = (1 << 15) + 3;
  const Instance exec;
  const auto on_rank = [&](int rank) {
    std::vector<std::int32_t> positions(world().rank() == rank ? rows : 0);
    for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = static_cast<std::int32_t>(i);
    return make_set(on_x(positions), {{}, 1, 1, false, world()});
  };
  const auto source = on_rank(0);
  const SparseTensor<float> x(source, Matrix<float>("x", source.capacity(), channels));
  fill_random(exec, x.features(), 1);
  const auto y = reindex(exec, x, on_rank(world().size() - 1));
  for (const int first : {0, channels - 4}) {
    const Values sent = gather_by_mpi(values_of(channel_range(exec, x, first, 4)));
    const bool has_arrived = gather_by_mpi(values_of(channel_range(exec, y, first, 4))) == sent;
    CHECK((has_arrived && sent.size() == 4 * rows));
  }
  release_cached_memory();
}

}  // namespace lacuna::test
