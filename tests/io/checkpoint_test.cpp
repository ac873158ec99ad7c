#include "support/fields.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

/// Has every kind of state: moments, running statistics, a dropout seed and a loss scale.
struct Run {
  nn::Sequential<half> network{nn::ConvBlock<half>(3, 8), nn::Dropout<half>(0.2),
                               nn::Linear<half>(8, 2)};
  nn::AdamW<float> optimizer{network.parameters(),
                             {1e-2, 0.1, nn::cosine_schedule(12, 2), 1, 0x1p22, 3}};

  explicit Run(std::uint64_t seed) { network.reset_parameters(Instance(), seed); }

  void train_to(std::int64_t last) {
    const Instance exec;
    while (optimizer.steps() < last) {
      const auto y =
          network(exec, random_tensor<half>(exec, 80, 3, {Domain::bounded(6)}, optimizer.steps()));
      optimizer.minimize(exec, dot(exec, y, y, Total::mean));
    }
  }
  [[nodiscard]] Checkpoint checkpoint() const {
    return make_checkpoint(Instance(), network, optimizer);
  }
};

}  // namespace

TEST_CASE("stopping and resuming gives the bits of an unbroken run") {
  const Scratch directory;
  Run unbroken(1);
  unbroken.train_to(12);
  Run first(1);
  first.train_to(5);
  write_checkpoint(directory.path("run.h5"), first.checkpoint());

  Run second(2);
  restore(Instance(), read_checkpoint(directory.path("run.h5")), second.network, second.optimizer);
  CHECK(second.checkpoint().model != unbroken.checkpoint().model);
  second.train_to(12);
  CHECK(second.checkpoint().model == unbroken.checkpoint().model);
  CHECK(second.checkpoint().optimizer == unbroken.checkpoint().optimizer);
}

TEST_CASE("a file holds the graph under its checksums, or the reason why there is none") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("run.h5");
  Run run(1);
  run.train_to(2);
  write_checkpoint(path, run.checkpoint());
  const auto rebuilt = rebuild<half>(exec, read_checkpoint(path));
  rebuilt->eval();
  run.network.eval();
  const auto x = padded_tensor<half>(1, 50, 3);
  CHECK(values_of((*rebuilt)(exec, x).tensor()) == values_of(run.network(exec, x).tensor()));

  std::string bytes = read_bytes(path);
  bytes.at(bytes.find("DropoutLayer")) ^= 1;
  CHECK_FAILS(FileError, "damaged at /graph", read_checkpoint(directory.write("bad.h5", bytes)));
  write_checkpoint(path, make_checkpoint(exec, nn::ReLU<float>()));
  CHECK_FAILS(FileError, "never been called", rebuild<float>(exec, read_checkpoint(path)));
}

TEST_CASE("a checkpoint that does not fit changes neither model nor optimiser") {
  const Instance exec;
  Run trained(1);
  trained.train_to(3);
  Run run(2);
  const Checkpoint before = run.checkpoint();
  Checkpoint other = trained.checkpoint();
  other.source = "other.h5";
  other.optimizer["second_moment.2.bias"] = nn::Array(Values(3));
  CHECK_FAILS(FileError,
              "'second_moment.2.bias' has shape (3), expected (2), in /optimizer of other.h5",
              restore(exec, other, run.network, run.optimizer));
  other.model.erase("2.weight");
  CHECK_FAILS(FileError, "'2.weight' is missing, in /model", restore(exec, other, run.network));
  nn::SGD sgd(run.network.parameters(), {0.1}, 0.9);
  CHECK_FAILS(FileError, "'velocity.0.0.weight' is missing",
              restore(exec, trained.checkpoint(), run.network, sgd));
  CHECK_FAILS(FileError, "build any other network yourself",
              rebuild<half>(exec, make_checkpoint(exec, trained.network, SaveGraph::no)));
  other.architecture = nn::UNet<half>({1, 1, {2, 2}, {2}, 64}).architecture();
  other.architecture.settings["encoder"] = nn::Array(std::vector{4096, 4096});
  CHECK_FAILS(FileError, "'encoder' and 'blocks' ask for", rebuild<half>(exec, other));
  other.architecture = nn::UNet<half>({1, 1, {2, 2}, {64}, 1}).architecture();
  other.architecture.settings["outputs"] = nn::Array(std::vector{1 << 20});
  CHECK_FAILS(FileError, "'outputs'", rebuild<half>(exec, other));
  other.architecture = {"CenterPointBackbone", {{"inputs", nn::Array(std::vector{1 << 20})}}};
  CHECK_FAILS(FileError, "'inputs' asks for", rebuild<half>(exec, other));
  CHECK(run.checkpoint().model == before.model);
  CHECK(run.checkpoint().optimizer == before.optimizer);
}

