#include <lacuna/ops/remap.hpp>

#include "coords/links.hpp"
#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "graph/define.hpp"
#include "ops/best_of_ranks.hpp"
#include "ops/column_sums.hpp"
#include "ops/conversions.hpp"
#include "ops/exact_adjoint.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

template <class T, class Device>
Links checked_links(const Exec<Device>& exec, const char* name, const SparseTensor<T, Device>& x,
                    const RowMap<Device>& map) {
  if (!same_coords(x.coords(), map.input())) {
    fail(name, "got a tensor of ", x.capacity(),
         " rows on another coordinate set, expected one on ", "the map's input of ",
         map.input().capacity(), " rows");
  }
  hand_over_checks(exec, map.input(), map.output());
  return RowMapState<Device>::links(exec, map);
}

/// The rows that links lead to.
template <class T>
struct LinkedRows {
  static constexpr std::uint32_t all = 0x7fffffff;

  const T* own;
  const T* ghosts = nullptr;
  std::int32_t first_ghost = all;
  std::uint32_t end = all;  ///< of those that have arrived

  /// False for `not_found` too.
  [[nodiscard]] LACUNA_INLINE bool has(std::int32_t row) const {
    return static_cast<std::uint32_t>(row) < end;
  }
  [[nodiscard]] LACUNA_INLINE const T* at(std::int32_t row, std::int64_t channels) const {
    return row < first_ghost ? own + row * channels : ghosts + (row - first_ghost) * channels;
  }
};

template <class T>
struct SumLinks {
  using Sum = Accumulator<T>;
  Links links;
  std::int64_t channels;
  LinkedRows<T> input;
  const Sum* sample_sums;  ///< stands in for the links, if not null
  Sum background;
  T* output;

  KOKKOS_FORCEINLINE_FUNCTION Run<Sum> gather(RunPlace at) const {
    Run<Sum> sums = {};
    bool is_linked = false;
    std::int64_t link = links.first(at.row);
    for (int left = links.count(at.row); left > 0; --left, link += links.link_step) {
      const std::int32_t source = links.sources[link];
      if (!input.has(source)) continue;
      is_linked = true;
      Sum weight = links.weights != nullptr ? static_cast<Sum>(links.weights[link]) : 1;
      if (links.source_divisors != nullptr)
        weight /= static_cast<Sum>(links.source_divisors[source]);
      const auto values = load_run<Sum>(input.at(source, channels) + at.channel, at.count);
      LACUNA_EACH_LANE(i) sums[i] += weight * values[i];
    }
    return is_linked ? sums : run_of(background);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    at.row = links.slot_at(at.row);
    Run<Sum> sums =
        sample_sums != nullptr ? load_run<Sum>(sample_sums + at.offset, at.count) : gather(at);
    const std::int64_t row = links.output_row(at.row);
    const std::int64_t divisor =
        links.row_divisors != nullptr ? links.row_divisors[row] : links.divisor;
    if (divisor > 1) {
      LACUNA_EACH_LANE(i) sums[i] /= static_cast<Sum>(divisor);
    }
    store_run(output + row * channels + at.channel, at.count, sums);
  }
};

template <class T>
struct Candidates {
  using Sum = Accumulator<T>;
  const T* input;

  static LACUNA_INLINE void add(const Run<Sum>& values, std::int64_t row, Run<Best<Sum>>& best) {
    LACUNA_EACH_LANE(i) best[i] += {values[i], static_cast<std::int32_t>(row)};
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<Best<Sum>> reduce(std::int64_t /*segment*/,
                                                                  const Stretch& stretch) const {
    auto best = run_of(Best<Sum>{});
    stretch.read<Sum, T>({input},
                         [&](RunPlace at, const Run<Sum>* runs) { add(runs[0], at.row, best); });
    return best;
  }
};

template <class T>
struct MaxLinks {
  using Sum = Accumulator<T>;
  Links links;
  std::int64_t channels;
  LinkedRows<T> input;
  const Best<Sum>* sample_best;  ///< stands in for the links, if not null
  bool has_initial;
  Sum initial;
  T* output;
  std::int32_t* winners;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    at.row = links.slot_at(at.row);
    Run<Best<Sum>> best = run_of(Best<Sum>{});
    if (sample_best != nullptr) {
      best = load_run<Best<Sum>>(sample_best + at.offset, at.count);
    } else {
      std::int64_t link = links.first(at.row);
      for (int left = links.count(at.row); left > 0; --left, link += links.link_step) {
        const std::int32_t source = links.sources[link];
        if (!input.has(source)) continue;
        Candidates<T>::add(load_run<Sum>(input.at(source, channels) + at.channel, at.count), source,
                           best);
      }
    }
    Run<Sum> values;
    Run<std::int32_t> rows;
    LACUNA_EACH_LANE(i) {
      const bool loses = has_initial && (best[i].row == not_found || best[i].value < initial);
      values[i] = loses ? initial : best[i].value;
      rows[i] = loses || best[i].row == on_another_rank ? not_found : best[i].row;
    }
    const std::int64_t offset = links.output_row(at.row) * channels + at.channel;
    store_run(output + offset, at.count, values);
    if (winners != nullptr) store_run(winners + offset, at.count, rows);
  }
};

