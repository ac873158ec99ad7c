#include "io/weight_layouts.hpp"

#include "core/fail.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

using nn::Shape;

constexpr const char* operation = "import_weights";

Shape without_ones(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

bool has_flat_taps(WeightLayout layout) {
  return layout == WeightLayout::minkowski || layout == WeightLayout::sparsetriton;
}

/// The shape in a layout other than `spconv2_1`, given the kernel's axes.
Shape shape_in(WeightLayout layout, const KernelForm& form, const Shape& kernel) {
  const std::int64_t outputs = form.shape.front();
  const std::int64_t inputs = form.shape.back();
  const auto around = [&](Shape before, const Shape& after) {
    before.insert(before.end(), kernel.begin(), kernel.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  };
  if (has_flat_taps(layout)) return {form.geometry.taps(), inputs, outputs};
  if (layout == WeightLayout::spconv2) return around({outputs}, {inputs});
  if (layout == WeightLayout::spconv1) return around({}, {inputs, outputs});
  if (layout == WeightLayout::spconv2_0) return around({}, {outputs, inputs});
  if (!form.geometry.is_transposed()) return around({outputs, inputs}, {});
  return around({inputs * form.groups, outputs / form.groups}, {});
}

Shape kernel_of(const KernelForm& form) { return {form.shape.begin() + 1, form.shape.end() - 1}; }

/// A kernel of fewer axes fits a layer whose other axes have size 1.
bool fits(const Shape& shape, WeightLayout layout, const KernelForm& form) {
  Shape kernel = kernel_of(form);
  if (has_flat_taps(layout)) return is_shaped_like(shape, shape_in(layout, form, kernel));
  while (shape.size() < kernel.size() + 2) {
    const auto one = std::find(kernel.begin(), kernel.end(), 1);
    if (one == kernel.end()) return false;
    kernel.erase(one);
  }
  return shape == shape_in(layout, form, kernel);
}

[[noreturn]] void refuse_shape(const std::string& name, const Shape& shape, WeightLayout layout,
                               const KernelForm& form) {
  const std::pair<WeightLayout, const char*> known[] = {{WeightLayout::spconv2, "spconv2"},
                                                        {WeightLayout::spconv2_0, "spconv2_0"},
                                                        {WeightLayout::spconv1, "spconv1"},
                                                        {WeightLayout::pytorch, "pytorch"}};
  std::string others;
  for (const auto& [other, text] : known) {
    if (fits(shape, other, form)) others += (others.empty() ? "" : " or ") + std::string(text);
  }
  if (!others.empty()) {
    others = "; it fits the layout " + others + ", which ImportOptions::layouts can give one layer";
  }
  fail(operation, "entry '", name, "' has shape ", nn::to_string(shape), ", expected ",
       nn::to_string(shape_in(layout, form, kernel_of(form))), " in this layout", others);
}

/// spconv multiplies by such a layer's weights as a matrix, whatever its kind.
bool is_pointwise(const Geometry& geometry) {
  return geometry.taps() == 1 && geometry.stride_4d() == 1;
}

/// In spconv 2.1, a layer's algorithm decides its layout.
WeightLayout layout_in_2_1(const std::string& name, const Shape& shape, const KernelForm& form) {
  constexpr int most_taps_of_implicit_gemm = 32;
  const Geometry& geometry = form.geometry;
  if (geometry.taps() > most_taps_of_implicit_gemm) return WeightLayout::spconv2_0;
  if (!fits(shape, WeightLayout::spconv2_0, form)) return WeightLayout::spconv2;
  const bool orders_differ = geometry.taps() > 1 && form.shape.front() > 1;
  if (orders_differ && fits(shape, WeightLayout::spconv2, form)) {
    fail(operation, "entry '", name, "' has shape ", nn::to_string(shape),
         ", which fits both layouts of spconv 2.1; in ImportOptions::layouts, give its layer ",
         "spconv2_0 if it ran on a CPU or with ConvAlgo.Native, and otherwise spconv2");
  }
  return WeightLayout::spconv2_0;
}

/// Where a layout keeps one weight.
std::int64_t place_in(WeightLayout layout, const KernelForm& form, std::int64_t output,
                      std::int64_t tap, std::int64_t input) {
  const Shape& own = form.shape;
  const std::int64_t outputs = own[0];
  const std::int64_t inputs = own.back();
  const std::int64_t taps = form.geometry.taps();
  if (layout == WeightLayout::spconv2) return (output * taps + tap) * inputs + input;
  if (layout == WeightLayout::spconv2_0) return (tap * outputs + output) * inputs + input;
  if (layout == WeightLayout::pytorch) {
    if (!form.geometry.is_transposed()) return (output * inputs + input) * taps + tap;
    const std::int64_t width = outputs / form.groups;
    return ((output / width * inputs + input) * width + output % width) * taps + tap;
  }
  if (layout == WeightLayout::minkowski) {  // its first axis runs fastest
    std::int64_t reversed = 0;
    for (std::size_t axis = own.size() - 2; axis > 0; tap /= own[axis--])
      reversed = reversed * own[axis] + tap % own[axis];
    tap = reversed;
  }
  return (tap * inputs + input) * outputs + output;
}

}  // namespace

bool is_shaped_like(const Shape& a, const Shape& b) {
  return a.size() == b.size() ? a == b : without_ones(a) == without_ones(b);
}

nn::Array as_weights(const std::string& name, const nn::Array& array, const KernelForm& form,
                     WeightLayout layout, const ImportOptions& options) {
  const Shape& shape = array.shape();
  const std::vector<double> theirs = array.values<double>();
  // A matrix beside spconv's layers is PyTorch's Linear.
  const bool is_linear = !has_flat_taps(layout) && form.geometry.taps() == 1 && shape.size() == 2;
  if (is_linear && shape == Shape{form.shape.front(), form.shape.back()})
    return {theirs, form.shape};

  if (layout == WeightLayout::spconv2_1) layout = layout_in_2_1(name, shape, form);
  if (is_linear || !fits(shape, layout, form)) refuse_shape(name, shape, layout, form);
  const bool is_spconv2 = layout == WeightLayout::spconv2 || layout == WeightLayout::spconv2_0;
  if (is_spconv2 && is_pointwise(form.geometry) && !options.pointwise_as_shaped)
    layout = WeightLayout::spconv1;

  std::vector<double> ours;
  ours.reserve(theirs.size());
  for (std::int64_t output = 0; output < form.shape.front(); ++output) {
    for (std::int64_t tap = 0; tap < form.geometry.taps(); ++tap) {
      for (std::int64_t input = 0; input < form.shape.back(); ++input)
        ours.push_back(theirs[place_in(layout, form, output, tap, input)]);
    }
  }
  return {ours, form.shape};
}

}  // namespace lacuna::detail
