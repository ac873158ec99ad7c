#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

template <class T>
KernelChoice choice_for(int inputs, int outputs, ConvOptions<T> options = {}) {
  KernelChoice choice;
  options.report = &choice;
  const auto x = random_tensor<T>(Instance(), 50, inputs, {Domain::bounded(6)}, 1);
  convolve(Instance(), x, unit_weights<T>(3, outputs, inputs / options.groups),
           Geometry::submanifold(3), options);
  return choice;
}

}  // namespace

TEST_CASE("awkward widths get the fastest kernel") {
  const Kernel fastest = available_kernels<half>(Instance()).front();
  for (const int width : {17, 64, 129}) CHECK(choice_for<half>(width, width).kernel == fastest);
}

TEST_CASE("every kernel that the hardware can run is offered") {
  std::vector<Kernel> expected;
#if defined(KOKKOS_ENABLE_CUDA)
  if (Instance().cuda_device_prop().major == 9) expected.push_back(Kernel::wgmma);
  if (Instance().cuda_device_prop().major >= 8) expected.push_back(Kernel::mma_sync);
#endif
#if defined(KOKKOS_ENABLE_HIP)
  // gfx90a fails the check of half.
  const std::string card = Instance().hip_device_prop().gcnArchName;
  if (card.rfind("gfx942", 0) == 0 || card.rfind("gfx950", 0) == 0)
    expected.push_back(Kernel::mfma);
#endif
  if (on_cpu) {
#if defined(__x86_64__)  // under an emulator the file describes the host
    const std::string flags = read_bytes("/proc/cpuinfo");
    if (flags.find(" avx512vl") != std::string::npos) expected.push_back(Kernel::simd_avx512);
    if (flags.find(" avx2") != std::string::npos) expected.push_back(Kernel::simd_avx2);
#endif
    expected.push_back(Kernel::simd_generic);
  }
  expected.insert(expected.end(), {Kernel::portable, Kernel::narrow});
  if (on_cpu) expected.push_back(Kernel::mfma);
  CHECK(available_kernels<half>(Instance()) == expected);
}

TEST_CASE("float is cut to TF32 only when that is allowed") {
  if (skips_on_cpu("a CPU has no tensor cores")) return;
  const Kernel kernel = choice_for<float>(64, 64).kernel;
  CHECK(kernel != Kernel::wgmma);
  CHECK(kernel != Kernel::mma_sync);
  ConvOptions<float> options;
  options.allow_tf32 = true;
  CHECK(choice_for(64, 64, options).kernel == available_kernels<half>(Instance()).front());
}

TEST_CASE("a GPU gives few channels to the narrow kernel") {
  if (skips_on_cpu("a CPU's kernel has a narrow form of its own")) return;
  CHECK(choice_for<float>(1, 1).kernel == Kernel::narrow);
  CHECK(choice_for<double>(4, 8).kernel == Kernel::narrow);
  CHECK(choice_for<float>(17, 1).kernel != Kernel::narrow);
  CHECK(choice_for<half>(5, 16).kernel == Kernel::narrow);
  CHECK(choice_for<half>(9, 32).kernel != Kernel::narrow);
}

TEST_CASE("depthwise layers use no matrix product") {
  ConvOptions<half> options;
  options.groups = 32;
  CHECK(choice_for(32, 32, options).depthwise);
  CHECK_FALSE(choice_for(32, 64, options).depthwise);
}

TEST_CASE("a kernel that cannot run is refused by name") {
  ConvOptions<double> options;
  options.kernel = Kernel::wgmma;
  CHECK_FAILS(InvalidArgument, "kernel wgmma cannot run", choice_for(8, 8, options));
}

TEST_CASE("the default algorithm applies unless a call names one") {
  CHECK(choice_for<float>(4, 4).algorithm == Algorithm::precomputed);
  set_default_algorithm(Algorithm::on_the_fly);
  CHECK(choice_for<float>(4, 4).algorithm == Algorithm::on_the_fly);
  ConvOptions<float> options;
  options.algorithm = Algorithm::precomputed;
  CHECK(choice_for(4, 4, options).algorithm == Algorithm::precomputed);
  set_default_algorithm(Algorithm::automatic);
  CHECK(default_algorithm() == Algorithm::precomputed);
}

TEST_CASE("a choice prints as kernel and tile and algorithm") {
  CHECK(to_string(KernelChoice{Kernel::wgmma, Algorithm::on_the_fly, false, 128, 64}) ==
        "wgmma 128x64 on_the_fly");
}

}  // namespace lacuna::test
