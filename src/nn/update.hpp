#pragma once

#include <lacuna/nn/optimizers.hpp>

#include "core/buffer.hpp"

/// Kernels over many parameters at once. Each thread finds its own by a binary search.
namespace lacuna::detail {

template <class Real>
struct UpdateTarget {
  Real* values;
  const Real* gradient;
  Real* first_moment;  ///< may be null
  Real* second_moment;
  std::int64_t size;
  Real first_correction;  ///< of Adam's bias
  Real second_correction;
  Real rate_factor;
  Real decay_factor;
  std::int64_t first_piece = 0;
};

template <class Real>
struct UpdateTable {
  Buffer<UpdateTarget<Real>> targets;
  std::int64_t pieces = 0;
};

struct UpdateFactors {
  double learning_rate;
  double weight_decay;
  double gradient;  ///< undoes the loss scale, and clips
};

template <class Real, class Device>
UpdateTable<Real> make_update_table(const Exec<Device>& exec,
                                    std::vector<UpdateTarget<Real>> targets);

/// Waits for `exec`.
template <class Real, class Device>
double gradient_norm(const Exec<Device>& exec, const UpdateTable<Real>& table);

template <class Real, class Device>
void apply_update(const Exec<Device>& exec, const UpdateTable<Real>& table, const UpdateRule& rule,
                  const UpdateFactors& factors);

}  // namespace lacuna::detail
