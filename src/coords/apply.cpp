#include "coords/apply.hpp"

#include "coords/set_state.hpp"
#include "core/draw.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class Device>
const Communicator& Call<Device>::ranks_of(Inputs<Device> inputs) {
  for (const Input<Device>& input : inputs) {
    if (input.set->communicator().is_distributed()) return input.set->communicator();
  }
  return inputs.begin()->set->communicator();
}

template <class Device>
void Call<Device>::note_reader(const Exec<Device>& exec, const Input<Device>& input) {
  if (!runs_on_host<Exec<Device>> && input.features != nullptr)
    pool<Device>().note_reader(input.features, queue_key(exec));
}

template <class Device>
Call<Device>::Call(const Exec<Device>& exec, const char* operation, Inputs<Device> inputs,
                   Settings settings) {
  for (const Input<Device>& input : inputs) note_reader(exec, input);
  const Communicator& ranks = ranks_of(inputs);
  if (!ranks.is_distributed()) return;
  std::uint64_t forms = 0;
  for (const Input<Device>& input : inputs) {
    forms = draw(draw(forms, Access::state(*input.set)->ranks.digest),
                 std::int64_t{input.channels} * 32 + input.scalar);
  }
  const std::int32_t channels = inputs.begin()->channels;
  logged_.emplace(ranks, operation,
                  Settings{{channels == 0 ? nullptr : "channels", channels}, {nullptr, forms}},
                  settings);
}

Setting setting_of(Index3 values) { return {nullptr, draw(draw(values[0], values[1]), values[2])}; }

Setting setting_of(const Geometry& geometry) {
  std::uint64_t digest =
      2 * static_cast<int>(geometry.support()) + (geometry.is_transposed() ? 1 : 0);
  for (const Index4& values : {geometry.kernel_4d(), geometry.stride_4d(), geometry.padding_4d(),
                               geometry.dilation_4d(), geometry.output_padding_4d()}) {
    for (int axis = 0; axis < geometry.axes(); ++axis) digest = digest * 1000003 + values[axis];
  }
  return {nullptr, digest};
}

#define INSTANTIATE(Device) template class Call<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
