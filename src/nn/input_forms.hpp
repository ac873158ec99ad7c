#pragma once

#include <lacuna/autodiff/variable.hpp>

#include <cstddef>
#include <vector>

namespace lacuna::detail {

struct Graph;

/// What a module remembers of an input. It keeps no cells, values or communicator alive.
struct InputForm {
  std::int32_t channels = 0;
  SetOptions options = {};
  bool is_list = false;
  std::int32_t rows = 0;     ///< its capacity on this rank
  std::size_t cells_of = 0;  ///< the first input on its set, which may be this one
};
using InputForms = std::vector<InputForm>;

/// Overwrites `forms`, and allocates nothing if that has room.
template <class T, class Device>
void describe_inputs(const Variable<T, Device>* inputs, std::size_t count, InputForms& forms);

/// Empty unless the graph knows the channels of every input.
InputForms input_forms_of(const Graph& graph);

/// Which of two made-up examples. They differ in their values, rows and batch size.
enum class Example { first, second };

/// Inputs of these forms with a few rows each, on this rank alone.
template <class T, class Device>
std::vector<SparseTensor<T, Device>> made_up_inputs(const Exec<Device>& exec,
                                                    const InputForms& forms, Example example);

}  // namespace lacuna::detail
