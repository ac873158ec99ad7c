#pragma once

#include <lacuna/core/device.hpp>

#include <string>
#include <vector>

namespace lacuna {

enum class Kernel {
  automatic,     ///< the fastest that the hardware and the scalar type allow
  portable,      ///< Kokkos teams; every backend and scalar
  simd_generic,  ///< CPUs, with the 128-bit vectors of any architecture
  simd_avx2,     ///< x86-64 with AVX2, FMA and F16C
  simd_avx512,   ///< x86-64 with AVX-512 F, BW, DQ and VL
  mma_sync,      ///< tensor cores of NVIDIA sm_80 and later: half, bfloat16, TF32, double
  wgmma,         ///< tensor cores of NVIDIA Hopper: half, bfloat16, TF32
  wgmma_sparse,  ///< its sparse tensor cores, for 2:4 weights only; see ops/structured.hpp
  narrow,       ///< a thread for a few rows, without a matrix product; for 1 to 16 channels on GPUs
  mma_split,    ///< float to its full accuracy, on the tensor cores of NVIDIA's data-centre GPUs
  wgmma_split,  ///< the same on Hopper, for wider layers
  mfma,         ///< matrix cores of AMD gfx90a and gfx942: half, bfloat16
  simd_avx512_bf16,  ///< x86-64 with AVX512-BF16: bfloat16
  simd_amx,          ///< x86-64 with AMX, on Linux: bfloat16
};

/// With one kernel and finite weights, both algorithms give the same bits.
enum class Algorithm {
  automatic,    ///< default_algorithm()
  precomputed,  ///< build a kernel map once per geometry, and keep it with the input set
  on_the_fly,   ///< look neighbours up inside the kernel, and store no map
};

/// What a convolution ran with.
struct KernelChoice {
  Kernel kernel = Kernel::automatic;
  Algorithm algorithm = Algorithm::automatic;
  bool depthwise = false;  ///< the kernel's channel-by-channel form, with no matrix product
  int tile_rows = 0;       ///< the block of the output that one team or thread owns at a time
  int tile_channels = 0;
};

/// The enumerator's name.
std::string to_string(Kernel kernel);
std::string to_string(Algorithm algorithm);
/// For example "wgmma 128x64 precomputed".
std::string to_string(const KernelChoice& choice);

/// The kernels that can run `T` on this hardware, the fastest on wide layers first.
template <class T, class Device = DefaultDevice>
std::vector<Kernel> available_kernels(const Exec<Device>& exec, bool allow_tf32 = false);

/// What `Algorithm::automatic` means, for the whole process. At first it is `precomputed`, to which
/// passing `automatic` returns.
void set_default_algorithm(Algorithm algorithm);
Algorithm default_algorithm();

}  // namespace lacuna
