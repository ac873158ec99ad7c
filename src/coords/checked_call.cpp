#include "coords/checked_call.hpp"

#include "coords/set_state.hpp"
#include "core/draw.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class Device>
const Communicator& InputList<Device>::ranks() const {
  static const Communicator alone;
  for (const Input<Device>& input : inputs_) {
    if (input.set->communicator().is_distributed()) return input.set->communicator();
  }
  return inputs_.empty() ? alone : inputs_.front().set->communicator();
}

template <class Device>
Call<Device>::Call(const Exec<Device>& exec, const char* operation, const InputList<Device>& inputs,
                   const std::vector<Setting>& settings) {
  for (const Input<Device>& input : inputs.inputs_) {
    if (!runs_on_host<Exec<Device>> && input.features != nullptr)
      pool<Device>().note_reader(input.features, queue_key(exec));
  }
  const Communicator& ranks = inputs.ranks();
  if (!ranks.is_distributed()) return;
  std::uint64_t forms = inputs.absent_;
  for (const Input<Device>& input : inputs.inputs_) {
    const SetState<Device>& set = *Access::state(*input.set);
    // A plain list, such as that of a parameter, is the same on all ranks.
    const bool is_replicated = set.is_list && !set.options.communicator.is_distributed();
    forms = draw(draw(forms, is_replicated ? set.capacity() : set.ranks.digest),
                 std::int64_t{input.channels} * 32 + input.scalar);
  }
  const std::int32_t channels = inputs.inputs_.front().channels;
  logged_.emplace(ranks, called_function(operation),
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
  for (std::int32_t tap = 0; geometry.has_tap_set() && tap < geometry.taps(); ++tap)
    digest = draw(digest, setting_of(geometry.tap(tap)).integer);
  return {nullptr, digest};
}

#define INSTANTIATE(Device)                                      \
  template const Communicator& InputList<Device>::ranks() const; \
  template class Call<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
