#include "distributed/exact_sums.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/all_reduce.hpp"
#include "distributed/exact_sum.hpp"

namespace lacuna::detail {
namespace {

/// The lines that one thread adds.
constexpr std::int64_t fan = 32;

template <class Real>
struct Strided {
  const Real* first;
  std::int64_t pitch;
  LACUNA_INLINE Real operator()(std::int64_t line, int column) const {
    return first[line * pitch + column];
  }
};

template <class Real, int columns>
struct AddTerms {
  const Real* terms;
  std::int64_t lines;
  std::int64_t width;
  ExactSum<Real>* sums;

  [[nodiscard]] LACUNA_INLINE std::int64_t strips() const { return ceil_divide(width, columns); }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t group = i / strips();
    const std::int64_t column = i % strips() * columns;
    ExactSum<Real>::template of_columns<columns>(
        smaller(+fan, lines - group * fan),
        columns == 1 ? 1 : static_cast<int>(smaller<std::int64_t>(columns, width - column)),
        Strided<Real>{terms + group * fan * width + column, width}, sums + group * width + column);
  }
};

/// Writes the sums of `fan` lines, or else their values.
template <class Real>
struct AddSums {
  const ExactSum<Real>* sums;
  std::int64_t lines;
  std::int64_t width;
  ExactSum<Real>* fewer;
  Real* values;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t first = lines <= fan ? 0 : i / width * fan;
    const ExactSum<Real>* const column = sums + first * width + (lines <= fan ? i : i % width);
    ExactSum<Real> sum = *column;
    for (std::int64_t line = 1; line < smaller(+fan, lines - first); ++line)
      sum += column[line * width];
    if (fewer != nullptr) {
      fewer[i] = sum;
    } else {
      values[i] = sum.value();
    }
  }
};

template <class Real>
void merge_sums(char* own, const char* theirs, std::int64_t count, bool /*are_lower*/) {
  for (std::int64_t i = 0; i < count; ++i) {
    reinterpret_cast<ExactSum<Real>*>(own)[i] += reinterpret_cast<const ExactSum<Real>*>(theirs)[i];
  }
}

template <class Real, class Device>
void round_sums(const Exec<Device>& exec, const Buffer<ExactSum<Real>>& sums, std::int64_t width,
                std::int64_t lines, Real* totals) {
  for_each_index(exec, "lacuna::sum_exactly::round", width,
                 AddSums<Real>{sums.data, lines, width, nullptr, totals});
}

/// For one line of sums, by way of the host.
template <class Real, class Device>
PostponedWork::Ending add_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                const char* operation, const Buffer<ExactSum<Real>>& sums,
                                Real* totals) {
  constexpr std::int64_t item_bytes = sizeof(ExactSum<Real>);
  constexpr bool on_host = runs_on_host<Exec<Device>>;
  const std::int64_t bytes = sums.size * item_bytes;
  const Buffer<char> values =
      on_host ? Buffer<char>{reinterpret_cast<char*>(sums.data), bytes, sums.owner}
              : allocate_pinned(exec, operation, bytes);
  const Buffer<char> scratch = allocate_pinned(exec, operation, bytes);
  if (!on_host) copy_to_pinned(exec, sums.data, values);
  wait_for(exec);
  const auto owner = std::make_shared<std::pair<Owner, Owner>>(values.owner, scratch.owner);
  const auto reduction = std::make_shared<AllReduce>(
      ranks, operation, AllReduce::Arrays{values.data, scratch.data, sums.size, item_bytes, owner},
      -3, merge_sums<Real>);
  return [exec, reduction, values, sums, totals] {
    reduction->wait();
    if (!runs_on_host<Exec<Device>>) copy_from_pinned(exec, values, sums.data);
    round_sums<Real, Device>(exec, sums, sums.size, 1, totals);
  };
}

}  // namespace

template <class Real, class Device>
PostponedWork::Ending start_exact_sum(const Exec<Device>& exec, const Communicator& ranks,
                                      const char* operation, const Real* terms, std::int64_t lines,
                                      std::int64_t width, Real* totals) {
  std::int64_t left = ceil_divide(lines, fan);
  auto sums = allocate_buffer<ExactSum<Real>, Device>(exec, operation, left * width);
  // A CPU thread takes enough columns to fill its vectors, and few enough to stay in its cache.
  const AddTerms<Real, runs_on_host<Exec<Device>> ? 256 : 1> add_terms{terms, lines, width,
                                                                       sums.data};
  for_each_index(exec, "lacuna::sum_exactly::terms", left * add_terms.strips(), add_terms);
  for (; left > (ranks.is_distributed() ? 1 : fan); left = ceil_divide(left, fan)) {
    const auto fewer =
        allocate_buffer<ExactSum<Real>, Device>(exec, operation, ceil_divide(left, fan) * width);
    for_each_index(exec, "lacuna::sum_exactly::merge", fewer.size,
                   AddSums<Real>{sums.data, left, width, fewer.data, nullptr});
    sums = fewer;
  }
  if (ranks.is_distributed()) return add_ranks<Real, Device>(exec, ranks, operation, sums, totals);
  round_sums<Real, Device>(exec, sums, width, left, totals);
  return nullptr;
}

template <class Real, class Device>
void sum_exactly(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                 const Real* terms, std::int64_t lines, std::int64_t width, Real* totals) {
  const PostponedWork::Ending ending =
      start_exact_sum<Real, Device>(exec, ranks, operation, terms, lines, width, totals);
  if (!ending) return;
  PostponedWork::run_during_sum(ranks);
  ending();
}

#define INSTANTIATE(Real, Device)               \
  LACUNA_COMPILE(start_exact_sum<Real, Device>) \
  LACUNA_COMPILE(sum_exactly<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
