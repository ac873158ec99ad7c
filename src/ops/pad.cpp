// A padded tensor is a copy of the input's rows and then the added cells, so whatever follows needs
// no code for walls. Each wall is an affine map of one value, and the gradient is the transpose of
// their linear part.

#include <lacuna/ops/pad.hpp>
#include <lacuna/ops/selection.hpp>

#include "coords/padding.hpp"
#include "core/copy_bytes.hpp"
#include "core/runs.hpp"
#include "graph/define.hpp"
#include "ops/ghost_rows.hpp"
#include "ops/support.hpp"
#include "ops/wall_settings.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "pad";

/// All that a tensor holds outside its active cells.
struct Exterior {
  Walls walls = {};
  Background background = {};

  void fields(Fields& field) {
    field(walls);
    field(background);
  }

  [[nodiscard]] PaddingRule rule() const {
    using Rule = PaddingRule;
    Rule rule;
    for (int face = 0; face < faces; ++face) {
      for (const Wall& wall : face_of(walls, face)) {
        const bool is_valued = wall.kind == Wall::Kind::constant || wall.value != 0;
        rule.faces[face] =
            std::max(rule.faces[face], is_valued ? Rule::Face::valued : Rule::Face::mirror);
      }
    }
    if (!background.is_zero()) rule.inactive = Rule::Inactive::valued;
    if (background.is_signed()) rule.inactive = Rule::Inactive::signed_by_nearest;
    return rule;
  }

  /// Whether any list has an entry for each channel. Throws for a list of another length.
  [[nodiscard]] bool varies_among(std::size_t channels) const {
    std::size_t longest = background.values().size();
    if (longest > 1 && longest != channels) {
      fail(name, "got a background for ", longest, " channels, expected one for the input's ",
           channels);
    }
    for (int face = 0; face < faces; ++face) {
      const std::size_t size = face_of(walls, face).size();
      if (size > 1 && size != channels) {
        fail(name, "got walls for ", size, " channels ", describe_face(face),
             ", expected one Wall, or one for each of the input's ", channels);
      }
      longest = std::max(longest, size);
    }
    return longest > 1;
  }
};

/// Without the offsets, pad() is its own linear part.
enum class Offsets { kept, dropped };

/// The rules for some adjacent channels, which a kernel takes by value. They repeat in each run.
template <class Sum>
struct ChannelRules {
  int first;
  int count;
  Run<Sum> factors[faces] = {};
  Run<Sum> offsets[faces] = {};
  Run<Sum> backgrounds = {};
};

template <class Sum>
std::vector<ChannelRules<Sum>> rules_of(const Exterior& exterior, int channels, Offsets offsets) {
  const int width = exterior.varies_among(channels) ? run_length : channels;
  const auto pick = [](const auto& list, int channel) {
    using Entry = typename std::decay_t<decltype(list)>::value_type;
    return list.empty() ? Entry() : list[list.size() == 1 ? 0 : channel];
  };
  std::vector<ChannelRules<Sum>> all;
  for (int first = 0; first < channels; first += width) {
    ChannelRules<Sum> rules{first, std::min(width, channels - first)};
    for (int i = 0; i < std::min(rules.count, run_length); ++i) {
      for (int face = 0; face < faces; ++face) {
        const Wall wall = pick(face_of(exterior.walls, face), first + i);
        const bool is_odd = wall.kind == Wall::Kind::odd;
        rules.factors[face][i] = is_odd ? -1 : (wall.kind == Wall::Kind::even ? 1 : 0);
        if (offsets == Offsets::kept)
          rules.offsets[face][i] = static_cast<Sum>(is_odd ? 2 * wall.value : wall.value);
      }
      if (offsets == Offsets::kept)
        rules.backgrounds[i] = static_cast<Sum>(pick(exterior.background.values(), first + i));
    }
    all.push_back(rules);
  }
  return all;
}

/// `factor * value`, except that a factor of zero does not pass on a value that is not finite.
template <class Sum>
LACUNA_INLINE Sum reflected(Sum factor, Sum value) {
  return factor * (factor != 0 ? value : 0);
}

template <class T>
struct FillAdded {
  using Sum = Accumulator<T>;
  ChannelRules<Sum> rules;
  const AddedCell* added;
  std::int64_t rows;
  GhostedRows<T> input;
  T* output;  ///< from the first added row on