template <class T>
struct ReturnToWinners {
  using Sum = Accumulator<T>;
  Links links;
  std::int64_t channels;
  const T* upstream;
  const std::int32_t* winners;
  T* gradient;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    at.row = links.slot_at(at.row);
    const std::int64_t row = links.output_row(at.row);
    const std::int32_t* const sources = links.sources + links.first(at.row);
    Run<Sum> sums = {};
    for (int link = 0; link < links.count(at.row); ++link) {
      const std::int32_t source = sources[link * links.link_step];
      bool counts = source != not_found;
      for (int earlier = 0; links.may_repeat && counts && earlier < link; ++earlier) {
        counts = sources[earlier * links.link_step] != source;
      }
      if (!counts) continue;
      const std::int64_t offset = source * channels + at.channel;
      const auto rows = load_run<std::int32_t>(winners + offset, at.count);
      const auto values = load_run<Sum>(upstream + offset, at.count);
      LACUNA_EACH_LANE(i) sums[i] += rows[i] == row ? values[i] : 0;
    }
    store_run(gradient + row * channels + at.channel, at.count, sums);
  }
};

template <class Sum>
struct ReadWinners {
  RowCount rows;
  std::int64_t channels;
  const Sum* input;
  const std::int32_t* winners;
  Sum* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    if (i >= rows.get() * channels) return;
    output[i] = winners[i] != not_found ? input[winners[i] * channels + i % channels] : 0;
  }
};

/// Calls `launch(links, rows)` for all slots while any ghosts travel, and again for the rim.
template <class T, class Device, class Launch>
void follow_links(const Exec<Device>& exec, const char* name, const SparseTensor<T, Device>& x,
                  const RowMap<Device>& map, const Links& links, const Launch& launch) {
  const T* const own = x.features().data();
  const Route* const route = RowMapState<Device>::route_before(map);
  if (route == nullptr) return launch(links, LinkedRows<T>{own});
  const auto ghosts =
      allocate_buffer<T, Device>(exec, name, std::int64_t{route->ghost_rows} * x.channels());
  auto exchange =
      Exchange<Device>::to_ghosts(exec, name, *route, own, ghosts.data, x.channels() * sizeof(T));
  exchange.poll();
  launch(links,
         LinkedRows<T>{own, nullptr, route->own_rows, static_cast<std::uint32_t>(route->own_rows)});
  exchange.finish(exec);
  launch(links.only_rim(), LinkedRows<T>{own, ghosts.data, route->own_rows});
}

/// A tensor on `map.output()`, from the sums that `write(links, T*)` gives for the slots of links.
/// Those of ghosts come first, so that they travel during the rest.
template <class T, class Device, class Write>
SparseTensor<T, Device> sum_onto(const Exec<Device>& exec, const char* name,
                                 const RowMap<Device>& map, const Links& links,
                                 std::int64_t channels, const Write& write) {
  const Route* const route = RowMapState<Device>::route_after(map);
  const std::int32_t capacity = map.output().capacity();
  const auto rows = allocate_matrix<T, Device>(
      exec, name, route != nullptr ? larger(route->all_rows(), capacity) : capacity, channels);
  if (route == nullptr) {
    write(links, rows.data());
  } else {
    const auto returned = allocate_buffer<T, Device>(exec, name, route->sent_rows.size * channels);
    write(links.only_rim(), rows.data());
    auto exchange =
        Exchange<Device>::from_ghosts(exec, name, *route, rows.data() + route->own_rows * channels,
                                      returned.data, channels * sizeof(T));
    exchange.poll();
    write(links, rows.data());
    exchange.finish(exec);
    add_returned<T, Device>(exec, *route, returned.data, rows.data(), channels);
  }
  return {map.output(), Kokkos::subview(rows, std::make_pair(0, capacity), Kokkos::ALL)};
}

