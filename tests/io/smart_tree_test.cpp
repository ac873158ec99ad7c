// A U-Net that others trained with spconv, written with the public interface, against a reference
// that walks dictionaries in float64 and reads the raw arrays.

#include "support/fields.hpp"
#include "support/files.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using namespace nn;

constexpr BatchNormConfig norm{1e-4};

/// Smart-tree keeps each run of layers in a child named `sequence`.
template <class T>
struct Chain : Module<T> {
  Sequential<T>& sequence = this->add("sequence", Sequential<T>());

  template <class Layer>
  Chain(Layer layer, int outputs) {
    sequence.append(std::move(layer));
    sequence.append(BatchNorm<T>(outputs, norm));
    sequence.append(ReLU<T>());
  }
  Variable<T> forward(const Instance& exec, const Variable<T>& x) override {
    return sequence(exec, x);
  }
};

template <class T>
struct Residual : Chain<T> {
  Sequential<T>& identity = this->add("identity", Sequential<T>());

  Residual(int inputs, int outputs)
      : Chain<T>(SubMConv3D<T>(inputs, outputs, 3, no_bias), outputs) {
    this->sequence.append(SubMConv3D<T>(outputs, outputs, 3, no_bias));
    this->sequence.append(BatchNorm<T>(outputs, norm));
    if (inputs != outputs) identity.append(SubMConv3D<T>(inputs, outputs, 1, no_bias));
  }
  Variable<T> forward(const Instance& exec, const Variable<T>& x) override {
    return activate(exec, this->sequence(exec, x) + identity(exec, x), Activation::relu());
  }
};

template <class T>
struct Level : Module<T> {
  std::vector<Module<T>*> parts;

  explicit Level(int width) : parts{&this->add("Head", Residual<T>(width, width))} {
    if (width == 64) return;
    parts.push_back(&this->add(
        "Encode", Chain<T>(SparseConv3D<T>(width, 2 * width, 3, 2, 1, no_bias), 2 * width)));
    parts.push_back(&this->add("U", Level(2 * width)));
    parts.push_back(&this->add(
        "Decode", Chain<T>(SparseInverseConv3D<T>(2 * width, width, 3, no_bias), width)));
    parts.push_back(&this->add("Tail", Residual<T>(2 * width, width)));
  }
  Variable<T> forward(const Instance& exec, const Variable<T>& x) override {
    const Variable<T> head = parts[0]->forward(exec, x);
    if (parts.size() == 1) return head;
    Variable<T> y = head;
    for (int part = 1; part <= 3; ++part) y = parts[part]->forward(exec, y);
    return parts[4]->forward(exec, concatenate(exec, head, y));
  }
};

const std::vector<std::pair<std::string, int>> heads = {
    {"radius_head", 1}, {"direction_head", 3}, {"class_head", 2}};

template <class T>
struct SmartTree : Module<T> {
  Chain<T>& input = this->add("input_conv", Chain<T>(SubMConv3D<T>(3, 8, 1, no_bias), 8));
  Level<T>& unet = this->add("UNet", Level<T>(8));
  std::vector<Chain<T>*> outputs;

  SmartTree() {
    for (const auto& [name, width] : heads) {
      outputs.push_back(&this->add(name, Chain<T>(SubMConv3D<T>(8, 8, 1, no_bias), 8)));
      Sequential<T>& layers = outputs.back()->sequence;
      layers.append(SubMConv3D<T>(8, 4, 1, no_bias));
      layers.append(BatchNorm<T>(4, norm));
      layers.append(ReLU<T>());
      layers.append(SubMConv3D<T>(4, width, 1, no_bias));
    }
  }
  Variable<T> forward(const Instance& exec, const Variable<T>& x) override {
    const Variable<T> y = unet(exec, input(exec, x));
    std::vector<Variable<T>> results;
    for (Chain<T>* head : outputs) results.push_back(head->forward(exec, y));
    return concatenate(exec, results);
  }
};

class Reference {
 public:
  explicit Reference(const State& state) : state_(state) {}

  [[nodiscard]] Field run(const Field& x) const {
    const Field y = level(block(x, "input_conv.sequence.", 0), "UNet.");
    Field result;
    for (const auto& head : heads) {
      const std::string name = head.first + ".sequence.";
      result = beside(result, convolve(block(block(y, name, 0), name, 3), name + "6"));
    }
    return result;
  }

 private:
  static Field relu(const Field& x) {
    return mapped(x, [](double value) { return std::max(value, 0.0); });
  }

  static Field beside(Field a, const Field& b) {
    for (const auto& [cell, row] : b) a[cell].insert(a[cell].end(), row.begin(), row.end());
    return a;
  }

