// Five fields on a shell, saved to one file.

#include "support.hpp"

#include <cstdio>
#include <filesystem>
#include <fstream>

namespace lacuna::perf {

#if defined(LACUNA_ENABLE_HDF5)
namespace {

/// "VmRSS:" or its peak, "VmHWM:", which unlike that of getrusage() can be reset.
double mebibytes_in_status(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word && word != key;) {
  }
  if (!(status >> kibibytes)) throw Error("/proc/self/status has no " + key);
  return kibibytes / 1024;
}

}  // namespace

void measure_checkpoint(const Communicator& ranks, int radius, const std::string& path) {
  const Instance exec;
  const CoordinateSet<> set(exec, slab_of_shell(ranks, radius), shared_by(ranks));
  Checkpoint saved;
  for (int i = 0; i < 5; ++i) {
    const SparseTensor<double> x(set, Matrix<double>("field", set.capacity(), 1));
    fill_random(exec, x.features(), i);
    saved.fields["field" + std::to_string(i)] = field_of(exec, x);
  }
  std::ofstream("/proc/self/clear_refs") << 5;
  const double before = mebibytes_in_status("VmRSS:");
  const double time = milliseconds(1, [&] { write_checkpoint(path, saved, ranks); });
  const double added = over_ranks(mebibytes_in_status("VmHWM:") - before, MPI_MAX);
  if (ranks.rank() != 0) return;
  const auto cells = static_cast<double>(set.global_rows(exec));
  std::printf("ranks %d voxels %.0f | MB: data %.1f file %.1f | ms %.0f | most added MiB %.1f\n",
              ranks.size(), cells, cells * (16 + 5 * 8) / 1e6,
              static_cast<double>(std::filesystem::file_size(path)) / 1e6, time, added);
  std::filesystem::remove(path);
}
#else
void measure_checkpoint(const Communicator& /*ranks*/, int /*radius*/,
                        const std::string& /*path*/) {
  throw Error("this build has no HDF5");
}
#endif

}  // namespace lacuna::perf
