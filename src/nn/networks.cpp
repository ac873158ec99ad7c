#include <lacuna/nn/activations.hpp>
#include <lacuna/nn/blocks.hpp>
#include <lacuna/nn/networks.hpp>
#include <lacuna/nn/pooling.hpp>
#include <lacuna/ops/algebra.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "nn/state_checks.hpp"

namespace lacuna::nn {
namespace {

using lacuna::detail::fail;
using lacuna::detail::single;
using Widths = std::vector<std::int32_t>;

constexpr BatchNormConfig detector_norm{1e-3, 0.01};

/// A setting from a file must not be able to ask for an absurd network.
void check_stages(const char* network, const Widths& widths, std::size_t least,
                  std::int32_t blocks) {
  if (widths.size() < least || widths.size() > 16 || blocks < 1 || blocks > 64) {
    fail(network, "got ", widths.size(), " widths and ", blocks, " blocks, expected ", least,
         " to 16 and 1 to 64");
  }
  for (const std::int32_t width : widths) {
    if (width < 1 || width > 4096) fail(network, "got a width of ", width, ", expected 1 to 4096");
  }
}

template <class T, class Device>
void append_blocks(Sequential<T, Device>& stage, std::int32_t inputs, std::int32_t outputs,
                   std::int32_t blocks) {
  for (int block = 0; block < blocks; ++block) {
    stage.append(ResidualBlock<T, Device>(block == 0 ? inputs : outputs, outputs));
  }
}

template <class T, class Device>
void append_detector_blocks(Sequential<T, Device>& stage, std::int32_t width, Index3 kernel) {
  for (int block = 0; block < 2; ++block) {
    stage.append(ResidualBlock<T, Device>(width, width, kernel, {}, detector_norm));
  }
}

Geometry halving() { return Geometry::strided(2, 2, 0, 1, Support::floor); }

class Settings {
 public:
  explicit Settings(const State& state) : state_(state) {}

  [[nodiscard]] Widths list(const std::string& name) const {
    const Array& array = lacuna::detail::entry_of("make_network", state_, name);
    if (!array.has_integers()) fail("make_network", "entry '", name, "' holds no integers");
    return array.values<std::int32_t>();
  }
  [[nodiscard]] std::int32_t number(const std::string& name) const {
    const Widths values = list(name);
    if (values.size() != 1) fail("make_network", "entry '", name, "' is not a single number");
    return values.front();
  }

  /// Counts only the largest layers: each width has a square 3x3x3 one for each block, and the last
  /// leads to the `outputs`.
  void check_size(const std::vector<std::string>& lists, const std::string& outputs,
                  double most) const {
    double count = 0;
    double last = 0;
    for (const std::string& name : lists) {
      const Widths widths = list(name);
      for (std::size_t i = 0; i < widths.size(); ++i) {
        last = widths[i];
        const double blocks = name == "encoder" && i == 0 ? 1 : number("blocks");
        count += 27.0 * widths[i] *
                 (blocks * widths[i] + (i == 0 && name != "decoder" ? number("inputs") : 0));
      }
    }
    count += last * number(outputs);
    if (count > most) {
      fail("make_network", "entries '", outputs, "', '", lists.front(),
           "' and 'blocks' ask for at least ", count, " parameters, expected at most ", most);
    }
  }

