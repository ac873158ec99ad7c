#include "dense.hpp"

#include "coords/set_access.hpp"
#include "core/fill.hpp"
#include "values.hpp"

namespace lacuna::python {
namespace {

constexpr const char* name = "dense";

template <class T>
struct Scatter {
  const Coordinate* cells;
  Index3 extents;
  std::int64_t channels;
  bool has_channels_first;
  const T* x;
  T* dense;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const Coordinate at = cells[i / channels];
    const std::int64_t volume = std::int64_t{extents[0]} * extents[1] * extents[2];
    const std::int64_t cell =
        (std::int64_t{at.position[0]} * extents[1] + at.position[1]) * extents[2] + at.position[2];
    const std::int64_t channel = i % channels;
    dense[at.batch * channels * volume +
          (has_channels_first ? channel * volume + cell : cell * channels + channel)] = x[i];
  }
};

template <class T, class Device>
void scatter(const Exec<Device>& exec, const Array& x, const Handle& handle,
             bool has_channels_first, const Array& dense) {
  const auto set = value_in<Device>(name, handle, x.place).set();
  const std::int64_t channels = tensor_of<T, Device>(name, x, set, x.place).channels();
  const Index3 extents = set.domain().extents();
  bool fits = set.axes() == 3;
  double size = static_cast<double>(channels) * set.batch_size();
  for (int axis = 0; axis < 3; ++axis) {
    fits = fits && set.domain()[axis].boundary != Boundary::unbounded;
    size *= extents[axis];
  }
  if (!fits || size != static_cast<double>(dense.size())) {
    fail(name, "got room for ", dense.size(), " values, expected all those of a bounded 3D grid");
  }
  T* const values = values_in<T>(name, "outputs", dense, x.place, dense.size());
  detail::fill<Device>(exec, {{values, dense.size() * std::int64_t{sizeof(T)}, 0}});
  detail::for_each_index(exec, "lacuna::to_dense", x.size(),
                         Scatter<T>{detail::cells_of(exec, set), extents, channels,
                                    has_channels_first, static_cast<const T*>(x.data), values});
}

}  // namespace

void write_dense(const Array& x, const Handle& set, bool has_channels_first, const Array& dense) {
  with_types_of(name, x, [&](const auto& exec, auto zero) {
    scatter<decltype(zero), LACUNA_DEVICE_OF(exec)>(exec, x, set, has_channels_first, dense);
  });
}

Array allocate(const Shape& shape, Element element, Place place) {
  constexpr std::int64_t cache_line = 64;
  auto bytes = static_cast<double>(size_of(element));
  for (const std::int64_t extent : shape)
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 0));
  const auto lease = on_device(place, [&](const auto& exec) {
    return std::make_shared<detail::Pool::Lease>(
        detail::lease<LACUNA_DEVICE_OF(exec)>(exec, "allocate", bytes + cache_line));
  });
  const auto gap = -reinterpret_cast<std::uintptr_t>(lease->data) % cache_line;
  return {static_cast<char*>(lease->data) + gap, shape, element, place, lease};
}

}  // namespace lacuna::python
