#include "nn/equal_ranks.hpp"

#include "core/chunks.hpp"
#include "core/draw.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "distributed/collectives.hpp"

#include <string_view>

namespace lacuna::detail {
namespace {

std::uint64_t with_bytes(std::uint64_t digest, std::string_view bytes) {
  for (const unsigned char byte : bytes) digest = mix(digest + byte + 1);
  return digest;
}

std::uint64_t with_form(std::uint64_t digest, const std::string& name, const nn::Shape& shape) {
  for (const std::int64_t extent : shape) digest = draw(digest, extent);
  return with_bytes(digest, name);
}

template <class Real>
struct HashedArray {
  const Real* values;
  std::int64_t size;
  std::int64_t first_chunk = 0;
};

/// Gives 32 bits, so that the sum over all chunks cannot overflow.
template <class Real>
struct HashChunk {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

  KOKKOS_INLINE_FUNCTION std::int64_t operator()(std::int64_t chunk, const HashedArray<Real>& array,
                                                 std::int64_t at, std::int64_t end) const {
    std::uint64_t hash = chunk;
    for (; at < end; ++at)
      hash += mix(bit_cast<Bits>(array.values[at]) +
                  static_cast<std::uint64_t>(at) * 0x9e3779b97f4a7c15U);
    return static_cast<std::int64_t>(mix(hash) >> 32);
  }
};

}  // namespace

template <class Real, class Device>
std::uint64_t digest_of_values(const Exec<Device>& exec, const char* operation,
                               const std::vector<nn::Parameter<Real, Device>>& tensors) {
  if (tensors.empty()) return 0;
  std::vector<HashedArray<Real>> arrays;
  arrays.reserve(tensors.size());
  for (const auto& tensor : tensors) {
    const Variable<Real, Device>& value = tensor.value;
    arrays.push_back(
        {value.features().data(), std::int64_t{value.coords().rows(exec)} * value.channels()});
  }
  const auto table = make_chunk_table<Device>(exec, operation, arrays);
  return sum_over(exec, "lacuna::nn::digest", table.chunks, each_chunk(table, HashChunk<Real>{}));
}

std::uint64_t digest_of(const nn::State& state) {
  std::uint64_t digest = 0;
  for (const auto& [name, array] : state) {
    digest = with_bytes(with_form(digest, name, array.shape()),
                        {static_cast<const char*>(array.data()), array.byte_count()});
  }
  return digest;
}

template <class Real, class Device>
void check_equal_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                       const char* subject, const nn::State& settings,
                       const std::vector<nn::Parameter<Real, Device>>& tensors,
                       const nn::State& counters) {
  std::uint64_t form = 0;
  for (const auto& tensor : tensors) form = with_form(form, tensor.name, tensor.shape);
  const auto compare_digests = [&](const char* what, std::uint64_t digest) {
    compare(ranks, operation, what, {static_cast<std::int64_t>(digest)});
  };
  compare_digests("the names or shapes of their parameters", form);
  compare_digests(subject, digest_of(settings));
  compare_digests(
      "the values of their parameters or buffers (call reset_parameters() with one seed, or "
      "nn::broadcast_state(), on all ranks)",
      digest_of_values(exec, operation, tensors));
  compare_digests(
      "a counter, such as a dropout's seed (call reset_parameters() with one seed, or "
      "nn::broadcast_state(), on all ranks)",
      digest_of(counters));
}

#define INSTANTIATE(Real, Device)                \
  LACUNA_COMPILE(digest_of_values<Real, Device>) \
  LACUNA_COMPILE(check_equal_ranks<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
