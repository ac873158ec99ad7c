#include "support/differences.hpp"
#include "support/fields.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

template <class T>
struct Student {
  nn::Sequential<T> network{nn::ConvBlock<T>(3, 16), nn::ResidualBlock<T>(16, 32),
                            nn::Linear<T>(32, 16)};
  nn::AdamW<float> optimizer{network.parameters(), {0.01}};
  SparseTensor<T> x = padded_tensor<T>(1, 200, 3, {Domain::bounded(7)});
  SparseTensor<T> wanted = padded_like<T>(2, x.coords(), 16);

  Student() { network.reset_parameters(Instance(), 1); }

  /// Returns the last loss.
  double learn(int steps) {
    const Instance exec;
    double last = 0;
    for (int step = 0; step < steps; ++step) {
      network.clear_gradients();
      const auto error = network(exec, x) - Variable<T>(exec, wanted);
      const auto loss = dot(exec, error, error);
      backward(exec, loss);
      optimizer.step(exec);
      last = item(exec, loss);
    }
    return last;
  }
};

}  // namespace

TEST_CASE("masked convolution has right first and second derivatives") {
  const Instance exec;
  const Geometry geometry = Geometry::strided(2, 2);
  const auto x = padded_tensor<double>(1, 40, 6, {Domain::bounded(5)});
  const auto weights = padded_like<double>(2, row_list(exec, std::int64_t{5} * 8), 6);
  RecordedConvOptions<double> options;
  options.mask = choose_mask(exec, Matrix<double>(weights.features().data(), 5, 48));
  const auto layer = [&](const Inputs& leaves) {
    return convolve(exec, leaves[0], leaves[1], geometry, options);
  };
  check_twice({x, weights}, layer);
  const Inputs leaves = leaves_of({x, weights});
  const Value slopes = gradients(exec, project(layer(leaves), 3), leaves)[1];
  CHECK(is_2_4(exec, Matrix<double>(slopes.features().data(), 5, 48)));
}

TEMPLATE_TEST_CASE("a pruned network recovers under its masks, and folds with them", "", half,
                   bfloat16) {
  const Instance exec;
  Student<TestType> student;
  const double dense = student.learn(40);
  REQUIRE(student.network.prune_2_4(exec) == 4);
  const nn::Array mask = student.network.state(exec).at("2.weight_mask");
  const double pruned = student.learn(1);
  CHECK(pruned > 1.5 * dense);
  CHECK(student.learn(40) < 0.5 * pruned);
  CHECK(student.network.state(exec).at("2.weight_mask") == mask);
  CHECK_THAT(student.network.summary(), mentions("Linear(32 -> 16, 2:4)"));

  student.network.eval();
  const Values plain = values_of(student.network(exec, student.x).tensor());
  student.network.fold_batch_norms(exec);
  CHECK_THAT(values_of(student.network(exec, student.x).tensor()),
             Catch::Matchers::Approx(plain).margin(16 * std::numeric_limits<TestType>::epsilon()));
}

TEST_CASE("masks are part of the state") {
  const Instance exec;
  Student<half> student;
  const nn::State unpruned = student.network.state(exec);
  student.learn(3);
  student.network.prune_2_4(exec);
  student.learn(3);
  Checkpoint checkpoint = make_checkpoint(exec, student.network, student.optimizer);
#if defined(LACUNA_ENABLE_HDF5)
  const Scratch directory;
  write_checkpoint(directory.path("pruned.h5"), checkpoint);
  checkpoint = read_checkpoint(directory.path("pruned.h5"));
#endif
  Student<half> resumed;
  restore(exec, checkpoint, resumed.network, resumed.optimizer);
  CHECK(resumed.learn(3) == student.learn(3));
  const nn::State pruned = resumed.network.state(exec);
  CHECK((pruned == student.network.state(exec)));

  nn::State damaged = unpruned;
  damaged["2.weight_mask"] = nn::Array(std::vector<std::int32_t>(32, 0x3333), {4, 8});
  CHECK_FAILS(InvalidArgument, "'2.weight_mask' has 13107 at place 0",
              resumed.network.load_state(exec, damaged));
  CHECK((resumed.network.state(exec) == pruned));
  resumed.network.load_state(exec, unpruned);
  CHECK((resumed.network.state(exec) == unpruned));
}

}  // namespace lacuna::test
