// Cases small enough to work by hand, and bad files. tests/models has the whole dialect.

#include "deploy/engine_io.hpp"

namespace lacuna::test {
namespace {

using Ints = OnnxModel::Ints;

std::vector<Values> run(const OnnxModel& model, const SparseTensor<half>& x,
                        std::optional<PointwiseWeights> pointwise = {}) {
  return run_once(load(model.bytes(), {pointwise}), x);
}

OnnxModel one_layer(const Ints& shape, const Values& weights) {
  return {
      {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}}, {{"w", {shape, weights}}}, {"1"}};
}

/// relu(x + conv(x) - 5), along x.
OnnxModel residual_block() {
  return {{{"SparseConvolution",
            {"0", "w", "b"},
            "1",
            {{"subm", 1}, {"groups", 0}, {"activation", std::string("None")}}},
           {"Add", {"0", "1"}, "2"},
           {"Relu", {"2"}, "3"}},
          {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}, {"b", {{1}, {-5}}}},
          {"3"}};
}

OnnxModel down_and_up() {
  const std::string rulebook = "down";
  return {
      {{"SparseConvolution", {"0", "w"}, "1", {{"stride", Ints{2, 1, 1}}, {"rulebook", rulebook}}},
       {"SparseConvolution",
        {"1", "w"},
        "2",
        {{"inverse", 1}, {"stride", Ints{1, 1, 1}}, {"rulebook", rulebook}}},
       {"Add", {"2", "0"}, "3"},
       {"ScatterDense", {"1"}, "4", {{"input_spatial_shape", Ints{4, 1, 1}}}}},
      {{"w", {{1, 2, 1, 1, 1}, {1, 10}}}},
      {"3", "4"}};
}

SparseTensor<half> three_voxels(int extent = 8) {
  return make_tensor<half>(on_x({0, 1, 5}), {1, 2, 4}, {Domain::bounded({extent, 1, 1})});
}

}  // namespace

TEST_CASE("wide layers and grids of depth 1 load and run") {
  for (const int channels : {128, 129, 256}) {
    const OnnxModel model =
        one_layer({channels, 3, 3, 3, channels}, Values(27UL * channels * channels, 1));
    for (const int depth : {1, 2}) {
      const auto x = make_tensor<half>(on_x({0}), Values(channels, 1),
                                       {Domain::bounded({depth, 100, 100})}, channels);
      CHECK(run(model, x)[0] == Values(channels, channels));
    }
  }
}

TEST_CASE("Add and Relu are fused only where nothing else reads between") {
  OnnxModel model = residual_block();
  const auto fused_nodes = [&] {
    Engine<half> engine(Instance(), load(model.bytes()), {{Domain::bounded({8, 1, 1})}});
    const auto x = three_voxels();
    return engine.profile(Instance(), inputs_of(x)).size();
  };
  CHECK(fused_nodes() == 1);
  CHECK(run(model, three_voxels()) == std::vector<Values>{{0, 0, 3}});
  model.outputs = {"3", "2"};
  CHECK(fused_nodes() == 2);
  CHECK(run(model, three_voxels()) == std::vector<Values>{{0, 0, 3}, {-1, 0, 3}});
  model.outputs = {"3", "1"};
  CHECK(fused_nodes() == 2);
  CHECK(run(model, three_voxels()) == std::vector<Values>{{0, 0, 3}, {-2, -2, -1}});
  model.outputs = {"3"};
  model.nodes[0].attributes["activation"] = std::string("ReLU");
  CHECK(run(model, three_voxels()) == std::vector<Values>{{1, 2, 4}});
}

TEST_CASE("an inverse convolution takes its geometry from its rulebook") {
  CHECK(run(down_and_up(), three_voxels()) == std::vector<Values>{{22, 212, 404}, {21, 0, 40, 0}});
  CHECK_FAILS(
      InvalidArgument,
      "node 'n4' (ScatterDense) expects the grid (4, 1, 1), but the input's has become (5, 1, 1)",
      run(down_and_up(), three_voxels(10)));
}

TEST_CASE("1x1x1 weights are read as the caller says, unless both ways agree") {
  const OnnxModel model = one_layer({2, 1, 1, 1, 3}, {1, 2, 3, 4, 5, 6});
  const auto x = make_tensor<half>(on_x({0}), {1, 0, 0}, {}, 3);
  CHECK_FAILS(FileError, "OnnxOptions::pointwise", run(model, x));
  CHECK(run(one_layer({1, 1, 1, 1, 3}, {1, 2, 3}), x)[0] == Values{1});
  CHECK(run(model, x, PointwiseWeights::spconv)[0] == Values{1, 2});
  CHECK(run(model, x, PointwiseWeights::as_shaped)[0] == Values{1, 4});
}

TEST_CASE("a model's groups split the channels") {
  OnnxModel model = one_layer({2, 3, 1, 1, 1}, {0, 2, 0, 0, 3, 0});
  const auto x = make_tensor<half>(on_x({0}), {1, 10}, {}, 2);
  CHECK_FAILS(InvalidArgument, "input '0' has 1 rows of 4 indices and 2 channels", run(model, x));
  model.nodes[0].attributes["groups"] = 2;
  CHECK(run(model, x)[0] == Values{2, 30});
}

