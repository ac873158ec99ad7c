// The preconditioner: a network shaped like a multigrid V-cycle. It is linear in the residual, and
// its weights differ from cell to cell. Small nonlinear networks compute them from the shape of the
// water, once for each domain.
#pragma once

#include "problem.hpp"

namespace pressure {

using Signal = lacuna::Variable<float>;

/// Two symmetric 7-point stencils for each cell of a level.
struct Level {
  Signal matrix;
  Signal smoother;  ///< a rough inverse of `matrix`
};

/// From the finest to a single cell.
using Levels = std::vector<Level>;

class Network : public lacuna::nn::ModuleTree<float> {
 public:
  /// Untrained, it is a classical cycle with two damped Jacobi sweeps on each side.
  explicit Network(const Instance& exec);

  /// The weights for a domain, from describe_cells().
  Levels levels(const Instance& exec, const Field& description);

  /// An estimate of the pressure whose source is `residual`.
  [[nodiscard]] Signal cycle(const Instance& exec, const Levels& levels,
                             const Signal& residual) const;

  /// The logarithm of the factor by which a cycle shrinks the error, for a `noise` of one channel.
  /// It needs no solved problems.
  Signal loss(const Instance& exec, const Field& description, const Field& noise);

 private:
  /// From the shape of a cell to the logarithms of four factors on its classical stencils.
  struct Head {
    Signal hidden_weights;
    Signal hidden_bias;
    Signal output_weights;
    Signal output_bias;
  };

  [[nodiscard]] Level make_level(const Instance& exec, const Signal& shape,
                                 std::size_t depth) const;
  [[nodiscard]] Signal descend(const Instance& exec, const Levels& levels, std::size_t depth,
                               const Signal& residual) const;

  /// One for each level. The last also serves all coarser ones, so a domain may have any size.
  std::vector<Head> heads_;
  // The weights of convolutions that are not trained.
  Signal finest_shape_;
  Signal coarser_shape_;
  Signal neighbors_;
  Signal restriction_;
  Signal prolongation_;
};

}  // namespace pressure
