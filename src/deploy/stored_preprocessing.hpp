#pragma once

#include <lacuna/deploy/preprocessing.hpp>
#include <lacuna/nn/state.hpp>

/// A Preprocessing as files hold it. Reading throws InvalidArgument, naming the entry.
namespace lacuna::detail {

/// From the extras of a checkpoint that `lacuna train` wrote.
Preprocessing preprocessing_in(const nn::State& state);

/// One line that loses no bit, for the metadata of a model.
std::string to_text(Preprocessing preprocessing);
Preprocessing preprocessing_from(const std::string& text);

}  // namespace lacuna::detail
