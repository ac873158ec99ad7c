#pragma once

#include <lacuna/nn/state.hpp>

namespace lacuna::detail {

/// Marks the state of an optimiser that has only this rank's rows of some parameter.
constexpr const char* own_rows_entry = "has_own_rows";

struct EntryForm {
  nn::Shape shape;
  bool is_integer = false;
};
using StateForm = std::map<std::string, EntryForm>;

/// Throws InvalidArgument, naming the entry, unless `state` has just these, in these forms.
void check_form(const char* operation, const nn::State& state, const StateForm& expected);

/// Throws InvalidArgument if it is missing.
const nn::Array& entry_of(const char* operation, const nn::State& state, const std::string& name);

constexpr const char* way_past_settings =
    "; build it as it was saved, or pass nn::SavedSettings::ignore to keep it as it is";

/// Throws InvalidArgument for a setting of `owner` that differs from the saved one.
[[noreturn]] void refuse_setting(const char* operation, const std::string& owner,
                                 const std::string& setting, const std::vector<double>& saved,
                                 const std::vector<double>& own);

template <class T>
nn::Array single(T value) {
  return nn::Array(std::vector<T>{value}, {});
}

}  // namespace lacuna::detail