/// The adjoint of remap_max_gradient().
template <class Sum, class Device>
SparseTensor<Sum, Device> read_winners(const Exec<Device>& exec, const SparseTensor<Sum, Device>& x,
                                       const RowMap<Device>& map, const Winners<Device>& winners) {
  constexpr const char* name = "max pooling";
  return checked_call<Device>(exec, name, {x, map.output()}, {}, [&] {
    const bool is_of_samples = checked_links(exec, name, x, map).sums_samples;
    Buffer<char> input{reinterpret_cast<char*>(x.features().data()), 0, nullptr};
    if (const Route* const route = RowMapState<Device>::route_before(map)) {
      input = with_ghosts<Device>(exec, name, *route, input.data, x.channels() * sizeof(Sum));
    }
    const auto y = new_tensor<Sum>(exec, name, map.output(), x.channels());
    const auto values = static_cast<std::int64_t>(y.features().size());
    for_each_index(exec, "lacuna::remap_max::read_winners", values,
                   ReadWinners<Sum>{row_count(exec, y.coords()), x.channels(),
                                    reinterpret_cast<const Sum*>(input.data), winners.data(),
                                    y.features().data()});
    // Only the rank that has a sample's winner has read it.
    if (const Communicator& ranks = x.coords().communicator();
        is_of_samples && ranks.is_distributed()) {
      sum_over_ranks<Device>(exec, ranks, name, y.features().data(), values);
    }
    return y;
  });
}

/// remap_max_gradient(), recorded.
template <class T, class Device>
Variable<T, Device> return_to_winners(const Exec<Device>& exec, const Variable<T, Device>& values,
                                      const RowMap<Device>& map, const Winners<Device>& winners) {
  using Sum = Accumulator<T>;
  const auto rule = [map, winners](const Exec<Device>& later, const Variable<T, Device>& upstream) {
    const Variable<Sum, Device> x = as_scalar<Sum>(later, upstream);
    const auto back = [map, winners](const Exec<Device>& last, const Variable<Sum, Device>& g) {
      return return_to_winners<Sum, Device>(last, g, map, winners);
    };
    const auto y = read_winners<Sum, Device>(later, x.tensor(), map, winners);
    return as_scalar<T>(later, record_unary(later, "max pooling", y, x, back));
  };
  return record_unary(exec, "max pooling", remap_max_gradient(exec, values.tensor(), map, winners),
                      values, rule);
}

}  // namespace

struct RemapOp {
  static constexpr OpInfo info = {"Remap", "remap"};
  double background = 0;

  void fields(Fields& field) { field("background", background); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::tensor(inputs[1].set, inputs[0].channels);
  }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const RowMap<Device>& map) const {
    const char* const name = info.function;
    const Links links = checked_links(exec, name, x, map);
    const bool is_scaled = links.sums_samples || links.divisor != 1;
    if (background != 0 && (is_scaled || RowMapState<Device>::is_transposed(map))) {
      fail(name,
           "got a background, expected none with a transposed map, a sample_map() or "
           "Divisor::window");
    }
    if (needs_exact_adjoint(map, links))
      return exact_adjoint<T, Device>(exec, name, x, map, links, nullptr);
    Buffer<Accumulator<T>> sums;
    if (links.sums_samples) {
      sums = sum_columns<T, Device>(exec, name, segments_of(exec, x.coords(), true), x.channels(),
                                    x.features().data(), nullptr);
    }
    return sum_onto<T>(exec, name, map, links, x.channels(), [&](const Links& wanted, T* output) {
      follow_links(exec, name, x, map, wanted, [&](const Links& part, const LinkedRows<T>& input) {
        for_each_run(exec, "lacuna::remap", part.rows, x.channels(),
                     SumLinks<T>{part, x.channels(), input, sums.data,
                                 static_cast<Accumulator<T>>(background), output});
      });
    });
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& /*x*/,
                           const RowMap<Device>& map) const {
    using Tensor = Variable<T, Device>;
    return
        [map] LACUNA_RULE(Tensor) { gradients.set(0, remap(later, upstream, map.transposed())); };
  }
};

struct RemapMaxOp {
  static constexpr OpInfo info = {"RemapMax", "remap_max"};
  std::optional<double> initial;