 private:
  const State& state_;
};

}  // namespace

template <class T, class Device>
ResNet<T, Device>::ResNet(const ResNetConfig& config) : config_(config) {
  check_stages("ResNet", config.widths, 1, config.blocks);
  std::int32_t width = config.widths.front();
  this->append("stem", ConvBlock<T, Device>(config.inputs, width));
  for (const std::int32_t next : config.widths) {
    auto& stage = this->append("stage" + std::to_string(this->size()), Sequential<T, Device>());
    stage.append(ConvBlock<T, Device>(width, next, halving()));
    append_blocks(stage, next, next, config.blocks);
    width = next;
  }
  this->append("pool", GlobalAvgPool<T, Device>());
  this->append("head", Linear<T, Device>(width, config.classes));
}

template <class T, class Device>
Architecture ResNet<T, Device>::architecture() const {
  return {"ResNet",
          {{"inputs", single(config_.inputs)},
           {"classes", single(config_.classes)},
           {"widths", Array(config_.widths)},
           {"blocks", single(config_.blocks)}}};
}

template <class T, class Device>
UNet<T, Device>::UNet(const UNetConfig& config) : config_(config) {
  check_stages("UNet", config.encoder, 1, config.blocks);
  check_stages("UNet", config.decoder, 0, config.blocks);
  const std::size_t levels = config.decoder.size();
  if (config.encoder.size() != levels + 1) {
    fail("UNet", "got ", levels, " decoder widths, expected ", config.encoder.size() - 1);
  }
  const auto new_stage = [this](const std::string& name) {
    return &this->add(name, Sequential<T, Device>());
  };
  std::int32_t width = config.encoder.front();
  down_.push_back(new_stage("stem"));
  down_.back()->append(ConvBlock<T, Device>(config.inputs, width));
  down_.back()->append(ConvBlock<T, Device>(width, width));
  for (std::size_t level = 1; level <= levels; ++level) {
    down_.push_back(new_stage("down" + std::to_string(level)));
    down_.back()->append(ConvBlock<T, Device>(width, width, halving()));
    append_blocks(*down_.back(), width, config.encoder[level], config.blocks);
    width = config.encoder[level];
  }
  for (std::size_t step = 1; step <= levels; ++step) {
    const std::int32_t next = config.decoder[step - 1];
    up_.push_back(new_stage("up" + std::to_string(step)));
    up_.back()->append(SparseInverseConv3D<T, Device>(width, next, 2, no_bias));
    up_.back()->append(BatchNorm<T, Device>(next));
    up_.back()->append(ReLU<T, Device>());
    merge_.push_back(new_stage("merge" + std::to_string(step)));
    append_blocks(*merge_.back(), next + config.encoder[levels - step], next, config.blocks);
    width = next;
  }
  head_ = new_stage("head");
  head_->append(Linear<T, Device>(width, config.outputs));
}

template <class T, class Device>
Variable<T, Device> UNet<T, Device>::forward(const Exec<Device>& exec,
                                             const Variable<T, Device>& x) {
  std::vector<Variable<T, Device>> skipped;
  Variable<T, Device> y = x;
  for (const Stage stage : down_) {
    if (stage != down_.front()) skipped.push_back(y);
    y = (*stage)(exec, y);
  }
  for (std::size_t step = 0; step < up_.size(); ++step) {
    y = concatenate(exec, (*up_[step])(exec, y), skipped.back());
    skipped.pop_back();
    y = (*merge_[step])(exec, y);
  }
  return (*head_)(exec, y);
}

template <class T, class Device>
Architecture UNet<T, Device>::architecture() const {
  return {"UNet",
          {{"inputs", single(config_.inputs)},
           {"outputs", single(config_.outputs)},
           {"encoder", Array(config_.encoder)},
           {"decoder", Array(config_.decoder)},
           {"blocks", single(config_.blocks)}}};
}

template <class T, class Device>
CenterPointBackbone<T, Device>::CenterPointBackbone(std::int32_t inputs) : inputs_(inputs) {
  using Block = ConvBlock<T, Device>;
  this->append("conv_input", Block(inputs, 16, Geometry::submanifold(3), detector_norm));
  append_detector_blocks(this->append("conv1", Sequential<T, Device>()), 16, 3);
  for (int level = 2; level <= 4; ++level) {
    const std::int32_t width = 8 << level;
    const Geometry down = Geometry::strided(3, 2, {level < 4 ? 1 : 0, 1, 1});
    // In CenterPoint's names, the residual blocks follow the strided layer's three parts.
    auto& stage =
        this->append("conv" + std::to_string(level), Block(width / 2, width, down, detector_norm));
    append_detector_blocks(stage, width, 3);
  }
  this->append("extra_conv",
               Block(128, 128, Geometry::strided({3, 1, 1}, {2, 1, 1}), detector_norm));
}

template <class T, class Device>
Architecture CenterPointBackbone<T, Device>::architecture() const {
  return {"CenterPointBackbone", {{"inputs", single(inputs_)}}};
}

template <class T, class Device>
PillarNetBackbone<T, Device>::PillarNetBackbone() {
  const Index3 kernel(1, 3, 3);
  const Geometry down = Geometry::strided(kernel, {1, 2, 2}, {0, 1, 1});
  for (int level = 1; level <= 4; ++level) {
    const std::int32_t width = 16 << level;
    auto& stage = this->append("conv" + std::to_string(level), Sequential<T, Device>());
    if (level > 1) stage.append(ConvBlock<T, Device>(width / 2, width, down, detector_norm));
    append_detector_blocks(stage, width, kernel);
  }
}

template <class T, class Device>
std::unique_ptr<Module<T, Device>> make_network(const Architecture& architecture,
                                                double most_parameters) {
  const std::string& name = architecture.name;
  const Settings get(architecture.settings);
  if (name == "ResNet") {
    get.check_size({"widths"}, "classes", most_parameters);
    return std::make_unique<ResNet<T, Device>>(ResNetConfig{
        get.number("inputs"), get.number("classes"), get.list("widths"), get.number("blocks")});
  }
  if (name == "UNet") {
    get.check_size({"encoder", "decoder"}, "outputs", most_parameters);
    return std::make_unique<UNet<T, Device>>(UNetConfig{get.number("inputs"), get.number("outputs"),
                                                        get.list("encoder"), get.list("decoder"),
                                                        get.number("blocks")});
  }
  if (name == "CenterPointBackbone") {
    if (27.0 * 16 * get.number("inputs") > most_parameters)
      fail("make_network", "entry 'inputs' asks for more than ", most_parameters, " parameters");
    return std::make_unique<CenterPointBackbone<T, Device>>(get.number("inputs"));
  }
  if (name == "PillarNetBackbone") return std::make_unique<PillarNetBackbone<T, Device>>();
  fail("make_network", "got the architecture '", name,
       "', expected ResNet, UNet, CenterPointBackbone or PillarNetBackbone; ",
       "build any other network yourself, and restore() it");
}

#define INSTANTIATE(T, Device)                   \
  template class ResNet<T, Device>;              \
  template class UNet<T, Device>;                \
  template class CenterPointBackbone<T, Device>; \
  template class PillarNetBackbone<T, Device>;   \
  LACUNA_COMPILE(make_network<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn
