#pragma once

#include <lacuna/nn/state.hpp>

#include <string>

namespace lacuna {

/// Needs LACUNA_ENABLE_SAFETENSORS. Reads tensors of F64, F32, F16, BF16, I32 and I64, and BOOL and
/// U8 as int32. Throws FileError, naming the entry where there is one, for any other type or a
/// damaged file.
nn::State read_safetensors(const std::string& path);

}  // namespace lacuna
