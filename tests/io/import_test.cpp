#include "support/fields.hpp"

namespace lacuna::test {
namespace {

nn::Array one_at(const nn::Shape& shape, const nn::Shape& place) {
  Values values(nn::Array(nn::ElementType::float16, shape).size());
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) index = index * shape[axis] + place[axis];
  values.at(index) = 1;
  return {values, shape};
}

}  // namespace

TEST_CASE("each library's kernel lands on the right tap and channels") {
  const Instance exec;
  // All say: output channel 7 reads input channel 5 of the next cell along the first axis.
  const std::vector<std::tuple<WeightLayout, std::string, nn::Array>> sources = {
      {WeightLayout::spconv2, "weight", one_at({32, 3, 3, 3, 16}, {7, 2, 1, 1, 5})},
      {WeightLayout::spconv2_0, "weight", one_at({3, 3, 3, 32, 16}, {2, 1, 1, 7, 5})},
      {WeightLayout::pytorch, "weight", one_at({32, 16, 3, 3, 3}, {7, 5, 2, 1, 1})},
      {WeightLayout::spconv1, "weight", one_at({3, 3, 3, 16, 32}, {2, 1, 1, 5, 7})},
      {WeightLayout::sparsetriton, "weight", one_at({27, 16, 32}, {22, 5, 7})},
      {WeightLayout::minkowski, "kernel", one_at({27, 16, 32}, {14, 5, 7})}};
  for (const auto& [layout, name, array] : sources) {
    nn::SubMConv3D<float> layer(16, 32, 3, nn::no_bias);
    import_weights(exec, layer, {{name, array}}, layout);
    const nn::State state = layer.state(exec);
    CHECK(state.at("weight").values<double>() ==
          one_at({32, 3, 3, 3, 16}, {7, 2, 1, 1, 5}).values<double>());
    const auto x = make_tensor(on_x({0, 1}), one_at({2, 16}, {1, 5}).values<double>(), {}, 16);
    CHECK(values_of(layer(exec, x).tensor()) == one_at({2, 32}, {0, 7}).values<double>());
    layer.load_state(exec, state);
    CHECK(layer.state(exec) == state);
  }
  nn::SubMConv3D<double> uneven(2, 3, {2, 3, 5}, nn::no_bias);
  import_weights(exec, uneven, {{"kernel", one_at({30, 2, 3}, {1 + 2 * 0 + 6 * 3, 1, 2})}},
                 WeightLayout::minkowski);
  CHECK(uneven.state(exec).at("weight") == one_at({3, 2, 3, 5, 2}, {2, 1, 0, 3, 1}));
  nn::SubMConv3D<double> flat(2, 4, {1, 3, 3}, nn::no_bias);
  CHECK_FAILS(InvalidArgument, "has shape (3, 1, 3, 2, 4)",
              import_weights(exec, flat, {{"weight", {Values(72), {3, 1, 3, 2, 4}}}},
                             WeightLayout::spconv1));
  import_weights(exec, flat, {{"weight", one_at({3, 3, 2, 4}, {2, 0, 1, 3})}},
                 WeightLayout::spconv1);
  CHECK(flat.state(exec).at("weight") == one_at({4, 1, 3, 3, 2}, {3, 0, 2, 0, 1}));
}

TEST_CASE("spconv's reading of a 1x1x1 kernel is followed unless turned off") {
  const Instance exec;
  const nn::State source = {{"weight", nn::Array(Values{1, 2, 3, 4, 5, 6}, {2, 1, 1, 1, 3})}};
  const auto output = [&](nn::Convolution<float>&& layer, bool as_shaped) {
    import_weights(exec, layer, source, WeightLayout::spconv2, {"", false, as_shaped});
    return values_of(layer(exec, make_tensor(on_x({0}), {1, 0, 0}, {}, 3)).tensor());
  };
  CHECK(output(nn::SubMConv3D<float>(3, 2, 1, nn::no_bias), false) == Values{1, 2});
  CHECK(output(nn::SubMConv3D<float>(3, 2, 1, nn::no_bias), true) == Values{1, 4});
  CHECK(output(nn::SparseConv3D<float>(3, 2, 1, 2, 0, nn::no_bias), false) == Values{1, 4});
  CHECK(output(nn::Linear<float>(3, 2, nn::no_bias), false) == Values{1, 2});
  CHECK(output(nn::SparseConvTransposed3D<float>(3, 2, 1, 1, 0, nn::no_bias), false) ==
        Values{1, 2});
  CHECK(output(nn::SparseConvTransposed3D<float>(3, 2, 1, 2, 0, nn::no_bias), false) ==
        Values{1, 4});
}

TEST_CASE("PyTorch's pointwise layers are not taken for spconv's") {
  const Instance exec;
  nn::SubMConv3D<double> layer(3, 2, 1, nn::no_bias);
  const Values values = {1, 2, 3, 4, 5, 6};
  import_weights(exec, layer, {{"weight", {values, {2, 3}}}}, WeightLayout::spconv2);
  CHECK(layer.state(exec).at("weight").values<double>() == values);
  CHECK_FAILS(
      InvalidArgument, "it fits the layout pytorch",
      import_weights(exec, layer, {{"weight", {values, {2, 3, 1}}}}, WeightLayout::spconv2));
}

