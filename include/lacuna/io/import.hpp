#pragma once

#include <lacuna/nn/module.hpp>

#include <string>

namespace lacuna {

/// Where weights come from. A file does not say, and its shapes cannot always tell.
enum class WeightLayout {
  spconv2,       ///< 2.2 and later: [out, k0, k1, k2, in]
  spconv1,       ///< [k0, k1, k2, in, out]
  minkowski,     ///< `kernel`, [taps, in, out] with the first axis fastest; `.bn` and `.linear` in
                 ///< names
  sparsetriton,  ///< [taps, in, out] with the last axis fastest
};

struct ImportOptions {
  /// Only entries that start with this are read, and it is dropped from their names.
  std::string prefix;
  /// Lets the source hold entries that the model does not have.
  bool allows_unused = false;
  /// spconv 2 reads a 1x1x1 kernel of stride 1 as [in, out], whatever its shape says. This turns
  /// off doing the same.
  bool pointwise_as_shaped = false;
};

/// Loads another library's weights, as from read_safetensors(), by name. Kernels of two axes fit a
/// layer with one axis of size 1. Counters may be missing. Throws InvalidArgument, naming an entry
/// that is missing, unused or of the wrong shape, and then changes nothing.
template <class Real, class Device>
void import_weights(const Exec<Device>& exec, nn::ModuleTree<Real, Device>& model,
                    const nn::State& source, WeightLayout layout,
                    const ImportOptions& options = {});

}  // namespace lacuna
