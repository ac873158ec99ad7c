// Writes a labelled lidar scan of a simulated street, in SemanticKITTI's files.
#include "support/street.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: simulate_scan SEED NAME, which writes NAME.bin and NAME.label\n", stderr);
    return 2;
  }
  const std::string name = argv[2];
  std::ofstream points(name + ".bin", std::ios::binary);
  std::ofstream labels(name + ".label", std::ios::binary);
  lacuna::examples::Street street(std::strtoul(argv[1], nullptr, 10));
  for (const auto& [at, intensity, label] : street.sweep(64, 1400)) {
    const std::array<float, 4> record = {static_cast<float>(at[0]), static_cast<float>(at[1]),
                                         static_cast<float>(at[2]), intensity};
    points.write(reinterpret_cast<const char*>(&record), sizeof(record));
    labels.write(reinterpret_cast<const char*>(&label), sizeof(label));
  }
  if (points.flush() && labels.flush()) return 0;
  std::fprintf(stderr, "cannot write %s.bin and %s.label\n", argv[2], argv[2]);
  return 1;
}