TEST_CASE("PyTorch's dense layers keep their meaning") {
  const Instance exec;
  // Output 1 reads input 2 of the cell before, and the shape would fit spconv too.
  nn::SubMConv3D<double> cube(3, 3, 3, nn::no_bias);
  import_weights(exec, cube, {{"weight", one_at({3, 3, 3, 3, 3}, {1, 2, 0, 1, 1})}},
                 WeightLayout::pytorch);
  CHECK(values_of(
            cube(exec, make_tensor<double>(on_x({0, 1}), {1, 2, 3, 4, 5, 6}, {}, 3)).tensor()) ==
        Values{0, 0, 0, 0, 3, 0});

  // A ConvTranspose1d of two groups: input 3 feeds the last output of the second, at tap 1.
  nn::SparseConvTransposed3D<double> up(4, 6, {2, 1, 1}, {2, 1, 1}, 0, {false, 2});
  import_weights(exec, up, {{"weight", one_at({4, 3, 2}, {3, 2, 1})}}, WeightLayout::pytorch);
  CHECK(field_of(up(exec, make_tensor<double>(on_x({5}), {1, 2, 3, 4}, {}, 4)).tensor()) ==
        Field{{{0, 10, 0, 0}, Values(6)}, {{0, 11, 0, 0}, {0, 0, 0, 0, 0, 4}}});
}

TEST_CASE("one file may mix layouts") {
  using Layer = nn::SubMConv3D<double>;
  const Instance exec;
  nn::Sequential<double> net(Layer(2, 4, 3, nn::no_bias), Layer(4, 5, 5, nn::no_bias),
                             Layer(5, 4, 3, nn::no_bias), Layer(4, 3, 3, nn::no_bias),
                             Layer(3, 3, 3, nn::no_bias));
  const nn::State source = {{"0.weight", one_at({4, 3, 3, 3, 2}, {1, 2, 0, 0, 1})},
                            {"1.weight", one_at({5, 5, 5, 5, 4}, {2, 0, 0, 1, 1})},
                            {"2.weight", one_at({3, 3, 3, 4, 5}, {2, 0, 0, 1, 1})},
                            {"3.weight", one_at({3, 3, 3, 3, 4}, {2, 0, 0, 1, 1})},
                            {"4.weight", one_at({3, 3, 3, 3, 3}, {1, 1, 2, 0, 0})}};
  CHECK_FAILS(InvalidArgument, "'3.weight' has shape (3, 3, 3, 3, 4), which fits both",
              import_weights(exec, net, source, WeightLayout::spconv2_1));
  ImportOptions options;
  options.layouts = {{"3", WeightLayout::spconv2_0}, {"4", WeightLayout::pytorch}};
  import_weights(exec, net, source, WeightLayout::spconv2_1, options);
  for (const auto& [name, array] : net.state(exec)) {
    CAPTURE(name);
    CHECK(array == one_at(array.shape(), {1, 2, 0, 0, 1}));
  }
  options.layouts["head"] = WeightLayout::pytorch;
  CHECK_FAILS(InvalidArgument, "a layout for 'head'",
              import_weights(exec, net, source, WeightLayout::spconv2_1, options));
}

TEST_CASE("MinkowskiEngine's names are understood and misfits change nothing") {
  const Instance exec;
  nn::Sequential<double> net(nn::SubMConv3D<double>(1, 2, 1), nn::BatchNorm<double>(2, {0}),
                             nn::Linear<double>(2, 1));
  nn::State source = {{"net.0.kernel", {Values{1, 2}, {1, 2}}},
                      {"net.0.bias", {Values{3, 4}, {1, 2}}},
                      {"net.1.bn.weight", nn::Array(Values{2, 1})},
                      {"net.1.bn.bias", nn::Array(Values{0, 1})},
                      {"net.1.bn.running_mean", nn::Array(Values{1, 2})},
                      {"net.1.bn.running_var", nn::Array(Values{1, 4})},
                      {"net.2.linear.weight", {Values{1, 10}, {1, 2}}},
                      {"net.2.linear.bias", nn::Array(Values{100})},
                      {"net.3.kernel", nn::Array()},
                      {"other.kernel", nn::Array()}};
  const nn::State before = net.state(exec);
  CHECK_FAILS(InvalidArgument, "'net.3.kernel' is not in the model",
              import_weights(exec, net, source, WeightLayout::minkowski, {"net."}));
  CHECK_FAILS(InvalidArgument, "'net.0.weight' is missing",
              import_weights(exec, net, source, WeightLayout::spconv1, {"net."}));
  CHECK(net.state(exec) == before);
  import_weights(exec, net, source, WeightLayout::minkowski, {"net.", true});
  net.eval();
  CHECK(item(exec, net(exec, make_tensor<double>(on_x({0}), {1}))) == 136);
  source["net.0.kernel"] = {Values(4), {2, 2}};
  CHECK_FAILS(InvalidArgument, "'net.0.kernel' has shape (2, 2)",
              import_weights(exec, net, source, WeightLayout::minkowski, {"net.", true}));
}

}  // namespace lacuna::test
