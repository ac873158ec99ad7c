#include "support/int8_check.hpp"

#include <lacuna/matrix/structured.hpp>

#include "kernels/make_panels.hpp"
#include "ops/run_convolution.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

using detail::ScalarType;
using Bytes = Vector<std::int8_t>;

/// Half of them at the limits, where sums of products overflow narrow types.
Values draw_steps(std::mt19937& random, std::size_t count) {
  Values steps(count);
  for (double& step : steps) step = std::clamp(pick(random, -254, 254), -127, 127);
  return steps;
}

double activated(const Activation& activation, double x) {
  if (activation.kind == Activation::Kind::sigmoid) return 1 / (1 + std::exp(-x));
  if (activation.kind == Activation::Kind::none || x >= 0) return x;
  return activation.kind == Activation::Kind::relu ? 0 : x * activation.slope;
}

class Int8Check {
 public:
  Int8Check(ConvCase test, bool is_2_4)
      : test_(std::move(test)),
        random_(test_.seed),
        geometry_(geometry_of(test_)),
        input_(make_set(test_.cells, options_of(test_, false))),
        output_(test_.output == ConvCase::Output::target
                    ? make_set(test_.target, options_of(test_, true))
                    : output_coords(Instance(), input_, geometry_)) {
    reference::Layer& layer = test_.layer;
    const std::size_t filter_size = std::size_t{1} * geometry_.taps() * layer.inputs / layer.groups;
    weights_ = upload<Matrix<std::int8_t>>(draw_steps(random_, layer.outputs * filter_size),
                                           layer.outputs, filter_size);
    if (is_2_4) weights_ = unpack(Instance(), prune_2_4(Instance(), weights_).packed);
    layer.weights = download(weights_);
    const Values features = draw_steps(random_, test_.cells.size() * layer.inputs);
    features_ = upload<Bytes>(features, features.size());

    const auto reached = reference::convolve(layer, test_.cells, features);
    for (const Cell& cell : cells_of(output_)) {
      const Values row = reached.count(cell) != 0 ? reached.at(cell).values : Values(layer.outputs);
      sums_.insert(sums_.end(), row.begin(), row.end());
    }
    // Some results then lie past the limits of int8.
    scales_ = draw<float>(random_, layer.outputs);
    for (double& scale : scales_) scale = static_cast<float>(scale / 9000 / std::sqrt(filter_size));
    bias_ = draw<float>(random_, layer.outputs);
    residual_ = draw_steps(random_, sums_.size());
  }

  void run(Kernel kernel) const {
    const reference::Layer& layer = test_.layer;
    detail::ConvProblem problem;
    problem.scalar = ScalarType::i8;
    problem.groups = layer.groups;
    problem.in_channels = layer.inputs / layer.groups;
    problem.out_channels = layer.outputs / layer.groups;
    problem.input = features_.data();
    problem.weights = weights_.data();
    detail::Buffer<char> panels;
    if (kernel == Kernel::wgmma_sparse) {
      const auto packed = pack(Instance(), weights_);
      panels = detail::make_panels<DefaultDevice>(
          Instance(), {detail::packed_rows(packed), ScalarType::i8, layer.outputs, geometry_.taps(),
                       layer.inputs});
      problem.weights = panels.data;
    }
    const std::size_t tiles = detail::tiles_of(kernel, ScalarType::i8).size();
    for (std::size_t tile = 0; tile <= tiles; ++tile) {
      const detail::KernelPlan plan{kernel, false,
                                    tile < tiles ? std::optional(tile) : std::nullopt};
      INFO(to_string(kernel) << ", tile " << tile);
      compare(launch<std::int32_t>(problem, plan, Algorithm::precomputed),
              {sums_, Values(sums_.size())}, layer.outputs);
      check_rescaled<half, std::int8_t>(problem, plan);
      check_rescaled<std::int8_t, half>(problem, plan);
      if (tile < tiles || kernel == Kernel::wgmma_sparse) continue;
      compare(launch<std::int32_t>(problem, plan, Algorithm::on_the_fly),
              {sums_, Values(sums_.size())}, layer.outputs);
    }
  }

 private:
  /// Over a poison that no result has, with more of it behind.
  template <class Output>
  [[nodiscard]] Values launch(detail::ConvProblem problem, const detail::KernelPlan& plan,
                              Algorithm algorithm) const {
    constexpr std::size_t guard = 64;
    const double poison = std::numeric_limits<Output>::lowest();
    const auto output =
        upload<Vector<Output>>(Values(sums_.size() + guard, poison), sums_.size() + guard);
    problem.output = output.data();
    detail::run_convolution<DefaultDevice>(Instance(), {input_, geometry_, output_, algorithm},
                                           problem, plan);
    Values values = download(output);
    REQUIRE(Values(values.end() - guard, values.end()) == Values(guard, poison));
    values.resize(sums_.size());
    return values;
  }

  template <class Output, class Residual>
  void check_rescaled(detail::ConvProblem problem, const detail::KernelPlan& plan) const {
    constexpr float residual_step = 0x1p-7F;
    constexpr float output_factor = std::is_integral_v<Output> ? 90 : 1;
    const auto scales = upload<Vector<float>>(scales_, scales_.size());
    const auto bias = upload<Vector<float>>(bias_, bias_.size());
    const auto residual = upload<Vector<Residual>>(residual_, residual_.size());
    problem.activation = test_.activation;
    if (test_.has_residual) problem.residual = residual.data();
    problem.rescale = {scales.data(),
                       bias.data(),
                       detail::scalar_type_of<Residual>,
                       residual_step,
                       detail::scalar_type_of<Output>,
                       output_factor};
    Expected expected;
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      const double product = sums_[i] * scales_[i % scales_.size()];
      const double sum = product + bias_[i % bias_.size()] +
                         (test_.has_residual ? residual_[i] * residual_step : 0);
      const double value = activated(test_.activation, sum) * output_factor;
      const double in_float = 0x1p-21 * (std::abs(product) + 2) * output_factor;
      expected.values.push_back(std::is_integral_v<Output> ? std::clamp(value, -127.0, 127.0)
                                                           : value);
      expected.tolerances.push_back(in_float +
                                    (std::is_integral_v<Output> ? 0.5 : 0x1p-11 * std::abs(value)));
    }
    compare(launch<Output>(problem, plan, Algorithm::precomputed), expected, test_.layer.outputs);
  }

  ConvCase test_;
  std::mt19937 random_;
  Geometry geometry_;
  CoordinateSet<> input_;
  CoordinateSet<> output_;
  Matrix<std::int8_t> weights_;
  Bytes features_;
  Values sums_;
  Values scales_;
  Values bias_;
  Values residual_;
};

}  // namespace

void check_every_int8_kernel(const ConvCase& test, bool is_2_4) {
  const reference::Layer& layer = test.layer;
  CAPTURE(test.seed, test.cells.size(), layer.inputs, layer.outputs, layer.groups);
  const Int8Check check(test, is_2_4);
  const std::vector<Kernel> kernels = available_kernels<half>(Instance());
  for (const Kernel kernel : kernels) {
    if (kernel != Kernel::narrow && kernel != Kernel::mfma)
      check.run(kernel);  // these have no int8
  }
  if (is_2_4 && kernels.front() == Kernel::wgmma && layer.groups == 1 && layer.inputs % 4 == 0 &&
      layer.outputs % 4 == 0) {
    check.run(Kernel::wgmma_sparse);
  }
}

}  // namespace lacuna::test
