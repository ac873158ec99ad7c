#pragma once

#include "graph/value.hpp"
#include "operations/case.hpp"

/// The random inputs of a case, on the host and on the device.
namespace lacuna::test {

using detail::ScalarType;
/// Tensors of any scalar type.
using AnyValue = detail::Value<DefaultDevice>;
using AnyValues = std::vector<AnyValue>;

constexpr std::array<ScalarType, 4> all_scalars = {ScalarType::f64, ScalarType::f32,
                                                   ScalarType::f16, ScalarType::bf16};

/// As the manual writes it.
std::string name_of(ScalarType scalar);
double epsilon_of(ScalarType scalar);

/// About `rows` rows in each input, with values that `scalar` holds exactly. Of three samples the
/// middle one is empty. The parameters are doubles, and the same in every frame.
Frame draw_frame(const Case& test, int rows, ScalarType scalar = ScalarType::f64, int samples = 3);

/// A leaf for each input of the frame. Each set on a grid has spare rows, full of NaN and of bad
/// coordinates, and only the device knows how many are active. With `ranks`, the order of each part
/// of the frame names only this rank's rows.
AnyValues upload_frame(const Case& test, const Frame& frame, ScalarType scalar,
                       const Communicator& ranks = {});

/// They must be of double.
Inputs as_doubles(const AnyValues& values);

Field field_of(const AnyValue& value);

}  // namespace lacuna::test