  template <int lanes>
  KOKKOS_FORCEINLINE_FUNCTION void fill(RunPlace at) const {
    const AddedCell cell = added[at.row];
    const int channel = rules.first + at.channel;
    Sum values[lanes] = {};
    if (cell.source != not_found) {
      const T* const source = input.at(cell.source) + channel;
      for (int i = 0; i < lanes; ++i) values[i] = static_cast<Sum>(source[i]);
    }
    const int lane = lanes == run_length ? 0 : at.channel % run_length;
    if (!cell.has_active_image) {
      for (int i = 0; i < lanes; ++i)
        values[i] = (values[i] < 0 ? -1 : 1) * rules.backgrounds[lane + i];
    }
    cell.for_each_face([&](int face) {
      for (int i = 0; i < lanes; ++i) {
        values[i] =
            reflected(rules.factors[face][lane + i], values[i]) + rules.offsets[face][lane + i];
      }
    });
    T* const result = output + at.row * input.channels + channel;
    for (int i = 0; i < lanes; ++i) result[i] = static_cast<T>(values[i]);
  }

  // Most physical fields are narrower than a run, and a partial run is slower than single values.
  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
    // The images on most faces lie far apart, and each would stall on a cache miss.
    constexpr int ahead = 16;
    if (at.row + ahead < rows && added[at.row + ahead].source != not_found)
      __builtin_prefetch(input.at(added[at.row + ahead].source) + rules.first + at.channel);
#endif
    if (at.count == run_length) return fill<run_length>(at);
    for (; at.count > 0; --at.count, ++at.channel) fill<1>(at);
  }
};

template <class T>
struct AddToImages {
  using Sum = Accumulator<T>;
  ChannelRules<Sum> rules;
  const AddedCell* added;
  const std::int32_t* images;
  Links readers;
  const T* upstream;  ///< from the first added row on
  GhostedRows<T> gradient;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    const std::int32_t row = images[at.row];
    const int channel = rules.first + at.channel;
    T* const result = gradient.at(row) + channel;
    Run<Sum> sums = {};
    if (row < gradient.first_ghost) sums = load_run<Sum>(result, at.count);
    for (std::int32_t link = readers.starts[row]; link < readers.starts[row + 1]; ++link) {
      const std::int32_t reader = readers.sources[link];
      auto terms = load_run<Sum>(upstream + reader * gradient.channels + channel, at.count);
      added[reader].for_each_face([&](int face) {
        LACUNA_EACH_LANE(i) terms[i] = reflected(rules.factors[face][i], terms[i]);
      });
      LACUNA_EACH_LANE(i) sums[i] += terms[i];
    }
    store_run(result, at.count, sums);
  }
};

template <class T, class Device>
void copy_first_rows(const Exec<Device>& exec, const SparseTensor<T, Device>& from,
                     const SparseTensor<T, Device>& to, std::int64_t rows) {
  const ByteCopy copy{from.features().data(), to.features().data(),
                      rows * from.channels() * std::int64_t{sizeof(T)}};
  copy_bytes<Device>(exec, &copy, 1);
}

template <class Value>
RowCount count_of(const Buffer<Value>& list) {
  return {static_cast<std::int32_t>(list.size)};
}

template <class T, class Device>
SparseTensor<T, Device> fill_padded(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                    const CoordinateSet<Device>& padded, const Exterior& exterior,
                                    Offsets offsets) {
  const Padding<Device>& padding = padding_of(exec, name, padded, x.coords(), exterior.rule());
  const auto all_rules = rules_of<Accumulator<T>>(exterior, x.channels(), offsets);
  const auto y = new_tensor<T>(exec, name, padded, x.channels());
  const Ghosts<T, Device> input(exec, name, padding.route.get(), x.features().data(), x.channels());
  input.fetch(exec);
  copy_first_rows(exec, x, y, padding.own_rows);
  T* const output = y.features().data() + std::int64_t{padding.own_rows} * x.channels();
  for (const auto& rules : all_rules) {
    for_each_run(exec, "lacuna::pad", count_of(padding.added), rules.count,
                 FillAdded<T>{rules, padding.added.data, padding.added.size, input.rows(), output});
  }
  return y;
}

template <class T, class Device>
Variable<T, Device> linear_part(const Exec<Device>& exec, const Variable<T, Device>& x,
                                const CoordinateSet<Device>& padded, const Exterior& exterior);

/// pad_gradient(), recorded.
template <class T, class Device>
Variable<T, Device> adjoint(const Exec<Device>& exec, const Variable<T, Device>& y,
                            const CoordinateSet<Device>& input, const Exterior& exterior) {
  const auto x = pad_gradient(exec, y.tensor(), input, exterior.walls, exterior.background);
  return record_unary(exec, "pad_gradient", x, y,
                      [padded = y.coords(), exterior](const Exec<Device>& later,
                                                      const Variable<T, Device>& upstream) {
                        return linear_part(later, upstream, padded, exterior);
                      });
}

template <class T, class Device>
Variable<T, Device> linear_part(const Exec<Device>& exec, const Variable<T, Device>& x,
                                const CoordinateSet<Device>& padded, const Exterior& exterior) {
  const auto y = checked_call<Device>(exec, name, {x.tensor(), padded}, {}, [&] {
    return fill_padded(exec, x.tensor(), padded, exterior, Offsets::dropped);
  });
  return record_unary(exec, name, y, x,
                      [input = x.coords(), exterior](const Exec<Device>& later,
                                                     const Variable<T, Device>& upstream) {
                        return adjoint(later, upstream, input, exterior);
                      });
}

}  // namespace

