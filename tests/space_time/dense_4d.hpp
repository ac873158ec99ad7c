#pragma once

#include "space_time/rows.hpp"

#include <deque>
#include <functional>
#include <random>

/// Layers on dense 4D arrays of doubles, with their gradients. It shares no code with the library.
namespace lacuna::test {

/// A layer's settings, as a user writes them.
struct Window {
  enum class Kind { submanifold, strided, floor, transposed };
  Kind kind;
  Index4 kernel;
  Index4 stride = 1;
  Index4 padding = 0;
  Index4 dilation = 1;
  Index4 output_padding = 0;

  [[nodiscard]] Geometry geometry() const;
  [[nodiscard]] int taps() const { return kernel[0] * kernel[1] * kernel[2] * kernel[3]; }
};

struct Array {
  Values values;
  Values gradient = Values(values.size());
};

/// [batch, a0, a1, a2, a3, channel]. On an unbounded axis it covers the cells that can be active.
struct Grid : Array {
  Domain domain;
  Index4 low;
  Index4 size;
  int batch_size = 0;
  int channels = 0;
  std::vector<bool> is_active;

  [[nodiscard]] Cell4D cell(std::size_t index) const;
  /// Or -1 outside. Periodic axes wrap.
  [[nodiscard]] std::int64_t index(const Cell4D& cell) const;
  /// The active cells of `array`, which is `values` or `gradient`.
  [[nodiscard]] Field4D field(const Values& array) const;
};

class Dense4D {
 public:
  /// With `are_whole`, all random values are -1, 0 or 1, and so every scalar type sums exactly.
  explicit Dense4D(std::uint32_t seed, bool are_whole = false)
      : random_(seed), are_whole_(are_whole) {}

  Values draw(std::size_t count);
  /// An unbounded axis has cells from -3 to 2.
  Grid& input(const Domain& domain, int batch_size, int channels, double density);
  /// The active cells in a random order.
  template <class T>
  SparseTensor<T> to_sparse(const Grid& x) {
    const Field4D field = x.field(x.values);
    Cells4D cells;
    for (const auto& entry : field) cells.push_back(entry.first);
    std::shuffle(cells.begin(), cells.end(), random_);
    return tensor_4d<T>(cells, rows_of(field, cells), {x.domain, x.batch_size}, x.channels);
  }
  static Values rows_of(const Field4D& field, const Cells4D& cells);

  /// Given `back_to`, this is the inverse of the strided `window`. `bias` may be null.
  Grid& convolve(Grid& x, const Window& window, Array& weights, Array* bias, int outputs,
                 const Grid* back_to = nullptr);
  Grid& max_pool(Grid& x, const Window& window);
  Grid& average_pool(Grid& x, const Window& window);
  Grid& tanh(Grid& x);
  Grid& add(Grid& a, Grid& b);

  /// Gives `y` a random gradient, and takes that back through all the layers.
  void backward(Grid& y);

 private:
  Grid& like(const Grid& x, int channels);
  Grid& output_of(const Grid& x, const Window& window, int channels);

  std::mt19937 random_;
  bool are_whole_;
  std::deque<Grid> grids_;
  std::vector<std::function<void()>> rules_;
};

/// Allows `tolerance` times the largest expected value, which must not be zero.
void check_close(const Values& found, const Values& expected, double tolerance);
void check_close(const Field4D& found, const Field4D& expected, double tolerance);

}  // namespace lacuna::test
