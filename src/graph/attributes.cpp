#include "graph/attributes.hpp"

#include "core/fail.hpp"
#include "ops/wall_settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <iomanip>
#include <limits>

namespace lacuna::detail {
namespace {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Int32 = std::numeric_limits<std::int32_t>;

template <class... Parts>
[[noreturn]] void refuse_attribute(const std::string& name, const Parts&... parts) {
  fail("Model", "the attribute '", name, "' ", parts...);
}

template <class Number>
void log_setting(std::vector<Setting>& log, const char* name, const std::vector<Number>& values) {
  for (const Number value : values) log.emplace_back(values.size() == 1 ? name : nullptr, value);
}

void log_setting(std::vector<Setting>& log, const char* /*name*/, const std::string& text) {
  for (const unsigned char letter : text) log.emplace_back(nullptr, letter);
}

/// The arguments of one of Geometry's factories, and whether inverse() follows.
struct GeometryRecipe {
  enum class Factory { submanifold, strided, floor, transposed };
  Factory factory;
  std::int32_t axes;
  Index4 kernel;
  Index4 stride;
  Index4 padding;
  Index4 output_padding;
  Index4 dilation;
  bool is_inverse;

  GeometryRecipe(const Geometry& made, bool inverse_follows)
      : factory(made.support() == Support::submanifold ? Factory::submanifold
                : made.is_transposed()                 ? Factory::transposed
                : made.support() == Support::floor     ? Factory::floor
                                                       : Factory::strided),
        axes(made.axes()),
        kernel(made.kernel_4d()),
        stride(made.stride_4d()),
        padding(made.padding_4d()),
        output_padding(made.output_padding_4d()),
        dilation(made.dilation_4d()),
        is_inverse(inverse_follows) {}

  [[nodiscard]] Support support() const {
    return factory == Factory::floor ? Support::floor : Support::reached;
  }

  [[nodiscard]] Geometry with_four_axes() const {
    if (factory == Factory::submanifold) return Geometry::submanifold_4d(kernel, dilation);
    return factory == Factory::transposed
               ? Geometry::transposed_4d(kernel, stride, padding, output_padding, dilation)
               : Geometry::strided_4d(kernel, stride, padding, dilation, support());
  }

  [[nodiscard]] Geometry with_three_axes() const {
    const Index3 k = kernel.first_three();
    const Index3 s = stride.first_three();
    const Index3 p = padding.first_three();
    const Index3 d = dilation.first_three();
    if (factory == Factory::submanifold) return Geometry::submanifold(k, d);
    return factory == Factory::transposed
               ? Geometry::transposed(k, s, p, output_padding.first_three(), d)
               : Geometry::strided(k, s, p, d, support());
  }