struct PaddedCoordsOp {
  static constexpr OpInfo info = {"PaddedCoords", "pad", OpInfo::waits};
  Geometry geometry = Geometry::submanifold(1);
  Exterior exterior = {};

  void fields(Fields& field) {
    field(geometry);
    exterior.fields(field);
  }
  [[nodiscard]] Form infer(const Forms& inputs) const {
    const auto& domain = inputs[0].set.domain;
    return Form::of_set(domain ? SetForm::grid(padded_domain(*domain, exterior.rule()))
                               : SetForm());
  }
  template <class Device>
  CoordinateSet<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                            const CoordinateSet<Device>& target) const {
    return derive_padded_coords(exec, input, geometry, target, exterior.rule());
  }
};

struct PadOp {
  static constexpr OpInfo info = {"Pad", "pad"};
  Exterior exterior = {};

  void fields(Fields& field) { exterior.fields(field); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::tensor(inputs[1].set, inputs[0].channels);
  }
  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const CoordinateSet<Device>& padded) const {
    return fill_padded(exec, x, padded, exterior, Offsets::kept);
  }
  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x,
                           const CoordinateSet<Device>& /*padded*/) const {
    using Tensor = Variable<T, Device>;
    return [input = x.coords(), own = exterior] LACUNA_RULE(Tensor) {
      gradients.set(0, adjoint(later, upstream, input, own));
    };
  }
};

LACUNA_DEFINE_OP(PaddedCoordsOp)
LACUNA_DEFINE_OP(PadOp)

Geometry trilinear_windows(Index3 factor) {
  Index3 kernel;
  Index3 padding;
  for (int axis = 0; axis < 3; ++axis) {
    padding[axis] = std::min(factor[axis], +Geometry::max_taps) / 2;
    kernel[axis] = std::min(factor[axis], +Geometry::max_taps) + 2 * padding[axis];
  }
  return Geometry::transposed(kernel, factor, padding);
}

}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> pad(const Exec<Device>& exec, const Tensor<T, Device>& x,
                      const Geometry& geometry, const CoordinateSet<Device>& target,
                      const Walls& walls, const Background& background) {
  using namespace detail;
  if (walls.is_zero() && background.is_zero()) return x;
  const CallName call(name);
  // That needs no wait, so an engine can capture it.
  if (walls.is_zero() && background.is_uniform())
    return surround(exec, x, geometry, target, background.first());
  const Exterior exterior{walls, background};
  return together(x.coords(), target, [&] {
    const auto padded =
        apply<void, Device>(exec, PaddedCoordsOp{geometry, exterior}, x.coords(), target);
    return apply<T, Device>(exec, PadOp{exterior}, x, padded);
  });
}

template <class T, class Device>
SparseTensor<T, Device> pad_gradient(const Exec<Device>& exec,
                                     const SparseTensor<T, Device>& upstream,
                                     const CoordinateSet<Device>& input, const Walls& walls,
                                     const Background& background) {
  using namespace detail;
  constexpr const char* own_name = "pad_gradient";
  const CallName call(own_name);
  if (walls.is_zero() && background.is_uniform()) return reindex(exec, upstream, input);
  return checked_call<Device>(
      exec, own_name, {upstream, input}, {setting_of(walls, background)}, [&] {
        const Exterior exterior{walls, background};
        const Padding<Device>& padding =
            padding_of(exec, own_name, upstream.coords(), input, exterior.rule());
        const int channels = upstream.channels();
        const auto all_rules = rules_of<Accumulator<T>>(exterior, channels, Offsets::dropped);
        const auto x = new_tensor<T>(exec, own_name, input, channels);
        const Ghosts<T, Device> gradient(exec, own_name, padding.route.get(), x.features().data(),
                                         channels);
        copy_first_rows(exec, upstream, x, padding.own_rows);
        const T* const added =
            upstream.features().data() + std::int64_t{padding.own_rows} * channels;
        for (const auto& rules : all_rules) {
          for_each_run(
              exec, "lacuna::pad_gradient", count_of(padding.images), rules.count,
              AddToImages<T>{rules, padding.added.data, padding.images.data,
                             static_cast<const Links&>(padding.readers), added, gradient.rows()});
        }
        gradient.add_to_owners(exec);
        return x;
      });
}

#define INSTANTIATE(T, Device)                 \
  LACUNA_COMPILE(pad<SparseTensor, T, Device>) \
  LACUNA_COMPILE(pad<Variable, T, Device>)     \
  LACUNA_COMPILE(pad_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
