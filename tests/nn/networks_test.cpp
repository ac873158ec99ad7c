#include "support/fields.hpp"
#include "support/files.hpp"
#include "support/lidar.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

const nn::UNetConfig small_unet{3, 2, {4, 6, 8}, {6, 4}, 1};

template <class Real>
int count_convolutions(const nn::ModuleTree<Real>& network) {
  const auto all = network.parameters();
  return std::count_if(all.begin(), all.end(),
                       [](const auto& one) { return one.geometry.has_value(); });
}

void check_folding(nn::Module<double>& network, const SparseTensor<double>& x) {
  const Instance exec;
  for (const auto& tensor : network.buffers()) {
    Kokkos::deep_copy(
        tensor.value.features(),
        padded_like<double>(1, tensor.value.coords(), tensor.value.channels(), 1.5).features());
  }
  for (const auto& tensor : network.parameters()) {
    if (tensor.shape.size() == 1) fill_random(exec, tensor.value.features(), tensor.name.size());
  }
  network.eval();
  const nn::State state = network.state(exec);
  const auto plain = network(exec, x);
  network.fold_batch_norms(exec);
  const auto folded = network(exec, x);
  check_field(folded.tensor(), field_of(plain.tensor()), 1000);
  CHECK(!folded.needs_gradient());
  CHECK(network.state(exec) == state);

  // The folded copy follows a step. An input that needs a gradient takes the plain layers.
  nn::SGD optimizer(network.parameters(), {1e-3, 0, {}, 1});
  const auto leaf = Variable<double>::leaf(exec, x);
  optimizer.minimize(exec, total(exec, network(exec, leaf)));
  check_field(network(exec, x).tensor(), field_of(network(exec, leaf).tensor()), 1000);
  CHECK(field_of(network(exec, x).tensor()) != field_of(folded.tensor()));
  network.train();
  CHECK(network(exec, x).needs_gradient());
}

/// Whether each cell has a neighbour along the first axis, which takes a convolution to see.
Vector<std::int32_t> neighbour_labels(const CoordinateSet<>& set) {
  const Cells cells = cells_of(set);
  std::vector<int> labels;
  for (const Cell& cell : cells) {
    labels.push_back(
        std::count(cells.begin(), cells.end(), Cell{cell[0], cell[1] + 1, cell[2], cell[3]}));
  }
  return upload<Vector<std::int32_t>>(labels, labels.size());
}

}  // namespace

TEST_CASE("folding batch norms changes no result") {
  nn::UNet<double> unet(small_unet);
  check_folding(unet, padded_tensor<double>(1, 200, 3, {{}, 2}));
  nn::ResNet<double> resnet({3, 5, {4, 6}, 2});
  check_folding(resnet, padded_tensor<double>(1, 200, 3, {{}, 2}));
  nn::CenterPointBackbone<double> centerpoint;
  check_folding(centerpoint, padded_tensor<double>(1, 50, 5, {Domain::bounded({41, 8, 8})}));
}

TEST_CASE("a whole network's gradient matches finite differences") {
  const Instance exec;
  nn::UNet<double> network(small_unet);
  network.reset_parameters(exec, 1);
  const auto x = padded_tensor<double>(1, 150, 3, {{}, 2});
  const Variable<double> target(exec, padded_like<double>(5, x.coords(), 2));
  const auto loss = [&] { return mse_loss(exec, network(exec, x), target); };
  backward(exec, loss());
  for (const auto& parameter : network.parameters()) {
    const auto start = scale(exec, parameter.value.tensor(), 1);
    const auto direction = padded_like<double>(7, start.coords(), start.channels());
    const auto at = [&](double distance) {
      Kokkos::deep_copy(parameter.value.features(),
                        add(exec, start, scale(exec, direction, distance)).features());
      return item(exec, loss());
    };
    const double measured = (at(1e-7) - at(-1e-7)) / 2e-7;
    at(0);
    const auto gradient = parameter.value.gradient();
    const double claimed = gradient ? item(exec, dot(exec, *gradient, direction)) : NAN;
    CAPTURE(parameter.name, measured, claimed);
    CHECK(std::abs(claimed - measured) < 1e-6);
  }
}

