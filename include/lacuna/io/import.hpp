#pragma once

#include <lacuna/nn/module.hpp>

#include <map>
#include <string>

namespace lacuna {

/// Where weights come from. A file does not say, and its shapes cannot always tell.
enum class WeightLayout {
  spconv2,       ///< 2.2 and later: [out, k0, k1, k2, in]
  spconv1,       ///< [k0, k1, k2, in, out]
  minkowski,     ///< `kernel`, [taps, in, out] with the first axis fastest; `.bn` and `.linear` in
                 ///< names
  sparsetriton,  ///< [taps, in, out] with the last axis fastest
  spconv2_0,     ///< [k0, k1, k2, out, in]; also a layer of 2.1 with the Native algorithm
  spconv2_1,     ///< each layer as in `spconv2_0` or as in `spconv2`, whichever its shape fits
  pytorch,       ///< a dense layer: [out, in, k0, k1, k2], or [in, out, k0, k1, k2] if transposed
};

struct ImportOptions {
  /// Only entries that start with this are read, and it is dropped from their names.
  std::string prefix;
  /// Lets the source hold entries that the model does not have.
  bool allows_unused = false;
  /// spconv 2 reads a 1x1x1 kernel of stride 1 as [in, out], whatever its shape says. This turns
  /// off doing the same.
  bool pointwise_as_shaped = false;
  /// For a source that mixes layouts: those of some modules of the model and of all within them,
  /// by name, such as "head" or "stem.0".
  std::map<std::string, WeightLayout> layouts = {};
};

/// Loads another library's weights, as from read_safetensors(), by name. Kernels of two axes fit a
/// layer with one axis of size 1. Counters may be missing. Throws InvalidArgument, naming an entry
/// that is missing, unused, of the wrong shape or open to two readings, and then changes nothing.
template <class Real, class Device>
void import_weights(const Exec<Device>& exec, nn::ModuleTree<Real, Device>& model,
                    const nn::State& source, WeightLayout layout,
                    const ImportOptions& options = {});

}  // namespace lacuna
