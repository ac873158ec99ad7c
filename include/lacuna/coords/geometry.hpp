#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/coords/domain.hpp>

#include <cstdint>
#include <memory>
#include <vector>

namespace lacuna {

/// How a convolution chooses its output cells when it is given no target set.
enum class Support {
  submanifold,  ///< the input's own set
  reached,      ///< every cell that an input touches, which equals dense convolution
  floor,        ///< floor(in / stride), as in MinkowskiEngine
};

/// Which input cell each output cell reads at each kernel tap. Per axis,
///
///     in = out * stride - padding + tap * dilation
///
/// with the roles of `in` and `out` swapped when transposed. This is cross-correlation, as in
/// PyTorch. Taps are numbered row-major, the last axis fastest. A 3D geometry may instead have a
/// *tap set*, which lists the positions of the window that it uses.
///
/// A geometry has three axes or four, and applies to sets with as many. The exception is a 3D
/// geometry that pairs each cell only with itself, as in a linear layer: it serves 4D sets too.
///
/// The factories throw InvalidArgument for a kernel, stride or dilation below 1, a negative
/// padding, or more than `max_taps` taps.
class Geometry {
 public:
  static constexpr std::int32_t max_taps = 32768;

  /// Output on the input's own set, with tap floor(kernel / 2) at the centre.
  static Geometry submanifold(Index3 kernel, Index3 dilation = 1);

  /// Ordinary convolution; the stride may be 1. `support` is `reached` or `floor`.
  static Geometry strided(Index3 kernel, Index3 stride, Index3 padding = 0, Index3 dilation = 1,
                          Support support = Support::reached);

  /// Transposed convolution onto every cell reached. `output_padding` widens a bounded output.
  /// It may be as low as -(dilation - 1) * (kernel - 1), which gives spconv's extent. The arguments
  /// are in PyTorch's order.
  static Geometry transposed(Index3 kernel, Index3 stride, Index3 padding = 0,
                             Index3 output_padding = 0, Index3 dilation = 1);

  /// Output on the input's own set. Tap i of a cell reads the cell at `offsets[i]` from it.
  static Geometry stencil(const std::vector<Index3>& offsets);
  /// The stencil of a cell and those up to `radius` away along each axis, in row-major order. It
  /// has 7 taps by default, and 5 for a radius of (0, 1, 1).
  static Geometry cross(Index3 radius = 1);

  /// submanifold() on four axes.
  static Geometry submanifold_4d(Index4 kernel, Index4 dilation = 1);
  /// strided() on four axes.
  static Geometry strided_4d(Index4 kernel, Index4 stride, Index4 padding = 0, Index4 dilation = 1,
                             Support support = Support::reached);
  /// transposed() on four axes.
  static Geometry transposed_4d(Index4 kernel, Index4 stride, Index4 padding = 0,
                                Index4 output_padding = 0, Index4 dilation = 1);

  /// The same pairs of cells with input and output swapped. Convolving with this onto the set that
  /// this geometry started from is the inverse convolution of a U-Net's decoder. Swapping twice
  /// gives this geometry back.
  [[nodiscard]] Geometry inverse() const;

  /// The same with only these taps, in this order. Each lies from 0 to below kernel(), and none may
  /// repeat. The output cells and their domain stay those of the whole window.
  [[nodiscard]] Geometry with_taps(const std::vector<Index3>& taps) const;
  /// The same with all the taps of its window.
  [[nodiscard]] Geometry whole_window() const;
  /// False if it has all the taps of its window, in row-major order.
  [[nodiscard]] bool has_tap_set() const { return tap_set_ != nullptr; }
  /// Where a tap lies in the window, on the first three axes. `index` is below taps().
  [[nodiscard]] Index3 tap(std::int32_t index) const;

  /// The domain of the output. A bounded extent follows PyTorch's formulas, except under
  /// `Support::floor`, where it is ceil(extent / stride). A periodic extent is divided or
  /// multiplied by the stride. Throws InvalidArgument, naming the axis, for an extent below 1 or
  /// past int32, for a stride that does not divide a period, and for the wrong number of axes.
  [[nodiscard]] Domain output_domain(const Domain& input) const;

  /// The number of axes, 3 or 4.
  [[nodiscard]] int axes() const { return axes_; }

  /// The settings of the first three axes.
  [[nodiscard]] Index3 kernel() const { return kernel_.first_three(); }
  [[nodiscard]] Index3 stride() const { return stride_.first_three(); }
  [[nodiscard]] Index3 padding() const { return padding_.first_three(); }
  [[nodiscard]] Index3 dilation() const { return dilation_.first_three(); }
  [[nodiscard]] Index3 output_padding() const { return output_padding_4d().first_three(); }

  /// The settings of all four axes. On the fourth, a 3D geometry has a kernel size, a stride and a
  /// dilation of 1, and no padding.
  [[nodiscard]] Index4 kernel_4d() const { return kernel_; }
  [[nodiscard]] Index4 stride_4d() const { return stride_; }
  [[nodiscard]] Index4 padding_4d() const { return padding_; }
  [[nodiscard]] Index4 dilation_4d() const { return dilation_; }
  [[nodiscard]] Index4 output_padding_4d() const { return is_transposed_ ? output_padding_ : 0; }

  /// The three middle extents of the Weights for this geometry: (k0, k1, k2 * k3). That is kernel()
  /// for a 3D geometry. With a tap set they are (1, 1, taps()).
  [[nodiscard]] Index3 filter_shape() const {
    if (tap_set_) return {1, 1, taps()};
    return {kernel_[0], kernel_[1], kernel_[2] * kernel_[3]};
  }
  [[nodiscard]] Support support() const {
    return is_transposed_ && support_ == Support::floor ? Support::reached : support_;
  }
  [[nodiscard]] bool is_transposed() const { return is_transposed_; }
  [[nodiscard]] std::int32_t taps() const {
    if (tap_set_) return static_cast<std::int32_t>(tap_set_->size());
    return kernel_[0] * kernel_[1] * kernel_[2] * kernel_[3];
  }
  /// Whether it pairs each cell with itself and with no other.
  [[nodiscard]] bool is_pointwise() const {
    return kernel_ == 1 && stride_ == 1 && padding_ == 0 && output_padding_4d() == 0;
  }

  friend bool operator==(const Geometry& a, const Geometry& b);
  friend bool operator!=(const Geometry& a, const Geometry& b) { return !(a == b); }

 private:
  Geometry(Index4 kernel, Index4 stride, Index4 padding, Index4 dilation, Support support,
           int axes);
  [[nodiscard]] Geometry as_transposed(Index4 output_padding) const;

  Index4 kernel_;
  Index4 stride_;
  Index4 padding_;
  Index4 dilation_;
  Index4 output_padding_ = 0;
  Support support_;
  int axes_;
  bool is_transposed_ = false;
  std::shared_ptr<const std::vector<Index3>> tap_set_;
};

}  // namespace lacuna
