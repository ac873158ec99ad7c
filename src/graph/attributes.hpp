#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/kernels/activation.hpp>
#include <lacuna/ops/walls.hpp>

#include "distributed/call_log.hpp"
#include "kernels/conv_problem.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lacuna::detail {

/// The settings of an operation as files hold them. A single number is a list of one.
using Attribute = std::variant<std::vector<std::int64_t>, std::vector<double>, std::string>;
using Attributes = std::map<std::string, Attribute>;

/// An operation shows each of its settings to one of these, which either writes it down or reads
/// it. So one list serves saving, loading, and the comparison between ranks.
class Fields {
 public:
  static Fields writing_to(Attributes& attributes) { return {&attributes, nullptr, false}; }
  static Fields logging_to(std::vector<Setting>& settings) { return {nullptr, &settings, false}; }
  /// Takes out what it reads. A setting that is absent keeps its default, and one that makes no
  /// sense throws InvalidArgument.
  static Fields reading_from(Attributes& attributes) { return {&attributes, nullptr, true}; }

  void operator()(const char* name, std::vector<std::int64_t>& values);
  void operator()(const char* name, std::vector<double>& values);
  void operator()(const char* name, std::string& text);
  void operator()(const char* name, bool& value);
  void operator()(const char* name, std::int32_t& value);
  void operator()(const char* name, std::uint64_t& value);
  void operator()(const char* name, double& value);
  void operator()(const char* name, std::optional<double>& value);
  void operator()(const char* name, Index3& values);
  /// The first three, or all four.
  void operator()(const char* name, Index4& values, int axes);
  void operator()(const char* name, ScalarType& scalar);
  /// These take several attributes, under names of their own.
  void operator()(Geometry& geometry);
  void operator()(Activation& activation);
  void operator()(Walls& walls);
  void operator()(Background& background);
  void operator()(std::optional<Domain>& domain);

  /// An enumeration is stored by name. `names` are in the order of its values.
  template <class Enum>
  void operator()(const char* name, Enum& value, std::initializer_list<const char*> names) {
    value = static_cast<Enum>(choose(name, static_cast<int>(value), names));
  }

 private:
  Fields(Attributes* attributes, std::vector<Setting>* log, bool is_reading)
      : attributes_(attributes), log_(log), is_reading_(is_reading) {}

  template <class Kind>
  void exchange(const char* name, Kind& value, const char* expected);
  /// Between `low` and `high`, and as many as there are now.
  void integers(const char* name, std::vector<std::int64_t>& values, std::int64_t low,
                std::int64_t high);
  int choose(const char* name, int index, std::initializer_list<const char*> names);

  Attributes* attributes_;
  std::vector<Setting>* log_;
  bool is_reading_;
};

/// One line, such as `factor=f2,0.5 kernel=i3,3,3 support="reached"`, that loses no bit. Without
/// `has_types` it leaves out the letters and the quotes, for people to read.
std::string to_text(const Attributes& attributes, bool has_types = true);
/// Throws InvalidArgument.
Attributes attributes_from(const std::string& text);

}  // namespace lacuna::detail