  void fields(Fields& field) { field("initial", initial); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return RemapOp::infer(inputs); }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const RowMap<Device>& map,
                              const Hint<Winners<Device>*>& wanted) const {
    using Sum = Accumulator<T>;
    const char* const name = info.function;
    Winners<Device>* const winners = wanted.held;
    const Links links = checked_links(exec, name, x, map);
    if (RowMapState<Device>::route_after(map) != nullptr) {
      fail(name,
           "got a transposed map between distributed sets, expected one made in this direction");
    }
    const auto y = new_tensor<T>(exec, name, map.output(), x.channels());
    if (winners != nullptr) {
      *winners = allocate_matrix<std::int32_t, Device>(exec, name, y.capacity(), y.channels());
    }
    const Candidates<T> candidates{x.features().data()};
    Buffer<Best<Sum>> best;
    if (links.sums_samples) {
      best = reduce_own_columns<Best<Sum>, Device>(exec, name, segments_of(exec, x.coords(), true),
                                                   x.channels(), candidates);
      if (const Communicator& ranks = x.coords().communicator(); ranks.is_distributed()) {
        best = upload<Device>(
            exec, name, best_of_ranks(ranks, name, download<Device>(exec, best.data, best.size)));
      }
    }
    follow_links(exec, name, x, map, links, [&](const Links& part, const LinkedRows<T>& input) {
      for_each_run(exec, "lacuna::remap_max", part.rows, x.channels(),
                   MaxLinks<T>{part, x.channels(), input, best.data, initial.has_value(),
                               static_cast<Sum>(initial.value_or(0)), y.features().data(),
                               winners != nullptr ? winners->data() : nullptr});
    });
    return y;
  }

  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const RowMap<Device>& map) const {
    Winners<Device> winners;
    const bool is_recorded = is_recording() && x.needs_gradient();
    const auto y = run<T, Device>(exec, x.tensor(), map, {is_recorded ? &winners : nullptr});
    return record_unary(
        exec, "max pooling", y, x,
        [map, winners](const Exec<Device>& later, const Variable<T, Device>& upstream) {
          return return_to_winners<T, Device>(later, upstream, map, winners);
        });
  }
};

LACUNA_DEFINE_OP(RemapOp)
LACUNA_DEFINE_OP(RemapMaxOp)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> remap(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const RowMap<Device>& map, double background) {
  return detail::apply<T, Device>(exec, detail::RemapOp{background}, x, map);
}

template <class T, class Device>
Variable<T, Device> remap(const Exec<Device>& exec, const Variable<T, Device>& x,
                          const RowMap<Device>& map, double background) {
  return detail::apply<T, Device>(exec, detail::RemapOp{background}, x, map);
}

template <class T, class Device>
SparseTensor<T, Device> remap_max(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const RowMap<Device>& map, std::optional<double> initial,
                                  detail::NonDeduced<Winners<Device>>* winners) {
  using namespace detail;
  return apply<T, Device>(exec, RemapMaxOp{initial}, x, map, Hint<Winners<Device>*>{winners});
}

template <class T, class Device>
Variable<T, Device> remap_max(const Exec<Device>& exec, const Variable<T, Device>& x,
                              const RowMap<Device>& map, std::optional<double> initial) {
  return detail::apply<T, Device>(exec, detail::RemapMaxOp{initial}, x, map);
}

template <class T, class Device>
SparseTensor<T, Device> remap_max_gradient(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& upstream,
                                           const RowMap<Device>& map,
                                           const detail::NonDeduced<Winners<Device>>& winners) {
  using namespace detail;
  constexpr const char* name = "remap_max_gradient";
  return checked_call<Device>(exec, name, {upstream, map.input(), map.output()}, {}, [&] {
    const Links links = checked_links(exec, name, upstream, map.transposed());
    if (winners.extent_int(0) != upstream.capacity() ||
        winners.extent_int(1) != upstream.channels()) {
      fail(name, "got winners of shape (", winners.extent(0), ", ", winners.extent(1),
           "), expected (", upstream.capacity(), ", ", upstream.channels(), ")");
    }
    if (links.sums_samples) fail(name, "got a transposed sample_map(), expected any other map");
    if (RowMapState<Device>::route_after(map) != nullptr)
      fail(name, "got a transposed map, expected remap_max()'s");
    if (needs_exact_adjoint(map.transposed(), links))
      return exact_adjoint<T, Device>(exec, name, upstream, map.transposed(), links,
                                      winners.data());
    return sum_onto<T>(
        exec, name, map.transposed(), links, upstream.channels(),
        [&](const Links& part, T* gradient) {
          for_each_run(exec, "lacuna::remap_max_gradient", part.rows, upstream.channels(),
                       ReturnToWinners<T>{part, upstream.channels(), upstream.features().data(),
                                          winners.data(), gradient});
        });
  });
}

#define INSTANTIATE(T, Device)                                                                    \
  template SparseTensor<T, Device> remap(const Exec<Device>&, const SparseTensor<T, Device>&,     \
                                         const RowMap<Device>&, double);                          \
  template Variable<T, Device> remap(const Exec<Device>&, const Variable<T, Device>&,             \
                                     const RowMap<Device>&, double);                              \
  template SparseTensor<T, Device> remap_max(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                             const RowMap<Device>&, std::optional<double>,        \
                                             Winners<Device>*);                                   \
  template Variable<T, Device> remap_max(LACUNA_ON(T, Device), const RowMap<Device>&,             \
                                         std::optional<double>);                                  \
  LACUNA_COMPILE(remap_max_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
