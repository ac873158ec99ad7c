#include "ops/exact_adjoint.hpp"

#include "core/instantiate.hpp"
#include "distributed/exact_sum.hpp"
#include "ops/support.hpp"

namespace lacuna::detail {
namespace {

/// What the links of one slot give to some adjacent channels.
template <class T>
struct LinkTerms {
  using Sum = Accumulator<T>;
  const Links& links;
  std::int64_t slot;
  std::int64_t channels;
  const T* input;               ///< from the first of those channels on
  const std::int32_t* winners;  ///< likewise

  LACUNA_INLINE Sum operator()(std::int64_t index, int channel) const {
    const std::int64_t first = links.first(slot);
    const std::int64_t link = first + index * links.link_step;
    const std::int32_t source = links.sources[link];
    if (source == not_found) return 0;
    const auto value = static_cast<Sum>(input[source * channels + channel]);
    if (winners == nullptr) {
      Sum weight = links.weights != nullptr ? static_cast<Sum>(links.weights[link]) : 1;
      if (links.source_divisors != nullptr)
        weight /= static_cast<Sum>(links.source_divisors[source]);
      return weight * value;
    }
    for (std::int64_t earlier = 0; links.may_repeat && earlier < index; ++earlier) {
      if (links.sources[first + earlier * links.link_step] == source) return 0;
    }
    return winners[source * channels + channel] == links.output_row(slot) ? value : 0;
  }
};

template <class T, int columns>
struct AddLinks {
  Links links;
  std::int64_t channels;
  const T* input;
  const std::int32_t* winners;
  ExactSum<Accumulator<T>>* sums;

  [[nodiscard]] LACUNA_INLINE std::int64_t strips() const { return ceil_divide(channels, columns); }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t slot = i / strips();
    if (slot >= links.rows.get()) return;
    const std::int64_t channel = i % strips() * columns;
    ExactSum<Accumulator<T>>::template of_columns<columns>(
        links.count(slot),
        columns == 1 ? 1 : static_cast<int>(smaller<std::int64_t>(columns, channels - channel)),
        LinkTerms<T>{links, slot, channels, input + channel,
                     winners != nullptr ? winners + channel : nullptr},
        sums + links.output_row(slot) * channels + channel);
  }
};

template <class Sum, class Device>
void return_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                   ExactSum<Sum>* sums, std::int64_t channels) {
  const auto returned =
      allocate_buffer<ExactSum<Sum>, Device>(exec, operation, route.sent_rows.size * channels);
  Exchange<Device>::from_ghosts(exec, operation, route, sums + route.own_rows * channels,
                                returned.data, channels * sizeof(*sums))
      .finish(exec);
  for (const PeerRows& range : route.sends) {
    const std::int32_t* const rows = route.sent_rows.data + range.first;
    const ExactSum<Sum>* const theirs = returned.data + range.first * channels;
    for_each_index(
        exec, "lacuna::remap::add_ghosts", range.count * channels, KOKKOS_LAMBDA(std::int64_t i) {
          sums[rows[i / channels] * channels + i % channels] += theirs[i];
        });
  }
}

template <class T>
struct RoundSums {
  using Sum = Accumulator<T>;
  RowCount rows;
  std::int64_t channels;
  const ExactSum<Sum>* sums;
  Sum divisor;
  T* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    if (i < rows.get() * channels) output[i] = static_cast<T>(sums[i].value() / divisor);
  }
};

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> exact_adjoint(const Exec<Device>& exec, const char* operation,
                                      const SparseTensor<T, Device>& x, const RowMap<Device>& map,
                                      const Links& links, const std::int32_t* winners) {
  using Sum = Accumulator<T>;
  const std::int64_t channels = x.channels();
  const auto sums =
      allocate_buffer<ExactSum<Sum>, Device>(exec, operation, links.rows.bound * channels);
  const AddLinks<T, runs_on_host<Exec<Device>> ? 64 : 1> add_links{
      links, channels, x.features().data(), winners, sums.data};
  for_each_index(exec, "lacuna::remap::exact", links.rows.bound * add_links.strips(), add_links);
  const Route* const route = RowMapState<Device>::route_after(map);
  if (route != nullptr) return_ghosts<Sum, Device>(exec, operation, *route, sums.data, channels);

  const RowCount rows = route != nullptr ? RowCount{route->own_rows} : links.rows;
  const auto y = new_tensor<T>(exec, operation, map.output(), channels);
  const auto divisor = static_cast<Sum>(winners != nullptr ? 1 : links.divisor);
  for_each_index(exec, "lacuna::remap::round", rows.bound * channels,
                 RoundSums<T>{rows, channels, sums.data, divisor, y.features().data()});
  return y;
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(exact_adjoint<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
