#include "save.hpp"

#include "io/tensor_file.hpp"

namespace lacuna::perf {

void save(const std::string& name, const nn::Array& array) {
  if (flags().save_folder.empty()) return;
  const auto write = [&](detail::FileType type, const auto& values) {
    const auto* const bytes = reinterpret_cast<const char*>(values.data());
    detail::write_tensor_file(flags().save_folder + "/" + name + ".tensor",
                              {type,
                               array.shape().empty() ? nn::Shape{1} : array.shape(),
                               {bytes, bytes + values.size() * sizeof(values[0])}});
  };
  if (array.has_integers()) return write(detail::FileType::int32, array.values<std::int32_t>());
  if (array.type() == nn::ElementType::float16)
    return write(detail::FileType::float16, array.values<half>());
  write(detail::FileType::float32, array.values<float>());
}

void save(const nn::State& state) {
  for (const auto& [name, array] : state) save(name, array);
}

void save(const Workload& voxels) {
  save_view("coordinates", voxels.coordinates);
  const Domain& domain = voxels.options.domain;
  save("grid", nn::Array(std::vector<std::int32_t>{voxels.options.batch_size, domain[0].extent,
                                                   domain[1].extent, domain[2].extent}));
}

}  // namespace lacuna::perf
