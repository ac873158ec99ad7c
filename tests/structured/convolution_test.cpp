#include <lacuna/ops/structured.hpp>

#include "kernels/dispatch.hpp"
#include "ops/filter_bank.hpp"
#include "support/guarded.hpp"
#include "support/int8_check.hpp"

namespace lacuna::test {
namespace {

bool has_sparse_cores() { return available_kernels<half>(Instance()).front() == Kernel::wgmma; }

/// One rounding to `T`, and those of a sum in float.
template <class T>
Expected expect(const reference::Layer& layer, const Cells& from, const Values& features,
                const Cells& onto, const Values& addends) {
  const auto reached = reference::convolve(layer, from, features);
  const reference::Sums none{Values(layer.outputs), Values(layer.outputs), 0};
  Expected expected;
  for (const Cell& cell : onto) {
    const reference::Sums& sums = reached.count(cell) != 0 ? reached.at(cell) : none;
    for (int o = 0; o < layer.outputs; ++o) {
      const double value = sums.values[o] + (addends.empty() ? 0 : addends[expected.values.size()]);
      expected.values.push_back(value);
      expected.tolerances.push_back(std::numeric_limits<T>::epsilon() / 2 * std::abs(value) +
                                    (4 + std::sqrt(sums.pairs * layer.inputs)) * 0x1p-23 *
                                        (sums.magnitudes[o] + 2));
    }
  }
  return expected;
}

reference::Layer adjoint_of(const ConvCase& test) {
  const reference::Layer& layer = test.layer;
  reference::Layer adjoint = layer;
  adjoint.transposed = !layer.transposed;
  std::swap(adjoint.inputs, adjoint.outputs);
  for (int a = 0; a < 3; ++a) adjoint.axes[a].extent = options_of(test, true).domain[a].extent;
  const std::size_t inputs = layer.inputs / layer.groups;
  const std::size_t outputs = layer.outputs / layer.groups;
  const std::size_t taps = layer.weights.size() / layer.outputs / inputs;
  for (std::size_t i = 0; i < layer.weights.size(); ++i) {
    const std::size_t o = i / inputs / taps;
    adjoint.weights[((o / outputs * inputs + i % inputs) * taps + i / inputs % taps) * outputs +
                    o % outputs] = layer.weights[i];
  }
  return adjoint;
}

template <class T>
void check_packed(ConvCase test) {
  const Instance exec;
  reference::Layer& layer = test.layer;
  // The adjoint's reference is simplest where no axis wraps.
  for (reference::Axis& axis : layer.axes) axis.kind = reference::Axis::unbounded;
  CAPTURE(test.seed, test.cells.size(), layer.inputs, layer.outputs, layer.groups);
  const Geometry geometry = geometry_of(test);
  std::mt19937 random(test.seed);
  const std::size_t filter_size = std::size_t{1} * geometry.taps() * layer.inputs / layer.groups;
  const StructuredMatrix<T> weights = prune_2_4(
      exec,
      upload<Matrix<T>>(draw<T>(random, layer.outputs * filter_size), layer.outputs, filter_size));
  layer.weights = download(unpack(exec, weights.packed));
  const Values features = draw<T>(random, test.cells.size() * layer.inputs);
  const auto x = make_tensor<T>(test.cells, features, options_of(test, false), layer.inputs);
  const auto target = test.output == ConvCase::Output::target
                          ? make_set(test.target, options_of(test, true))
                          : output_coords(exec, x.coords(), geometry);
  const std::size_t rows = target.capacity();
  const Values residual = draw<T>(random, rows * layer.outputs);
  const Values bias = draw<T>(random, layer.outputs);
  Values addends = residual;
  for (std::size_t i = 0; i < addends.size(); ++i) addends[i] += bias[i % bias.size()];
  const Expected forward = expect<T>(layer, test.cells, features, cells_of(target), addends);
  const Expected backward = expect<T>(adjoint_of(test), cells_of(target), residual, test.cells, {});

  KernelChoice choice;
  ConvOptions<T> options;
  options.bias = upload<Vector<T>>(bias, bias.size());
  options.residual = SparseTensor<T>(target, upload<Matrix<T>>(residual, rows, layer.outputs));
  options.groups = layer.groups;
  options.report = &choice;
  compare(values_of(convolve(exec, x, weights.packed, geometry, target, options)), forward,
          layer.outputs);

  std::vector<Kernel> kernels = {Kernel::automatic};
  if (has_sparse_cores() && layer.groups == 1 && layer.inputs % 4 == 0 && layer.outputs % 4 == 0) {
    kernels.push_back(options.kernel = Kernel::wgmma_sparse);
    std::optional<Values> first;
    for (std::size_t tile = 0;
         tile < detail::tiles_of(options.kernel, detail::scalar_type_of<T>).size(); ++tile) {
      const Guarded<T> output(Values(residual.size(), NAN), test.is_misaligned);
      detail::convolve_packed(exec, x, weights.packed, geometry,
                              {target, Matrix<T>(output.data(), rows, layer.outputs)}, options,
                              tile);
      INFO(to_string(choice));
      REQUIRE(choice.kernel == Kernel::wgmma_sparse);
      compare(output.read(), first ? Expected{*first, Values(first->size())} : forward,
              layer.outputs);
      first = output.read();
    }
  }
  for (const Kernel kernel : kernels) {
    const auto gradient =
        convolve_input_gradient(exec, *options.residual, weights, geometry, x.coords(),
                                {layer.groups, false, Algorithm::automatic, kernel, &choice});
    INFO("input gradient by " << to_string(choice));
    CHECK((kernel == Kernel::automatic || choice.kernel == kernel));
    compare(values_of(gradient), backward, layer.inputs);
  }
}

/// Every other one has channels in fours, which sparse tensor cores need.
ConvCase random_structured_case(std::uint32_t seed) {
  ConvCase test = random_case(seed);
  if (seed % 16 < 8) return test;
  test.layer.groups = 1;
  test.layer.inputs = (test.layer.inputs + 3) / 4 * 4;
  test.layer.outputs = (test.layer.outputs + 3) / 4 * 4;
  return test;
}

std::vector<ConvCase> awkward_cases() {
  std::vector<ConvCase> cases;
  for (const auto& [inputs, outputs] : std::vector<std::pair<int, int>>{
           {4, 4}, {64, 128}, {68, 132}, {128, 256}, {260, 12}, {12, 388}, {256, 256}}) {
    cases.push_back(submanifold_case(70, inputs, outputs));
  }
  for (const int rows : {0, 1, 63, 65, 191, 193, 257, 1100})
    cases.push_back(submanifold_case(rows, 16, 16));
  cases.push_back(submanifold_case(140, 8, 8, 5));
  // Enough for sorted rows, and for each processor to take several tiles.
  if (!on_cpu) cases.push_back(submanifold_case(40000, 8, 12));
  for (ConvCase& test : cases) test.has_residual = true;
  return cases;
}

}  // namespace

TEMPLATE_TEST_CASE("2:4 convolution and its input gradient are right on random geometries", "",
                   half, bfloat16) {
  for (std::uint32_t seed = 0; seed < 48; ++seed)
    check_packed<TestType>(random_structured_case(seed));
}

TEMPLATE_TEST_CASE("2:4 convolution is right around every panel and tile size", "", half,
                   bfloat16) {
  for (const ConvCase& test : awkward_cases()) check_packed<TestType>(test);
}

// See kernels/pipeline_test.cpp.
TEMPLATE_TEST_CASE("stages of 2:4 weights are reused rightly", "[races]", half, bfloat16) {
  check_packed<TestType>(submanifold_case(40, 64, 8));
}

TEST_CASE("2:4 sums of int8 are exact") {
  for (std::uint32_t seed = 8; seed < 16; ++seed)
    check_every_int8_kernel(random_structured_case(seed), true);
  for (const ConvCase& test : awkward_cases()) check_every_int8_kernel(test, true);
}

TEST_CASE("a 2:4 linear layer multiplies by the transpose, and bad weights are refused") {
  const Instance exec;
  const auto x = make_tensor<half>(on_x({0, 3}), {1, 2, 3, 4, 10, 20, 30, 40}, {}, 4);
  const auto weights =
      pack(exec, upload<Matrix<half>>(Values{1, 0, 0, 2, 0, -1, 1, 0, 0, 0, 0, 0}, 3, 4));
  CHECK(values_of(linear(exec, x, weights)) == Values{9, 1, 0, 90, 10, 0});
  CHECK_FAILS(InvalidArgument, "4 columns, expected 27 taps times",
              convolve(exec, x, weights, Geometry::submanifold(3)));
  CHECK_FAILS(InvalidArgument, "weights for 2 input channels",
              convolve(exec, x, weights, Geometry::submanifold({2, 1, 1})));
  ConvOptions<half> options;
  options.kernel = Kernel::wgmma_sparse;
  CHECK_FAILS(InvalidArgument, "channels in fours", linear(exec, x, weights, options));
  CHECK_FAILS(InvalidArgument, "kernel wgmma_sparse cannot run",
              convolve(exec, x, unit_weights<half>(1, 4, 4), Geometry::submanifold(1), options));
}

#if defined(KOKKOS_ENABLE_CUDA)
TEST_CASE("only wide layers of many rows go to the sparse tensor cores by themselves") {
  const auto kernel_for = [](int rows, int channels) {
    KernelChoice choice;
    ConvOptions<half> options;
    options.report = &choice;
    convolve(Instance(), random_tensor<half>(Instance(), rows, channels, {Domain::bounded(64)}, 1),
             pack(Instance(), Matrix<half>("weights", channels, 27 * channels)),
             Geometry::submanifold(3), options);
    return choice.kernel;
  };
  CHECK(kernel_for(50000, 64) != Kernel::wgmma_sparse);
  CHECK(kernel_for(100, 256) != Kernel::wgmma_sparse);
  CHECK((kernel_for(50000, 256) == Kernel::wgmma_sparse) == has_sparse_cores());
}
#endif

}  // namespace lacuna::test