TEMPLATE_TEST_CASE("a U-Net learns in every precision", "", double, float, half, bfloat16) {
  const Instance exec;
  nn::UNet<TestType> network({1, 2, {8, 8}, {8}, 1});
  network.reset_parameters(exec, 1);
  nn::OptimizerConfig config{2e-2};
  config.loss_scale = std::is_same_v<TestType, half> ? 0x1p24 : 0;
  nn::AdamW optimizer(network.parameters(), config);
  const auto sample = [&](int seed) {
    return scale(exec, random_tensor<TestType>(exec, 250, 1, {Domain::bounded(8)}, seed), 0, 1);
  };
  int skipped = 0;
  for (int step = 0; step < 100; ++step) {
    const auto x = sample(step);
    skipped +=
        optimizer
            .minimize(exec, cross_entropy(exec, network(exec, x), neighbour_labels(x.coords())))
            .was_skipped;
  }
  CHECK((skipped > 0) == std::is_same_v<TestType, half>);
  network.eval();
  const auto unseen = sample(1000);
  CHECK(item(exec, cross_entropy(exec, network(exec, unseen), neighbour_labels(unseen.coords()))) <
        0.05);
}

TEST_CASE("memory is flat over a thousand steps on changing coordinates") {
  const Instance exec;
  nn::UNet<float> network(small_unet);
  nn::AdamW optimizer(network.parameters());
  std::vector<MemoryUsage> seen;
  for (int step = 1; step <= 1000; ++step) {
    {
      const auto x =
          random_tensor<float>(exec, 100 + step * 37 % 200, 3, {Domain::bounded(12), 2}, step);
      const auto y = network(exec, x);
      optimizer.minimize(exec, dot(exec, y, y, Total::mean));
    }
    if (step % 500 == 0) seen.push_back(memory_usage());
  }
  CHECK(seen[1].live_bytes == seen[0].live_bytes);
  if (std::getenv("LACUNA_EXACT_ALLOCATIONS") == nullptr)
    CHECK(seen[1].cached_bytes <= 1.02 * seen[0].cached_bytes);
}

TEST_CASE("the detector backbones have their published layers") {
  const Instance exec;
  nn::PillarNetBackbone<half> pillarnet;
  CHECK(count_convolutions(pillarnet) == 19);
  CHECK(pillarnet.state(exec).at("conv4.0.0.weight").shape() == nn::Shape{256, 1, 3, 3, 128});
  const auto y =
      pillarnet(exec, random_tensor<half>(exec, 50, 32, {Domain::bounded({1, 1440, 1440})}, 1));
  CHECK(y.coords().domain() == Domain::bounded({1, 180, 180}));
  CHECK(y.channels() == 256);

  const nn::CenterPointBackbone<half> centerpoint;
  CHECK(count_convolutions(centerpoint) == 21);
  const nn::State state = centerpoint.state(exec);
  CHECK(state.at("conv2.0.weight").shape() == nn::Shape{32, 3, 3, 3, 16});
  CHECK(state.at("conv4.4.conv2.bias").shape() == nn::Shape{128});
  CHECK(state.at("extra_conv.0.weight").shape() == nn::Shape{128, 3, 1, 1, 128});
}

TEST_CASE("CenterPoint reaches the published sites on a real scan") {
  const auto stem = public_data("scans/voxels/centerpoint");
  if (!stem) return;
  const Instance exec;
  nn::CenterPointBackbone<float> network;
  network.fold_batch_norms(exec);
  const auto y = network(exec, read_lidar(*stem, "zyx", {41, 1440, 1440}));
  CHECK(y.tensor().rows(exec) == 7658);
  CHECK(y.coords().domain() == Domain::bounded({2, 180, 180}));
}

TEST_CASE("a ready-made network is made again from its architecture") {
  const auto check = [](const nn::Module<float>& network) {
    CHECK(nn::make_network<float>(network.architecture())->summary() == network.summary());
  };
  check(nn::UNet<float>(small_unet));
  check(nn::UNet<float>({3, 2, {4}, {}, 1}));
  check(nn::ResNet<float>({3, 5, {4, 6}, 2}));
  check(nn::CenterPointBackbone<float>(4));
  check(nn::PillarNetBackbone<float>());
  CHECK_FAILS(InvalidArgument, "architecture ''",
              nn::make_network<float>(nn::ReLU<float>().architecture()));
  CHECK_FAILS(InvalidArgument, "'encoder' is missing", nn::make_network<float>({"UNet", {}}));
  CHECK_FAILS(InvalidArgument, "2 decoder widths, expected 1",
              nn::UNet<float>({3, 2, {4, 6}, {6, 4}, 1}));
}

}  // namespace lacuna::test
