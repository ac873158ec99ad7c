#pragma once

namespace lacuna::detail::hdf5 {

/// For the program, not for a library. After meeting a damaged file, HDF5 1.10 would otherwise
/// print a complaint of its own as the process ends.
void stay_quiet();

}  // namespace lacuna::detail::hdf5
