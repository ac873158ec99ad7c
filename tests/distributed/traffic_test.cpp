// Counts what the library asks of MPI, through its profiling interface.

#include "distributed/collectives.hpp"
#include "distributed/ranks.hpp"
#include "distributed/transport.hpp"

#include <atomic>
#include <string_view>

namespace {

std::atomic<int> collectives{0};
std::atomic<int> messages{0};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define COUNT_IN(counter, function, parameters, arguments) \
  int MPI_##function parameters {                          \
    ++counter;                                             \
    return PMPI_##function arguments;                      \
  }
COUNT_IN(messages, Isend,
         (const void* a, int b, MPI_Datatype c, int d, int e, MPI_Comm f, MPI_Request* g),
         (a, b, c, d, e, f, g))
COUNT_IN(messages, Issend,
         (const void* a, int b, MPI_Datatype c, int d, int e, MPI_Comm f, MPI_Request* g),
         (a, b, c, d, e, f, g))
COUNT_IN(collectives, Iallreduce,
         (const void* a, void* b, int c, MPI_Datatype d, MPI_Op e, MPI_Comm f, MPI_Request* g),
         (a, b, c, d, e, f, g))
COUNT_IN(collectives, Allreduce,
         (const void* a, void* b, int c, MPI_Datatype d, MPI_Op e, MPI_Comm f), (a, b, c, d, e, f))
COUNT_IN(collectives, Alltoall,
         (const void* a, int b, MPI_Datatype c, void* d, int e, MPI_Datatype f, MPI_Comm g),
         (a, b, c, d, e, f, g))
COUNT_IN(collectives, Bcast, (void* a, int b, MPI_Datatype c, int d, MPI_Comm e), (a, b, c, d, e))
COUNT_IN(collectives, Barrier, (MPI_Comm a), (a))
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)

namespace lacuna::test {
namespace {

struct Traffic {
  int collectives;  ///< MPI's own, and the reductions that the library makes of messages
  int messages;
};

/// A communicator on which no rank votes merely because another is slow.
Communicator patient_ranks() {
  Communicator ranks = make_communicator(MPI_COMM_WORLD);
  detail::Transport::of(ranks).protocol.patience = std::chrono::minutes(10);
  return ranks;
}

template <class Action>
Traffic traffic_of(const Communicator& ranks, const Action& action) {
  const auto so_far = [&] {
    const auto& uses = detail::Transport::of(ranks).protocol.uses_of_channel;
    return Traffic{
        collectives + static_cast<int>(uses[static_cast<int>(detail::Channel::reduction)]),
        messages};
  };
  const Traffic before = so_far();
  action();
  return {so_far().collectives - before.collectives, so_far().messages - before.messages};
}

/// Each rank has a strip of a sloping sheet.
SparseTensor<float> sheet(const Communicator& ranks, int height) {
  Cells cells;
  for (int x = 21 * ranks.rank(); x < 21 * (ranks.rank() + 1); ++x) {
    for (int y = 0; y < 20; ++y) cells.push_back({0, x, y, height + (x + y) / 3});
  }
  return make_tensor(cells, Values(cells.size(), 1), {{}, 1, 1, false, ranks});
}

struct PlainUNet : nn::Module<float> {
  using Layer = nn::Module<float>;
  std::vector<Layer*> layers;

  PlainUNet() {
    const auto keep = [this](auto layer) {
      layers.push_back(&this->add(std::to_string(layers.size()), std::move(layer)));
    };
    for (int level = 0; level < 2; ++level) {
      keep(nn::SubMConv3D<float>(1, 1));
      keep(nn::SparseConv3D<float>(1, 1, 3, 2, 1));
    }
    for (int level = 0; level < 2; ++level) {
      keep(nn::SubMConv3D<float>(1, 1));
      keep(nn::SparseInverseConv3D<float>(1, 1, 3));
    }
    keep(nn::SubMConv3D<float>(1, 1));
  }

  Variable<float> forward(const Instance& exec, const Variable<float>& x) override {
    std::vector<Variable<float>> values = {x};
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const auto y = activate(exec, (*layers[i])(exec, values.back()), Activation::relu());
      values.push_back(i == 5 || i == 7 ? y + values[8 - i] : y);
    }
    return values.back();
  }
};

}  // namespace