TEST_CASE("bad models are refused with the node and the cause") {
  const auto refusal = [](OnnxModel model, const auto& damage) {
    damage(model);
    return error_of<FileError>([&] { load(model.bytes()); });
  };
  const OnnxModel block = residual_block();
  const auto with_attribute = [&](const std::string& name, const auto& value) {
    return refusal(down_and_up(), [&](auto& m) { m.nodes[0].attributes[name] = value; });
  };
  CHECK_THAT(refusal(block, [](auto& m) { m.nodes[1].op = "MaxPool"; }),
             mentions("node 'n2' (MaxPool) is not supported"));
  CHECK_THAT(refusal(block, [](auto& m) { m.nodes[1].inputs[1] = "3"; }),
             mentions("'3', which no earlier node makes; the graph has a cycle"));
  CHECK_THAT(refusal(block, [](auto& m) { m.nodes[1].inputs.pop_back(); }),
             mentions("has 1 inputs, expected 2"));
  CHECK_THAT(refusal(block, [](auto& m) { m.nodes[1].output = "1"; }), mentions("exists already"));
  CHECK_THAT(refusal(block,
                     [](auto& m) {
                       m.nodes[1] = {"ScatterDense", {"1"}, "2"};
                     }),
             mentions("reads the dense value"));
  CHECK_THAT(refusal(block, [](auto& m) { m.outputs.clear(); }), mentions("no outputs"));
  CHECK_THAT(refusal(block, [](auto& m) { m.initializers.erase("b"); }),
             mentions("'b', which is missing"));
  CHECK_THAT(refusal(block,
                     [](auto& m) {
                       m.initializers["b"] = {{2}, {1, 1}};
                     }),
             mentions("bias of 2 channels"));
  CHECK_THAT(refusal(block, [](auto& m) { m.initializers["w"].data_type = 7; }),
             mentions("expected FLOAT16"));
  CHECK_THAT(refusal(block, [](auto& m) { m.initializers["w"].shape[0] = 1 << 30; }),
             mentions("6 bytes of raw data"));
  CHECK_THAT(with_attribute("stride", Ints{0, 1, 1}), mentions("stride 0 on axis 0"));
  CHECK_THAT(with_attribute("stride", Ints{1, 1}), mentions("2 values in stride"));
  CHECK_THAT(with_attribute("padding", Ints{0, 0, 1L << 32}), mentions("overflows int32"));
  CHECK_THAT(with_attribute("kernel_size", Ints{1, 1, 2}), mentions("differs from its weights"));
  CHECK_THAT(refusal(block, [](auto& m) { m.initializers["w"].values[1] = NAN; }),
             mentions("expected finite ones"));
  CHECK_THAT(with_attribute("groups", 2), mentions("2 groups"));
  CHECK_THAT(with_attribute("stride", 2), mentions("stride as INT, expected INTS"));
  CHECK_THAT(refusal(block,
                     [](auto& m) {
                       m.initializers["w"].shape = {1, 1, 1, 1, 3};
                     }),
             mentions("model.onnx: lacuna::Model: node 'n2' (Add) has inputs of 3 and 1 channels"));
  for (const std::string layout : {"NCHW32", "NHWzC"}) {
    CHECK_THAT(
        refusal(down_and_up(), [&](auto& m) { m.nodes[3].attributes["output_layout"] = layout; }),
        mentions("output_layout " + layout));
  }
  const auto with_ending = [&](const char* op, const Ints& dims) {
    return refusal(down_and_up(), [&](auto& m) {
      m.nodes.push_back({op, {"4"}, "5", {{"dims", dims}}});
    });
  };
  CHECK_THAT(with_ending("Transpose", {0, 1, 2, 2, 4}), mentions("each axis once"));
  CHECK_THAT(with_ending("Reshape", {-1, -1}), mentions("at most one -1"));
  CHECK_THAT(with_ending("Reshape", {1, 0}), mentions("positive ones"));
  CHECK_FAILS(FileError, "Git LFS",
              load("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"));
  CHECK_THAT(with_attribute("activation", std::string("Swish")), mentions("activation 'Swish'"));
  CHECK_THAT(with_attribute("rulebook", std::string("other")), mentions("has the rulebook 'down'"));
}

TEST_CASE("a shape that does not fit, or is absurd, is refused before any frame") {
  OnnxModel model = down_and_up();
  model.nodes.push_back({"Reshape", {"4"}, "5", {{"dims", Ints{1, 3, -1}}}});
  model.outputs = {"5"};
  CHECK_FAILS(InvalidArgument, "(Reshape) cannot reshape [1, 1, 4, 1, 1] to [1, 3, -1]",
              run(model, three_voxels()));
  model.nodes[3].attributes.clear();
  CHECK_FAILS(OutOfMemory, "(ScatterDense) would need memory for [1, 1, 1000000000, 2000000000",
              Engine<half>(Instance(), load(model.bytes()), {{Domain::bounded(2'000'000'000)}}));
  CHECK_FAILS(InvalidArgument, "does not say what its grid is",
              Engine<half>(Instance(), load(model.bytes())));
}

TEST_CASE("a model cut short anywhere is refused") {
  const std::string bytes = down_and_up().bytes();
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CHECK_FAILS(FileError, "model.onnx", load(bytes.substr(0, length)));
  }
}

}  // namespace lacuna::test
