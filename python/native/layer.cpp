#include "layer.hpp"

#include "dense.hpp"
#include "interpreter_lock.hpp"
#include "runtime.hpp"

namespace lacuna::python {
namespace {

std::int64_t outputs_of(const Array& weights) {
  if (weights.shape.size() < 2) {
    const std::string shape = weights.shape.empty() ? "" : std::to_string(weights.shape.front());
    throw InvalidArgument("lacuna::convolve: got weights of shape [" + shape +
                          "], expected [out, *kernel, in]");
  }
  return weights.shape.front();
}

/// Where the parts of a kept tensor lie.
class Kept {
 public:
  /// `y` is like the layer's output.
  Kept(const Array& y, const Array& weights, bool wants_x) : y_(y) {
    const auto padded = [](std::int64_t bytes) { return (bytes + 255) / 256 * 256; };
    const bool has_filters = wants_x && y.place != host && weights.element != y.element;
    filters_ = padded(4 * y.shape.back() * size_of(sum_type(y.element)));
    inner_ = filters_ + (has_filters ? padded(weights.size() * size_of(y.element)) : 0);
    bytes_ = inner_ + y.size() * size_of(y.element);
  }

  /// Of the tensor.
  [[nodiscard]] std::int64_t size() const { return bytes_ / size_of(Element::int16); }

  void place_in(const Array& kept) {
    if (kept.element != Element::int16 || kept.size() != size() || kept.place != y_.place) {
      throw InvalidArgument(
          "lacuna::convolve: a saved tensor came back with another type, size or device");
    }
    data_ = static_cast<char*>(kept.data);
    owner_ = kept.owner;
  }

  [[nodiscard]] Array statistics() const {
    return {data_, {4, y_.shape.back()}, sum_type(y_.element), y_.place};
  }
  /// Null if there are none.
  [[nodiscard]] void* filters() const { return inner_ > filters_ ? data_ + filters_ : nullptr; }
  [[nodiscard]] Array inner() const { return {data_ + inner_, y_.shape, y_.element, y_.place}; }

 private:
  const Array& y_;
  std::int64_t filters_;
  std::int64_t inner_;
  std::int64_t bytes_;
  char* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace

Layer::Layer(nb::object kernels, nb::object input, nb::object target)
    : owners_{std::move(kernels), std::move(input), std::move(target)},
      kernels_(nb::cast<const Convolution&>(owners_[0])),
      input_(nb::cast<const Handle&>(owners_[1])),
      target_(nb::cast<const Handle&>(owners_[2])) {
  release_scratch();
}

Layer::~Layer() { release_scratch(); }

nb::object Layer::output(Tensor x, Tensor weights, Tensor bias, const BatchNorm* norm) const {
  const Tensors& all = tensors();
  const Array features = all.read(x);
  const Array filters = all.read(weights);
  const std::optional<Array> shifts = all.read_unless_none(bias);
  Made y = all.make_features(x, features, {target_.rows, outputs_of(filters)});
  {
    const Unlocked released;
    kernels_.output(features, input_, filters, shifts, target_, y.array, nullptr);
    std::optional<Array> statistics;
    // With these, a CPU works out each channel's factors once. A GPU would rather save the launch.
    if (norm != nullptr && (norm->batches || features.place == host))
      statistics = allocate({4, y.array.shape.back()}, sum_type(features.element), features.place);
    if (norm != nullptr) batch_norm(y.array, *norm, statistics, y.array);
  }
  return std::move(y.tensor);
}

nb::tuple Layer::forward(Tensor x, Tensor weights, Tensor bias, const BatchNorm& norm,
                         bool wants_x) const {
  const Tensors& all = tensors();
  const Array features = all.read(x);
  const Array filters = all.read(weights);
  const std::optional<Array> shifts = all.read_unless_none(bias);
  const Made y = all.make_features(x, features, {target_.rows, outputs_of(filters)});
  Kept parts(y.array, filters, wants_x);
  const Made kept = all.make_features(x, features, {parts.size()}, Element::int16);
  parts.place_in(kept.array);
  {
    const Unlocked released;
    const Array inner = parts.inner();
    kernels_.output(features, input_, filters, shifts, target_, inner, parts.filters(),
                    Spare(y.array));
    batch_norm(inner, norm, parts.statistics(), y.array);
  }
  return nb::make_tuple(y.tensor, kept.tensor);
}

nb::tuple Layer::backward(Tensor upstream, Tensor x, Tensor weights, Tensor kept,
                          const BatchNorm* norm, bool wants_x, bool wants_weights,
                          bool wants_inner) const {
  const Tensors& all = tensors();
  const Array given = all.read(upstream);
  const Array features = all.read(x);
  const Array filters = all.read(weights);
  if (features.place != host) keep_scratch();
  const Element sums = sum_type(features.element);
  Kept parts(given, filters, wants_x);
  Made for_x;
  Made for_weights;
  Made for_inner;
  Made for_scale;
  Made for_shift;
  if (wants_x) for_x = all.make_features(x, features, features.shape);
  if (wants_weights) for_weights = all.make(x, features, filters.shape, sums);
  if (norm != nullptr) {
    parts.place_in(all.read_own(kept));
    if (wants_inner) for_inner = all.make_features(x, features, given.shape);
    for_scale = all.make(x, features, {given.shape.back()}, sums);
    for_shift = all.make(x, features, {given.shape.back()}, sums);
  }
  {
    const Unlocked released;
    if (norm != nullptr) {
      if (!wants_inner) for_inner.array = allocate(given.shape, given.element, given.place);
      batch_norm_gradients(given, parts.inner(), parts.statistics(), norm->batches.has_value(),
                           norm->is_rectified, {for_inner.array, for_scale.array, for_shift.array});
    }
    const Array& from = norm != nullptr ? for_inner.array : given;
    const void* const transposed = norm != nullptr ? parts.filters() : nullptr;
    if (wants_x) kernels_.input_gradient(from, target_, filters, transposed, input_, for_x.array);
    if (wants_weights) kernels_.weight_gradient(features, input_, from, target_, for_weights.array);
  }
  return nb::make_tuple(for_x.tensor, for_weights.tensor, for_inner.tensor, for_scale.tensor,
                        for_shift.tensor);
}

nb::object Layer::input_gradient(Tensor upstream, Tensor weights, std::int64_t channels) const {
  const Array given = tensors().read(upstream);
  const Array filters = tensors().read(weights);
  Made gradient = tensors().make_features(upstream, given, {input_.rows, channels});
  {
    const Unlocked released;
    kernels_.input_gradient(given, target_, filters, nullptr, input_, gradient.array);
  }
  return std::move(gradient.tensor);
}

nb::object Layer::weight_gradient(Tensor x, Tensor upstream, const Shape& shape) const {
  const Array features = tensors().read(x);
  const Array given = tensors().read(upstream);
  Made gradient = tensors().make(x, features, shape, sum_type(features.element));
  {
    const Unlocked released;
    kernels_.weight_gradient(features, input_, given, target_, gradient.array);
  }
  return std::move(gradient.tensor);
}

}  // namespace lacuna::python