  [[nodiscard]] Geometry geometry() const {
    const Geometry made = axes == 4 ? with_four_axes() : with_three_axes();
    return is_inverse ? made.inverse() : made;
  }
};

template <class Number>
void append_numbers(std::string& text, const char* kind, const std::vector<Number>& values) {
  text += kind;
  for (const Number& value : values) {
    std::array<char, 32> digits{};
    if (&value != values.data()) text += ',';
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
}

template <class Number>
std::vector<Number> parse_numbers(const std::string& name, const std::string& word) {
  std::vector<Number> values;
  const char* const end = word.data() + word.size();
  for (const char* at = word.data() + 1; at < end; ++at) {
    const auto [next, error] = std::from_chars(at, end, values.emplace_back());
    if (error != std::errc() || (next != end && *next != ',')) {
      refuse_attribute(name, "is not a list of numbers");
    }
    if ((at = next) == end) break;
  }
  return values;
}

}  // namespace

template <class Kind>
void Fields::exchange(const char* name, Kind& value, const char* expected) {
  if (log_ != nullptr) return log_setting(*log_, name, value);
  if (!is_reading_) {
    (*attributes_)[name] = value;
  } else if (auto entry = attributes_->extract(name)) {
    auto* const held = std::get_if<Kind>(&entry.mapped());
    if (held == nullptr) refuse_attribute(name, "has another type, expected ", expected);
    value = std::move(*held);
  }
}

void Fields::operator()(const char* name, Integers& values) { exchange(name, values, "integers"); }
void Fields::operator()(const char* name, Reals& values) { exchange(name, values, "reals"); }
void Fields::operator()(const char* name, std::string& text) { exchange(name, text, "text"); }

void Fields::integers(const char* name, Integers& values, std::int64_t low, std::int64_t high) {
  const std::size_t count = values.size();
  (*this)(name, values);
  if (values.size() != count) {
    refuse_attribute(name, "has ", values.size(), " values, expected ", count);
  }
  for (const std::int64_t value : values) {
    if (value < low || value > high) {
      refuse_attribute(name, "is ", value, ", expected ", low, " to ", high);
    }
  }
}

void Fields::operator()(const char* name, bool& value) {
  Integers one = {value ? 1 : 0};
  integers(name, one, 0, 1);
  value = one[0] != 0;
}

void Fields::operator()(const char* name, std::int32_t& value) {
  Integers one = {value};
  integers(name, one, Int32::min(), Int32::max());
  value = static_cast<std::int32_t>(one[0]);
}

void Fields::operator()(const char* name, std::uint64_t& value) {
  using Int64 = std::numeric_limits<std::int64_t>;
  Integers one = {static_cast<std::int64_t>(value)};
  integers(name, one, Int64::min(), Int64::max());
  value = static_cast<std::uint64_t>(one[0]);
}

void Fields::operator()(const char* name, double& value) {
  Reals one = {value};
  (*this)(name, one);
  if (one.size() != 1) refuse_attribute(name, "has ", one.size(), " values, expected 1");
  value = one[0];
}

void Fields::operator()(const char* name, std::optional<double>& value) {
  if (is_reading_ && attributes_->count(name) != 0) value = 0;
  if (value) (*this)(name, *value);
}

void Fields::operator()(const char* name, Index4& values, int axes) {
  if (axes != 3 && axes != 4) refuse_attribute("axes", "is ", axes, ", expected 3 or 4");
  Integers all = {values[0], values[1], values[2], values[3]};
  all.resize(axes);
  integers(name, all, Int32::min(), Int32::max());
  for (int axis = 0; axis < axes; ++axis) values[axis] = static_cast<std::int32_t>(all[axis]);
}

void Fields::operator()(const char* name, Index3& values) {
  Index4 all(values, 0);
  (*this)(name, all, 3);
  values = all.first_three();
}

int Fields::choose(const char* name, int index, std::initializer_list<const char*> names) {
  if (log_ != nullptr) {
    log_->emplace_back(name, index);
    return index;
  }
  std::string word = *(names.begin() + index);
  (*this)(name, word);
  const auto* const found = std::find(names.begin(), names.end(), word);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string known;
  for (const char* choice : names) known += (known.empty() ? "" : ", ") + std::string(choice);
  refuse_attribute(name, "is '", word, "', expected one of ", known);
}

void Fields::operator()(const char* name, ScalarType& scalar) {
  (*this)(name, scalar, {"float64", "float32", "float16", "bfloat16"});
}

void Fields::operator()(Geometry& geometry) {
  GeometryRecipe recipe(geometry, false);
  if (recipe.geometry() != geometry.whole_window())
    recipe = GeometryRecipe(geometry.inverse(), true);
  Fields& field = *this;
  field("geometry", recipe.factory, {"submanifold", "strided", "floor", "transposed"});
  field("axes", recipe.axes);
  field("kernel", recipe.kernel, recipe.axes);
  field("stride", recipe.stride, recipe.axes);
  field("padding", recipe.padding, recipe.axes);
  field("output_padding", recipe.output_padding, recipe.axes);
  field("dilation", recipe.dilation, recipe.axes);
  field("inverse", recipe.is_inverse);
  // A whole window has no such attribute.
  if (!(is_reading_ ? attributes_->count("taps") != 0 : geometry.has_tap_set())) {
    geometry = recipe.geometry();
    return;
  }
  Integers places;
  for (std::int32_t tap = 0; tap < geometry.taps(); ++tap) {
    for (int axis = 0; axis < 3; ++axis) places.push_back(geometry.tap(tap)[axis]);
  }
  field("taps", places);
  if (places.size() % 3 != 0) {
    refuse_attribute("taps", "has ", places.size(), " values, expected 3 for each tap");
  }
  std::vector<Index3> taps(places.size() / 3);
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!fits_int32(places[i])) refuse_attribute("taps", "has ", places[i], ", expected an int32");
    taps[i / 3][static_cast<int>(i % 3)] = static_cast<std::int32_t>(places[i]);
  }
  geometry = recipe.geometry().with_taps(taps);
}