TEST_CASE("a U-Net makes few collectives on new cells, and one on old ones", "[traffic]") {
  const Instance exec;
  const Communicator ranks = patient_ranks();
  PlainUNet network;
  network.reset_parameters(exec, 1);
  std::optional<SparseTensor<float>> x;
  const Traffic first = traffic_of(ranks, [&] { network(exec, x.emplace(sheet(ranks, 0))); });
  CHECK(first.collectives == 6);
  const Traffic again = traffic_of(ranks, [&] { network(exec, *x); });
  CHECK(again.collectives == 1);
  CHECK(again.messages > 0);
  CHECK(again.messages <= 2 * 9);

  // Carrying fields over to a grid that has moved a little needs no search for owners.
  const auto moved = sheet(ranks, 1);
  CHECK(traffic_of(ranks, [&] { reindex_map(exec, x->coords(), moved.coords()); }).collectives ==
        1);
  const auto far = sheet(ranks, 100);
  CHECK(traffic_of(ranks, [&] { reindex_map(exec, x->coords(), far.coords()); }).collectives == 2);
}

TEST_CASE("elementwise operations and constructors send nothing", "[traffic]") {
  const Instance exec;
  const Communicator ranks = patient_ranks();
  const auto x = sheet(ranks, 0);
  nn::Linear<float> linear(1, 2);
  linear.reset_parameters(exec, 1);
  const Traffic traffic = traffic_of(ranks, [&] {
    const auto y = x.with_features(Matrix<float>("y", x.capacity(), 1));
    const auto leaf = Variable<float>::leaf(exec, add(exec, x, y));
    linear(exec, activate(exec, leaf * leaf, Activation::relu()));
    convert<half>(exec, scale(exec, x, 2));
  });
  CHECK(traffic.collectives == 0);
  CHECK(traffic.messages == 0);
}

TEST_CASE("a norm makes one sum, and cached maps plan nothing", "[traffic]") {
  const Instance exec;
  const Communicator ranks = patient_ranks();
  const auto x = sheet(ranks, 0);
  nn::BatchNorm<float> norm(1);
  CHECK(traffic_of(ranks, [&] { norm(exec, x); }).collectives == 2);

  const auto balanced = balanced_coords(exec, x.coords());
  const auto resample = [&] {
    ranks.together([&] {
      upsample(exec, downsample(exec, x, 2), 2, x.coords(), Interpolation::trilinear);
      reindex(exec, x, balanced);
    });
  };
  resample();
  const Traffic again = traffic_of(ranks, resample);
  CHECK(again.collectives == 1);
  CHECK(again.messages <= 3 * 2);
}

TEST_CASE("a weight gradient is computed while the next sum travels", "[traffic]") {
  namespace tools = Kokkos::Tools::Experimental;
  const Instance exec;
  const Communicator ranks = patient_ranks();
  static int resumed = 0;
  const auto rule = [&](const Instance& on, const Variable<float>& upstream,
                        InputGradients<>& gradients) {
    tools::set_push_region_callback([](const char* label) {
      resumed += std::string_view(label) == "lacuna::convolve_weight_gradient" ? 1 : 0;
    });
    sum_of_ranks(on, ranks, make_row_tensor(on, Matrix<float>("zero", 1, 1)));
    tools::set_push_region_callback(nullptr);
    gradients.set(0, upstream);
  };
  const auto x = Variable<float>::leaf(exec, sheet(ranks, 0));
  nn::SubMConv3D<float> layer(1, 1);
  backward(exec, total(exec, layer(exec, record(exec, "summing", x.tensor(), {x}, rule))));
  CHECK(resumed == (ranks.is_distributed() ? 1 : 0));
  // With ones on both sides, the taps' gradients add up to the number of pairs.
  CHECK(item(exec, total(exec, layer.weight().gradient().value())) ==
        static_cast<double>(KernelMap<>(exec, x.coords(), Geometry::submanifold(3)).pairs(exec)));
}

TEST_CASE("a short sum takes at most four messages on any number of ranks", "[trees]") {
  const Communicator ranks = patient_ranks();
  const std::int64_t rank = ranks.rank();
  const std::int64_t size = ranks.size();
  detail::Tally tally;
  const auto count = [&] { tally = detail::tally(ranks, "count", 2 * rank + 1, rank % 20); };
  CHECK(traffic_of(ranks, count).messages <= 4);
  CHECK(tally.before == rank * rank);
  CHECK(tally.total == size * size);
  CHECK(tally.most == std::min<std::int64_t>(size - 1, 19));

  for (const int length : {3, 5001}) {
    std::vector<std::int64_t> values(length);
    std::vector<std::int64_t> expected(length);
    for (int i = 0; i < length; ++i) {
      values[i] = i * (2 * rank + 1);
      expected[i] = i * size * size;
    }
    detail::all_reduce(ranks, "sum", values, detail::Combine::sum);
    CHECK((values == expected));
  }
}

}  // namespace lacuna::test
