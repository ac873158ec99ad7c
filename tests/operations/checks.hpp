#pragma once

#include "operations/harness.hpp"

/// The checks of one case on one rank. What they return goes into the manual's table.
namespace lacuna::test {

/// Holds the values to the reference.
void check_values(const Case& test, ScalarType scalar);

/// Holds the derivatives to finite differences. Returns their highest order, 1 or 2.
int check_derivatives(const Case& test);

struct Deployment {
  OpTypes rows;      ///< of the model that came back from the file
  bool by_capacity;  ///< otherwise the engine ran each frame at its exact sizes
};

/// Traces, saves and loads the case, and holds an engine's values to the reference.
Deployment check_engine(const Case& test, ScalarType scalar);

/// Holds the values of a loaded module to the reference, and its gradients to those of the case's
/// own network.
void check_loaded(const Case& test, Format format, ScalarType scalar);

/// Calibrates the case, and holds an engine in int8 to the reference. Returns the rows that the
/// calibration put in int8.
OpTypes check_int8(const Case& test);

}  // namespace lacuna::test
