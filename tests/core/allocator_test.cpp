#include "core/pool.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <limits>
#include <map>

namespace lacuna::test {
namespace {

using Space = DefaultDevice::memory_space;

const SetOptions box{Domain::bounded(16)};
const Geometry down = Geometry::strided(3, 2, 1);

/// Fills blocks with NaNs as they come and go, so that a use outside their life shows in results.
class CountingAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, void* stream) override {
    if (calls >= refuses_from && throws) throw std::runtime_error("the arena is full");
    if (calls >= refuses_from) return nullptr;
    ++calls;
    char* const data = static_cast<char*>(Space().allocate(bytes + offset)) + offset;
    poison(data, bytes);
    blocks[data] = {bytes, stream};
    return data;
  }

  void deallocate(void* data, std::size_t bytes, void* stream) noexcept override {
    const auto block = blocks.find(static_cast<char*>(data));
    if (block == blocks.end() || block->second != std::pair(bytes, stream)) {
      ++wrong_returns;
      return;
    }
    poison(block->first, bytes);
    Space().deallocate(block->first - offset, bytes + offset);
    blocks.erase(block);
  }

  [[nodiscard]] std::size_t live_bytes() const {
    std::size_t bytes = 0;
    for (const auto& block : blocks) bytes += block.second.first;
    return bytes;
  }

  [[nodiscard]] bool owns(const void* data) const {
    return blocks.count(static_cast<char*>(const_cast<void*>(data))) == 1;
  }

  [[nodiscard]] bool has_all_back() const { return blocks.empty() && wrong_returns == 0; }

  std::map<char*, std::pair<std::size_t, void*>> blocks;
  int calls = 0;
  int wrong_returns = 0;
  int refuses_from = std::numeric_limits<int>::max();
  bool throws = false;
  std::size_t offset = Allocator::alignment;  ///< so that blocks are aligned no better than that

 private:
  static void poison(char* data, std::size_t bytes) {
    Kokkos::deep_copy(Vector<char>(data, bytes), static_cast<char>(-1));
  }
};

struct WithAllocator {
  WithAllocator() { set_allocator(allocator); }
  ~WithAllocator() { set_allocator(nullptr); }
  WithAllocator(const WithAllocator&) = delete;
  WithAllocator& operator=(const WithAllocator&) = delete;

  std::shared_ptr<CountingAllocator> allocator = std::make_shared<CountingAllocator>();
};

SparseTensor<float> input(int rows = 300) {
  return random_tensor<float>(Instance(), rows, 3, box, 1);
}

Values convolved() { return values_of(convolve(Instance(), input(), unit_weights(3, 4, 3), down)); }

}  // namespace

TEST_CASE_METHOD(WithAllocator, "results, sets and maps come from the caller's allocator") {
  const std::size_t before = memory_usage().live_bytes;
  {
    const auto x = input();
    const auto y = convolve(Instance(), x, unit_weights(3, 4, 3), down);
    CHECK(allocator->owns(y.features().data()));
    CHECK(allocator->owns(y.coords().coordinates().data()));
    CHECK(memory_usage().live_bytes - before == allocator->live_bytes());
    const std::size_t with_map = allocator->live_bytes();
    x.coords().clear_cache();
    CHECK(allocator->live_bytes() < with_map);
  }
  CHECK(allocator->has_all_back());
  CHECK(memory_usage().cached_bytes == 0);
}

TEST_CASE_METHOD(WithAllocator, "a block goes back to the allocator with its last View") {
  Matrix<float> features = input().features();
  CHECK(features.use_count() == 1);
  CHECK(features.label() == "lacuna::pool");
  auto column = Kokkos::subview(features, Kokkos::ALL, 1);
  features = {};
  CHECK(allocator->blocks.size() == 1);
  column = {};
  CHECK(allocator->has_all_back());
}

