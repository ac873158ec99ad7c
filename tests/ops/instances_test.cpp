// Where work is launched, what it is called, and when the host waits, seen through Kokkos Tools.

#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <set>
#include <thread>

namespace lacuna::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

struct Events {
  std::set<std::string> labels;
  std::set<std::uint32_t> instances;
  int waits = 0;  ///< copies and reductions to the host
  std::set<std::string> fences;
  std::set<std::string> allocations;
};
Events events;

template <class Action>
Events observe(const Action& action) {
  events = {};
  const auto launch = [](const char* label, std::uint32_t instance, std::uint64_t* /*id*/) {
    // Kokkos 3.4 reports an empty launch of its own whenever it frees a View of a class type.
    if (std::string(label).rfind("Kokkos::View::destruction", 0) == 0) return;
    events.labels.insert(label);
    events.instances.insert(instance);
    for (const char* const copy : {"lacuna::CoordinateSet::report", "lacuna::transfer"}) {
      if (std::string(label) == copy) ++events.waits;
    }
  };
  tools::set_begin_parallel_for_callback(launch);
  tools::set_begin_parallel_scan_callback(launch);
  tools::set_begin_parallel_reduce_callback(
      [](const char* label, std::uint32_t instance, std::uint64_t* /*id*/) {
        events.labels.insert(label);
        events.instances.insert(instance);
        ++events.waits;
      });
  tools::set_begin_fence_callback([](const char* label, auto... /*instance*/) {
    // Kokkos adds fences of its own around every launch while a tool listens.
    if (std::string(label).find("Profile Tool Fence") == std::string::npos)
      events.fences.insert(label);
  });
  tools::set_push_region_callback([](const char* label) { events.labels.insert(label); });
  tools::set_begin_deep_copy_callback([](auto... /*copy*/) { ++events.waits; });
  tools::set_allocate_data_callback([](auto /*space*/, const char* label, auto... /*memory*/) {
    // Kokkos has scratch space of its own for teams and reductions.
    if (std::string(label).rfind("Kokkos::", 0) != 0) events.allocations.insert(label);
  });
  action();
  tools::set_callbacks({});
  return events;
}

/// A stream of its own where the backend has them.
Instance new_instance() {
#if defined(KOKKOS_ENABLE_CUDA)
  return Kokkos::Experimental::partition_space(Instance(), std::vector<int>{1})[0];
#else
  return {};
#endif
}

const Geometry same = Geometry::submanifold(3);
const Geometry down = Geometry::strided(3, 2, 1);

Events observe_operations(const Instance& exec) {
  const auto cells = upload_cells(on_x({0, 1, 2}));
  const auto values = upload<Matrix<float>>(Values{1, 2, 4}, 3, 1);
  const auto weights = unit_weights(3);
  Matrix<float> sums;
  Events seen = observe([&] {
    const auto x = make_sparse_tensor(exec, cells, values, {Domain::bounded(4)}, Repeats::sum);
    const auto y = convolve(exec, x, weights, same);
    sums = y.features();
    const auto batch = collate<float, DefaultDevice>(exec, {x, add(exec, x, y)});
    from_dense(exec, to_dense(exec, sample(exec, convolve(exec, batch, weights, down), 1)));
  });
  CHECK(download(sums) == Values{3, 7, 6});
  return seen;
}

Events observe_training_step(const Instance& exec) {
  const auto x = random_tensor<half>(exec, 200, 3, {Domain::bounded(8), 2}, 1);
  const auto labels = upload<Vector<std::int32_t>>(Values(400, 1), 400);
  nn::UNet<half> network({3, 2, {8, 8}, {8}, 1});
  nn::AdamW optimizer(network.parameters());
  return observe([&] {
    const auto y = network(exec, x);
    const auto pooled = global_max_pool(exec, average_pool(exec, y * y, down));
    optimizer.minimize(exec, cross_entropy(exec, y, labels) + 0.5 * total(exec, pooled));
  });
}

}  // namespace

TEST_CASE("every launch is labelled") {
  for (const Events& seen : {observe_operations(Instance()), observe_training_step(Instance())}) {
    CHECK(seen.labels.size() > 10);
    for (const std::string& label : seen.labels) CHECK(label.substr(0, 8) == "lacuna::");
  }
}

TEST_CASE("every launch is on the caller's instance") {
  if (skips_on_cpu("a CPU has one instance")) return;
  const Instance exec = new_instance();
  for (const Events& seen : {observe_operations(exec), observe_training_step(exec)})
    CHECK(seen.instances == std::set<std::uint32_t>{tools::device_id(exec)});
}