FOR_EACH_TYPE("sparse tensors come back with their sets") {
  const Instance exec;
  const Scratch directory;
  const SetOptions options{{Axis::periodic(4), Axis::unbounded(), Axis::bounded(9)}, 3, {1, 2, 4}};
  const auto x = padded_tensor<TestType>(1, 50, 3, options);
  const auto pooled = global_sum_pool(exec, x);
  Checkpoint saved;
  saved.tensors = {{"x", tensor_state(exec, x)},
                   {"pooled", tensor_state(exec, pooled)},
                   {"empty", tensor_state(exec, padded_tensor<TestType>(1, 0, 2))}};
  write_checkpoint(directory.path("x.h5"), saved);
  Checkpoint read = read_checkpoint(directory.path("x.h5"));
  CHECK(read.tensors == saved.tensors);

  const auto back = restore_tensor<TestType>(exec, read, "x");
  CHECK(cells_of(back.coords()) == cells_of(x.coords()));
  CHECK(values_of(back) == values_of(x));
  CHECK(back.coords().domain() == options.domain);
  CHECK(back.coords().stride() == options.stride);
  CHECK(back.coords().batch_size() == 3);
  CHECK(same_coords(restore_tensor<double>(exec, read, "pooled"), pooled));
  CHECK(restore_tensor<TestType>(exec, read, "empty").channels() == 2);
  CHECK_FAILS(FileError, "no such tensor, in /tensors/y",
              restore_tensor<TestType>(exec, read, "y"));
  read.tensors["x"]["extent"] = nn::Array(std::vector{2, 0, 9});
  CHECK_FAILS(FileError, "outside the domain", restore_tensor<TestType>(exec, read, "x"));
}

TEST_CASE("arrays larger than a chunk come back whole") {
  const Scratch directory;
  std::vector<std::int64_t> numbers(3 * 700'001);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<std::int64_t>(i) << 30;
  Checkpoint saved;
  saved.extras = {{"wide", nn::Array(numbers, {3, 700'001})},
                  {"tall", nn::Array(numbers, {700'001, 3})}};
  write_checkpoint(directory.path("big.h5"), saved);
  const bool is_whole = read_checkpoint(directory.path("big.h5")).extras == saved.extras;
  CHECK(is_whole);
  saved.extras["a/b"] = nn::Array();
  CHECK_FAILS(FileError, "/extras/a/b", write_checkpoint(directory.path("big.h5"), saved));
}

TEST_CASE("a checkpoint of format version 1 opens whole") {
  const Instance exec;
  const Checkpoint stored = read_checkpoint(beside_tests("checkpoint_v1.h5"));
  const auto network = rebuild<double>(exec, stored);
  nn::AdamW optimizer(network->parameters());
  restore(exec, stored, *network, optimizer);
  CHECK(optimizer.steps() == 3);
  CHECK(stored.extras.at("class_ids").values<int>() == std::vector{7, 40});

  // The output was computed in double when the file was written.
  network->eval();
  const auto y = (*network)(exec, restore_tensor<double>(exec, stored, "input"));
  CHECK(y.tensor().rows(exec) == 40);
  check_field(y.tensor(), field_of(restore_tensor<double>(exec, stored, "output")), 1000);
}

TEST_CASE("a checkpoint of format version 1 that two ranks wrote opens whole") {
  const Checkpoint stored = read_checkpoint(beside_tests("checkpoint_v1_ranks.h5"));
  const auto x = restore_tensor<float>(Instance(), stored, "x");
  CHECK(x.coords().domain() == Domain::periodic(4));
  CHECK(cells_of(x.coords()) == Cells{{0, 0, 0, 0}, {0, 0, 1, 2}, {0, 1, 0, 0}, {0, 1, 1, 2}});
  CHECK(values_of(x) == Values{1, 2, 3, 4, 5, 6, 2, 2, 3, 4, 5, 7});
  CHECK(values_of(restore_tensor<float>(Instance(), stored, "points")) == Values{1, 2});
}

}  // namespace lacuna::test