// A face that is zero has no attributes.
void Fields::operator()(Walls& walls) {
  constexpr std::array<const char*, faces> kind_names = {
      "low0_kinds", "high0_kinds", "low1_kinds", "high1_kinds", "low2_kinds", "high2_kinds"};
  constexpr std::array<const char*, faces> value_names = {
      "low0_values", "high0_values", "low1_values", "high1_values", "low2_values", "high2_values"};
  for (int face = 0; face < faces; ++face) {
    std::vector<Wall> own = face_of(walls, face);
    if (log_ != nullptr) log_->emplace_back(nullptr, own.size());
    if (own.empty() && !is_reading_) continue;
    Integers kinds;
    Reals values;
    for (const Wall& wall : own) {
      kinds.push_back(static_cast<std::int64_t>(wall.kind));
      values.push_back(wall.value);
    }
    (*this)(kind_names.at(face), kinds);
    (*this)(value_names.at(face), values);
    if (values.size() != kinds.size()) {
      refuse_attribute(value_names.at(face), "has ", values.size(), " values, expected ",
                       kinds.size());
    }
    own.clear();
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      if (kinds[i] < 0 || kinds[i] > static_cast<int>(Wall::Kind::odd))
        refuse_attribute(kind_names.at(face), "has ", kinds[i], ", expected 0 to 3");
      own.push_back({static_cast<Wall::Kind>(kinds[i]), values[i]});
    }
    if (!own.empty()) walls.set(face / 2, static_cast<Side>(face % 2), own);
  }
}

void Fields::operator()(Background& background) {
  Reals values = background.is_zero() ? Reals{0} : background.values();
  bool is_signed = background.is_signed();
  (*this)("background", values);
  (*this)("is_signed", is_signed);
  background = is_signed ? Background::with_sign(values) : Background::by_channel(values);
}

void Fields::operator()(Activation& activation) {
  (*this)("activation", activation.kind,
          {"none", "relu", "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "softplus", "abs"});
  (*this)("slope", activation.slope);
}

void Fields::operator()(std::optional<Domain>& domain) {
  if (is_reading_ && attributes_->count("extents") != 0) domain.emplace();
  if (!domain) return;
  constexpr std::array<const char*, 4> names = {"boundary0", "boundary1", "boundary2", "boundary3"};
  std::int32_t axes = domain->axes();
  (*this)("axes", axes);
  if (axes == 4 && is_reading_) domain = Domain::unbounded_4d();
  Index4 extents(domain->extents(), (*domain)[3].extent);
  (*this)("extents", extents, axes);
  for (int axis = 0; axis < axes; ++axis) {
    Axis& own = (*domain)[axis];
    (*this)(names.at(axis), own.boundary, {"unbounded", "bounded", "periodic"});
    own.extent = extents[axis];
    if (is_reading_ && own.boundary != Boundary::unbounded && own.extent < 1) {
      refuse_attribute("extents", "has ", own.extent, ", expected at least 1");
    }
  }
}

std::string to_text(const Attributes& attributes, bool has_types) {
  std::string text;
  for (const auto& [name, attribute] : attributes) {
    text += (text.empty() ? "" : " ") + name + '=';
    if (const auto* const whole = std::get_if<Integers>(&attribute)) {
      append_numbers(text, has_types ? "i" : "", *whole);
    } else if (const auto* const reals = std::get_if<Reals>(&attribute)) {
      append_numbers(text, has_types ? "f" : "", *reals);
    } else {
      std::ostringstream quoted;
      quoted << std::quoted(std::get<std::string>(attribute));
      text += has_types ? quoted.str() : std::get<std::string>(attribute);
    }
  }
  return text;
}

Attributes attributes_from(const std::string& text) {
  Attributes attributes;
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  for (std::string name; std::getline(words >> std::ws, name, '=');) {
    const int kind = words.peek();
    std::string word;
    if (!(words >> std::quoted(word)) || (kind != '"' && kind != 'i' && kind != 'f')) {
      refuse_attribute(name, "has no value");
    }
    if (kind == '"') attributes[name] = word;
    if (kind == 'i') attributes[name] = parse_numbers<std::int64_t>(name, word);
    if (kind == 'f') attributes[name] = parse_numbers<double>(name, word);
  }
  return attributes;
}

}  // namespace lacuna::detail
