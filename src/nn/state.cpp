#include "nn/state_checks.hpp"

#include "core/fail.hpp"

#include <cstring>

namespace lacuna {
namespace nn {
namespace {

template <class To, class From>
std::vector<To> converted(const Array& array) {
  std::vector<To> values(array.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    From value;
    std::memcpy(&value, static_cast<const char*>(array.data()) + i * sizeof(From), sizeof(From));
    values[i] = static_cast<To>(value);
    if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
      if (values[i] != value) lacuna::detail::fail("Array", "got ", value, ", expected an int32");
    }
  }
  return values;
}

}  // namespace

std::size_t size_of(ElementType type) {
  if (type == ElementType::float64 || type == ElementType::int64) return 8;
  return type == ElementType::float32 || type == ElementType::int32 ? 4 : 2;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + ")";
}

Array::Array(ElementType type, const Shape& shape) : type_(type), shape_(shape) {
  auto bound = static_cast<double>(size_of(type));
  std::size_t bytes = size_of(type);
  for (const std::int64_t extent : shape) {
    bound *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    bytes *= extent;
    if (extent < 0 || bound > 0x1p56) {
      lacuna::detail::fail("Array", "got shape ", to_string(shape),
                           ", expected one that can exist");
    }
  }
  bytes_ = std::make_shared<std::vector<char>>(bytes);
}

Array::Array(const Array& other)
    : type_(other.type_),
      shape_(other.shape_),
      bytes_(other.bytes_ ? std::make_shared<std::vector<char>>(*other.bytes_) : nullptr) {}

Array Array::alias() const {
  Array same(type_);
  same.shape_ = shape_;
  same.bytes_ = bytes_;
  return same;
}

void* Array::data() {
  if (bytes_.use_count() > 1) *this = Array(*this);
  return bytes_ ? bytes_->data() : nullptr;
}

void Array::assign(const void* values, std::size_t count) {
  if (count != size()) {
    lacuna::detail::fail("Array", "got ", count, " values, expected ", size(), " for shape ",
                         to_string(shape_));
  }
  if (count > 0) std::memcpy(data(), values, byte_count());
}

template <class T>
std::vector<T> Array::values() const {
  if (type_ == ElementType::int32) return converted<T, std::int32_t>(*this);
  if (type_ == ElementType::int64) return converted<T, std::int64_t>(*this);
  if constexpr (std::is_integral_v<T>) {
    lacuna::detail::fail("Array", "got floating-point values, expected integers");
  } else {
    if (type_ == ElementType::float64) return converted<T, double>(*this);
    if (type_ == ElementType::float32) return converted<T, float>(*this);
    return type_ == ElementType::float16 ? converted<T, half>(*this)
                                         : converted<T, bfloat16>(*this);
  }
}

template std::vector<double> Array::values() const;
template std::vector<float> Array::values() const;
template std::vector<half> Array::values() const;
template std::vector<bfloat16> Array::values() const;
template std::vector<std::int32_t> Array::values() const;
template std::vector<std::int64_t> Array::values() const;

}  // namespace nn

namespace detail {

const nn::Array& entry_of(const char* operation, const nn::State& state, const std::string& name) {
  const auto found = state.find(name);
  if (found == state.end()) fail(operation, "entry '", name, "' is missing");
  return found->second;
}

void refuse_setting(const char* operation, const std::string& owner, const std::string& setting,
                    const std::vector<double>& saved, const std::vector<double>& own) {
  const auto text_of = [](const std::vector<double>& values) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(15);
    for (std::size_t i = 0; i < values.size(); ++i) text << (i == 0 ? "" : ", ") << values[i];
    return values.size() == 1 ? text.str() : "(" + text.str() + ")";
  };
  fail(operation, owner, " was saved with ", setting, " ", text_of(saved), ", but has ",
       text_of(own), " here", way_past_settings);
}

void check_form(const char* operation, const nn::State& state, const StateForm& expected) {
  for (const auto& [name, form] : expected) {
    const nn::Array& array = entry_of(operation, state, name);
    if (array.shape() != form.shape) {
      fail(operation, "entry '", name, "' has shape ", nn::to_string(array.shape()), ", expected ",
           nn::to_string(form.shape));
    }
    if (array.has_integers() != form.is_integer) {
      fail(operation, "entry '", name, "' has the wrong type, expected ",
           form.is_integer ? "integers" : "floating-point numbers");
    }
  }
  for (const auto& entry : state) {
    if (expected.count(entry.first) == 0)
      fail(operation, "entry '", entry.first, "' is not expected");
  }
}

}  // namespace detail
}  // namespace lacuna
