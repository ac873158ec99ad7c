#pragma once

#include <lacuna/lacuna.hpp>

#include <cmath>
#include <random>
#include <vector>

// A smooth field on a ball of voxels, with and without noise. It lies in host memory.
struct Frame {
  std::vector<int> cells;  // four numbers for each voxel: sample, x, y, z
  std::vector<float> clean, noisy;
};

inline Frame make_frame(int radius, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  const float a = 0.25F * uniform(generator), b = 0.25F * uniform(generator);
  const float c = 0.25F * uniform(generator), phase = 3.14F * uniform(generator);

  Frame frame;
  for (int x = -radius; x <= radius; ++x) {
    for (int y = -radius; y <= radius; ++y) {
      for (int z = -radius; z <= radius; ++z) {
        if (x * x + y * y + z * z > radius * radius) continue;
        const float value = std::sin(a * x + b * y + c * z + phase);
        frame.cells.insert(frame.cells.end(), {0, x, y, z});
        frame.clean.push_back(value);
        frame.noisy.push_back(value + uniform(generator));
      }
    }
  }
  return frame;
}

// Copies numbers into a row-major Kokkos View on the device, which may be a GPU.
template <class T>
lacuna::Matrix<T> upload(const std::vector<T>& values, std::size_t columns) {
  const std::size_t rows = values.size() / columns;
  const lacuna::Matrix<T> matrix("upload", rows, columns);
  const lacuna::Matrix<const T, lacuna::HostDevice> on_host(values.data(), rows, columns);
  Kokkos::deep_copy(matrix, on_host);
  return matrix;
}
