// Varies one property of a layer at a time, to show the cases that fall far off their neighbours.

#include "layers.hpp"

namespace lacuna::perf {
namespace {

template <class T = Usual>
void add(const std::string& name, const Layer& layer) {
  add_forward<T>("sweep/forward/" + name, layer);
  add_gradient<T>("sweep/weight_gradient/" + name, layer);
}

}  // namespace

void add_sweep_benchmarks() {
  // Enough rows to fill the hardware, and on a CPU few enough for 512 channels to take seconds.
  const std::string rows = on_cpu ? "20000" : "1000000";
  const std::string shell = "shell_" + rows;
  for (const int channels :
       {3, 4, 8, 16, 17, 32, 33, 48, 64, 65, 96, 127, 128, 129, 136, 192, 256, 257, 512})
    add("channels/" + std::to_string(channels), {shell, channels});
  for (int count = 100; count <= 10'000'000; count *= 10)
    add("rows/" + std::to_string(count), {"shell_" + std::to_string(count), 32});

  // Their input must outgrow the caches, or the order of the rows would not matter.
  for (const std::string shape : {"shuffled", "isolated", "solid"})
    add("voxels/" + shape, {shape + "_1000000", 32});

  add("geometry/strided_2", {shell, 64, {}, Geometry::strided(2, 2)});
  add("geometry/strided_3", {shell, 64, {}, Geometry::strided(3, 2, 1)});
  add("geometry/transposed_2", {shell, 64, {}, Geometry::transposed(2, 2)});
  add("geometry/transposed_3", {shell, 64, {}, Geometry::transposed(3, 2, 1)});
  for (const int kernel : {1, 2, 5}) {
    add("geometry/kernel_" + std::to_string(kernel),
        {shell, 64, {}, Geometry::submanifold(kernel)});
  }
  for (const int channels : {16, 64, 65, 256})
    add("depthwise/" + std::to_string(channels), {shell, channels, {channels}});
  for (const int groups : {16, 64}) add("groups/" + std::to_string(groups), {shell, 128, {groups}});
  add<bfloat16>("scalar/bf16", {shell, 64});
  add<Other>(std::string("scalar/") + scalar_name<Other>(false), {shell, 64});
  add<double>("scalar/f64", {shell, 64});
}

}  // namespace lacuna::perf