TEST_CASE_METHOD(WithAllocator, "the pool keeps a caller's blocks for as long as it is asked to") {
  const auto block = [] { return detail::lease<DefaultDevice>(Instance(), "test", 4096); };
  auto& pool = detail::pool<DefaultDevice>();
  pool.keep_callers_blocks();
  for (int i = 0; i < 3; ++i) block();
  CHECK(allocator->calls == 1);
  {
    const auto reused = block();
    block();
    pool.retire_blocks();
    CHECK(allocator->blocks.size() == 1);
  }
  block();
  CHECK(allocator->has_all_back());
}

TEST_CASE_METHOD(WithAllocator, "training gives the same bits with any allocator") {
  const auto train = [] {
    const Instance exec;
    const auto x = input();
    nn::UNet<float> network({3, 2, {8, 8}, {8}, 1});
    network.reset_parameters(exec, 1);
    nn::AdamW optimizer(network.parameters());
    for (int step = 0; step < 2; ++step) {
      const auto y = network(exec, x);
      optimizer.minimize(exec, total(exec, y * y));
    }
    return values_of(network(exec, x).tensor());
  };
  const Values with_callers = train();
  CHECK(allocator->has_all_back());
  set_allocator(nullptr);
  CHECK(train() == with_callers);
}

TEST_CASE_METHOD(WithAllocator, "an engine takes its memory from the allocator once") {
  {
    const Instance exec;
    const auto x = input();
    nn::ConvBlock<float> block(3, 8);
    block.eval();
    const Model model = trace(exec, block, x);
    const std::size_t before = allocator->live_bytes();
    Engine<float> engine(exec, model);
    engine.run(exec, {{x.coords().coordinates(), x.features()}});
    CHECK(engine.memory_bytes() > 0);
    CHECK(allocator->live_bytes() - before == engine.memory_bytes());
    const int calls = allocator->calls;
    engine.run(exec, {{x.coords().coordinates(), x.features()}});
    CHECK(allocator->calls == calls);
  }
  CHECK(allocator->has_all_back());
}

TEST_CASE_METHOD(WithAllocator, "an allocator that refuses at any point gives OutOfMemory") {
  const Values expected = convolved();
  const int calls = allocator->calls;
  for (int granted = 0; granted < calls; ++granted) {
    allocator->refuses_from = allocator->calls + granted;
    allocator->throws = granted % 2 == 1;
    CHECK_FAILS(OutOfMemory, allocator->throws ? "the arena is full" : "out of memory",
                convolved());
    REQUIRE(allocator->has_all_back());
  }
  allocator->refuses_from = std::numeric_limits<int>::max();
  CHECK(convolved() == expected);
}

TEST_CASE_METHOD(WithAllocator, "a misaligned block is refused and given back") {
  const std::size_t before = memory_usage().live_bytes;
  allocator->offset = 4;
  CHECK_FAILS(InvalidArgument, "expected a multiple of 16", input());
  CHECK(allocator->has_all_back());
  CHECK(memory_usage().live_bytes == before);
}

TEST_CASE_METHOD(WithAllocator, "the memory limit holds for the caller's allocator") {
  set_memory_limit(memory_usage().live_bytes + 100);
  CHECK_FAILS(OutOfMemory, "a limit of", input());
  set_memory_limit(0);
  CHECK(allocator->has_all_back());
}

TEST_CASE("blocks outlive a change of allocator, and go back to their own") {
  Matrix<float> pooled = input().features();
  const Values expected = download(pooled);
  std::weak_ptr<CountingAllocator> first;
  Matrix<float> of_first;
  {
    const WithAllocator scope;
    first = scope.allocator;
    of_first = input().features();
  }
  const WithAllocator second;
  CHECK(download(pooled) == expected);
  CHECK(download(of_first) == expected);
  CHECK_FALSE(first.expired());
  pooled = of_first = {};
  CHECK(first.expired());
  CHECK(second.allocator->has_all_back());
  CHECK(memory_usage().cached_bytes == 0);
}

}  // namespace lacuna::test