TEST_CASE("every allocation is labelled") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 200, 3, {Domain::bounded(8)}, 1);
  release_cached_memory();
  const Events seen = observe([&] {
    nn::UNet<float> network({3, 2, {8, 8}, {8}, 1});
    nn::AdamW(network.parameters()).minimize(exec, total(exec, network(exec, x)));
  });
  CHECK_FALSE(seen.allocations.empty());
  for (const std::string& label : seen.allocations) CHECK(label.substr(0, 8) == "lacuna::");
}

TEST_CASE("tensors on one set are combined with no lookup and no wait") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 200, 3, {Domain::bounded(8)}, 1);
  const Events seen = observe([&] { concatenate(exec, add(exec, x, x), maximum(exec, x, x)); });
  CHECK(seen.labels == std::set<std::string>{"lacuna::elementwise", "lacuna::stack_channels"});
  CHECK(seen.waits == 0);
}

TEST_CASE("with capacities nothing is read back until the end") {
  if (skips_on_cpu("a CPU never runs ahead of the host")) return;
  const Instance exec;
  const auto source = random_tensor<half>(exec, 500, 8, {Domain::bounded(16)}, 1);
  const auto weights = unit_weights<half>(3, 8, 8);
  const auto network = [&](bool defers) {
    auto x = make_sparse_tensor(exec, source.coords().coordinates(), source.features(),
                                {{}, 1, 1, defers});
    for (int level = 0; level < 3; ++level) {
      const auto room = defers ? std::optional(2000) : std::nullopt;
      x = convolve(exec, convolve(exec, x, weights, same), weights, down,
                   output_coords(exec, x.coords(), down, room));
    }
  };
  network(true);  // fills the pool
  const Events deferred = observe([&] { network(true); });
  CHECK(deferred.waits == 0);
  if (std::getenv("LACUNA_EXACT_ALLOCATIONS") == nullptr) CHECK(deferred.fences.empty());
  CHECK(observe([&] { network(false); }).waits == 4);
}

#if defined(KOKKOS_ENABLE_CUDA)
TEST_CASE("two threads and instances share one set at once") {
  const Weights<half> weights("weights", 16, 3, 3, 3, 16);
  fill_random(Instance(), weights, 1, 0.2);
  const auto run = [&](const Instance& exec, const SparseTensor<half>& x) {
    const auto y = convolve(exec, convolve(exec, x, weights, same), weights, down);
    exec.fence();
    return y;
  };
  const auto make_input = [] {
    return random_tensor<half>(Instance(), 20'000, 16, {Domain::bounded(40)}, 1);
  };
  const Values expected = values_of(run(Instance(), make_input()));
  const Instance first = new_instance();
  const Instance second = new_instance();
  for (int round = 0; round < 5; ++round) {
    const auto x = make_input();
    Kokkos::fence();
    std::optional<SparseTensor<half>> theirs;
    std::thread other([&] { theirs = run(second, x); });
    const auto ours = run(first, x);
    other.join();
    const bool are_right = values_of(ours) == expected && values_of(*theirs) == expected;
    CHECK(are_right);
  }
}

TEST_CASE("a result that another instance is reading is not reused under it") {
  const Instance maker = new_instance();
  const Instance reader = new_instance();
  const auto source = random_tensor<double>(maker, 200'000, 64, {Domain::bounded(64)}, 1);
  const auto weights = unit_weights<double>(3, 64, 64);
  const auto read_late = [&] {
    std::optional x = scale(maker, source, 2);
    Kokkos::fence();
    for (int i = 0; i < 10; ++i) convolve(reader, source, weights, same);  // keeps it busy
    const auto read = scale(reader, *x, 1);
    x.reset();
    scale(maker, source, -1);
    return values_of(read);
  };
  read_late();  // fills the pool, whose allocations may fence
  const bool is_right = read_late() == values_of(scale(maker, source, 2));
  CHECK(is_right);
}
#endif

TEST_CASE("host tensors convolve on the host in a build for a GPU") {
  if (skips_on_cpu("all tensors are host tensors")) return;
  const Exec<HostDevice> host;
  const auto x = to_host(Instance(), make_tensor(on_x({0, 1, 2}), {1, 2, 4}));
  const Weights<float, HostDevice> weights("weights", 1, 3, 3, 3, 1);
  Kokkos::deep_copy(weights, 1.0F);
  KernelChoice choice;
  ConvOptions<float, HostDevice> options;
  options.report = &choice;
  CHECK(download(convolve(host, x, weights, same, options).features()) == Values{3, 7, 6});
  CHECK_THAT(to_string(choice.kernel), mentions("simd"));
}

}  // namespace lacuna::test