  /// Each input adds itself to the cells that read it. With a stride these are all that it reaches,
  /// and otherwise those of `x`, or for an inverse layer those of `earlier`.
  [[nodiscard]] Field convolve(const Field& x, const std::string& name, int stride = 1,
                               const Field* earlier = nullptr) const {
    const Array& array = state_.at(name + ".weight");
    const Values w = array.values<double>();
    const std::int64_t outputs = array.shape()[0];
    const std::int64_t inputs = array.shape()[4];
    const int taps = array.shape()[1] == 3 ? 27 : 1;
    Field y;
    for (const auto& [cell, row] : x) {
      for (int tap = 0; tap < taps; ++tap) {
        const int steps[3] = {tap / 9 - 1, tap / 3 % 3 - 1, tap % 3 - 1};
        Cell to = cell;
        bool lands = true;
        for (int a = 0; a < 3 && taps > 1; ++a) {
          lands = lands && (cell[a + 1] - steps[a]) % stride == 0;
          to[a + 1] =
              earlier != nullptr ? 2 * cell[a + 1] + steps[a] : (cell[a + 1] - steps[a]) / stride;
        }
        if (!lands || (stride == 1 && (earlier != nullptr ? *earlier : x).count(to) == 0)) continue;
        Values& sums = y.emplace(to, Values(outputs)).first->second;
        for (std::int64_t o = 0; o < outputs; ++o) {
          for (std::int64_t c = 0; c < inputs; ++c) {
            sums[o] += row[c] * w[taps == 1 ? c * outputs + o : (o * 27 + tap) * inputs + c];
          }
        }
      }
    }
    return y;
  }

  [[nodiscard]] Field normalize(Field x, const std::string& name) const {
    const auto get = [&](const char* part) { return state_.at(name + part).values<double>(); };
    const Values parts[] = {get(".running_mean"), get(".running_var"), get(".weight"),
                            get(".bias")};
    for (auto& [cell, row] : x) {
      for (std::size_t c = 0; c < row.size(); ++c) {
        row[c] = (row[c] - parts[0][c]) / std::sqrt(parts[1][c] + 1e-4) * parts[2][c] + parts[3][c];
      }
    }
    return x;
  }

  [[nodiscard]] Field block(const Field& x, const std::string& name, int first, int stride = 1,
                            const Field* earlier = nullptr) const {
    return relu(normalize(convolve(x, name + std::to_string(first), stride, earlier),
                          name + std::to_string(first + 1)));
  }

  [[nodiscard]] Field residual(const Field& x, const std::string& name) const {
    Field y = normalize(convolve(block(x, name + "sequence.", 0), name + "sequence.3"),
                        name + "sequence.4");
    const Field same =
        state_.count(name + "identity.0.weight") != 0 ? convolve(x, name + "identity.0") : x;
    for (auto& [cell, row] : y)
      std::transform(row.begin(), row.end(), same.at(cell).begin(), row.begin(), std::plus<>());
    return relu(y);
  }

  [[nodiscard]] Field level(const Field& x, const std::string& name) const {
    const Field head = residual(x, name + "Head.");
    if (state_.count(name + "Encode.sequence.0.weight") == 0) return head;
    const Field coarse = level(block(head, name + "Encode.sequence.", 0, 2), name + "U.");
    return residual(beside(head, block(coarse, name + "Decode.sequence.", 0, 1, &head)),
                    name + "Tail.");
  }

  const State& state_;
};

/// A leaning trunk with a branch, in voxels of 1 cm. Cells are z, y, x, and features x, y, z.
Field tree() {
  Field field;
  for (int height = 0; height < 40; ++height) {
    for (int step = 0; step < 120; ++step) {
      const bool is_branch = step % 2 == 1 && height > 15;
      const double radius = is_branch ? 2 : 5;
      const double x = radius * std::cos(step) + (is_branch ? height - 12 : 0.2 * height);
      const double y = radius * std::sin(step);
      field[{0, height, static_cast<int>(std::floor(y)), static_cast<int>(std::floor(x))}] = {
          static_cast<float>(x / 100), static_cast<float>(y / 100),
          static_cast<float>(1 + height / 100.0)};
    }
  }
  return field;
}

}  // namespace

TEMPLATE_TEST_CASE("smart-tree's weights give the reference's result", "", double, float) {
  const auto path = public_data("models/smart_tree.safetensors");
  if (!path) return;
  const Instance exec;
  const State weights = read_safetensors(*path);
  const Field expected = Reference(weights).run(tree());
  Cells cells;
  Values values;
  double largest = 0;
  for (const auto& [cell, row] : tree()) {
    cells.push_back(cell);
    values.insert(values.end(), row.begin(), row.end());
    for (const double value : expected.at(cell)) largest = std::max(largest, std::abs(value));
  }
  REQUIRE(expected.begin()->second != expected.rbegin()->second);
  const auto x = make_tensor<TestType>(cells, values, {}, 3);

  SmartTree<TestType> network;
  import_weights(exec, network, weights, WeightLayout::spconv2);
  network.eval();
  // 23 convolutions lie on the longest path, and each may lose a few units of the largest value.
  check_field(network(exec, x).tensor(), expected, 100 * largest);
  network.fold_batch_norms(exec);
  check_field(network(exec, x).tensor(), expected, 100 * largest);
}

}  // namespace lacuna::test
