#pragma once

#include <lacuna/nn/optimizers.hpp>

#include "autodiff/node.hpp"
#include "core/chunks.hpp"

/// An optimiser's step, with kernels over all its parameters at once.
namespace lacuna::detail {

constexpr double least_loss_scale = 0x1p-24;
constexpr double most_loss_scale = 0x1p32;

/// What a State calls the moments that a rule keeps for each parameter.
std::vector<std::string> moment_names(const UpdateRule& rule);

/// For a parameter that has a gradient.
template <class Real, class Device>
void check_loss_scale(const nn::Parameter<Real, Device>& parameter, double loss_scale) {
  const double found = TapeAccess::node(parameter.value)->gradient_scale;
  if (found == loss_scale) return;
  fail("Optimizer", "got a gradient of '", parameter.name, "' ",
       found == 1 ? "without the loss scale" : "with another optimiser's loss scale",
       "; leave OptimizerConfig::loss_scale at 0, or call this optimiser's backward()");
}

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
  std::int64_t first_chunk = 0;
};

template <class Real>
using UpdateTable = ChunkTable<UpdateTarget<Real>>;

struct UpdateFactors {
  double learning_rate;
  double weight_decay;
  double gradient;  ///< undoes the loss scale, and clips
};

/// Waits for `exec`.
template <class Real, class Device>
double gradient_norm(const Exec<Device>& exec, const UpdateTable<Real>& table);

template <class Real, class Device>
void apply_update(const Exec<Device>& exec, const UpdateTable<Real>& table, const UpdateRule& rule,
                  const UpdateFactors& factors);

}  // namespace lacuna::detail
