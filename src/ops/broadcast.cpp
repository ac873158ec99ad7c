#include "ops/broadcast.hpp"

#include <lacuna/ops/math.hpp>
#include <lacuna/ops/pooling.hpp>

namespace lacuna::detail {
namespace {

/// Of two operands, the result lies on the set with the greater reach.
enum class Reach { one_row, samples, rows, grid };

Reach reach_of(const SetForm& set) {
  if (!set.is_list) return Reach::grid;
  if (set.is_of_samples) return Reach::samples;
  return set.rows == 1 ? Reach::one_row : Reach::rows;
}

template <class Device>
Reach reach_of(const CoordinateSet<Device>& set) {
  if (!is_list(set)) return Reach::grid;
  if (set.communicator().is_distributed() || set.capacity() != set.batch_size()) return Reach::rows;
  return set.capacity() == 1 ? Reach::one_row : Reach::samples;
}

template <class Device>
void check_rows(const char* operation, const CoordinateSet<Device>& operand,
                const CoordinateSet<Device>& result) {
  const Reach reach = reach_of(operand);
  if (reach == Reach::one_row || same_coords(operand, result)) return;
  if (reach == Reach::grid) {
    fail(operation, "got tensors on different coordinate sets, expected one shared set");
  }
  if (reach == Reach::samples && operand.batch_size() == result.batch_size()) return;
  fail(operation, "got ", result.capacity(), " and ", operand.capacity(), " rows, of batch size ",
       result.batch_size(), " and ", operand.batch_size(), ", the latter with no place on a grid",
       "; expected the same list of rows, one row on row_list(), or one row for each sample on "
       "sample_list()");
}

}  // namespace

Form broadcast_form(const Forms& inputs) {
  Form result;
  bool has_known_channels = true;
  for (const Form& input : inputs) {
    if (input.kind == ValueKind::none) continue;
    if (input.channels > 1 && result.channels > 1 && input.channels != result.channels) {
      misfit("has inputs of ", result.channels, " and ", input.channels,
             " channels, expected equal counts or a single channel");
    }
    has_known_channels = has_known_channels && input.channels != 0;
    SetForm set = result.set;
    if (result.kind == ValueKind::none || reach_of(input.set) > reach_of(set)) {
      set = input.set;
    } else if (reach_of(input.set) == Reach::rows && set.is_list && set.rows == 0 &&
               input.set.node != set.node) {
      // The first list may turn out to have one row.
      set = input.set.rows != 0 ? input.set : SetForm::list();
    }
    result = Form::tensor(set, std::max(result.channels, input.channels));
  }
  if (!has_known_channels && result.channels == 1) result.channels = 0;
  return result;
}

template <class Device>
TensorShape<Device> broadcast_shape(
    const char* operation, std::initializer_list<std::optional<TensorShape<Device>>> operands) {
  std::optional<TensorShape<Device>> result;
  for (const auto& operand : operands) {
    if (!operand) continue;
    if (!result) result = operand;
    if (reach_of(operand->coords) > reach_of(result->coords)) result->coords = operand->coords;
    if (result->channels == 1) result->channels = operand->channels;
    if (operand->channels != 1 && operand->channels != result->channels) {
      fail(operation, "got ", result->channels, " and ", operand->channels,
           " channels, expected equal counts or a single channel");
    }
  }
  if (!result) fail(operation, "got only plain numbers, expected a tensor");
  for (const auto& operand : operands) {
    if (operand) check_rows(operation, operand->coords, result->coords);
  }
  return *result;
}

template <class T, class Device>
AnyVariable<Device> sum_to_shape(const Exec<Device>& exec, const Variable<T, Device>& gradient,
                                 const TensorShape<Device>& shape, bool is_wide) {
  const bool sums_rows = is_list(shape.coords) && !same_coords(gradient.coords(), shape.coords);
  const bool sums_channels = gradient.channels() != shape.channels;
  if (sums_rows && reach_of(shape.coords) == Reach::one_row) {
    return total(exec, gradient, sums_channels ? Total::sum : Total::channel_sums);
  }
  const auto sum = [&](auto x) -> AnyVariable<Device> {
    if (sums_rows) x = global_sum_pool(exec, x);
    return sums_channels ? sum_over_channels(exec, x) : x;
  };
  return is_wide ? sum(as_scalar<Accumulator<T>>(exec, gradient)) : sum(gradient);
}

#define INSTANTIATE_SHAPE(Device) LACUNA_COMPILE(broadcast_shape<Device>)
#define INSTANTIATE(T, Device) LACUNA_COMPILE(sum_to_shape<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_SHAPE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
