#pragma once

#include "capi/handles.hpp"
#include "capi/inputs.hpp"
#include "capi/network.hpp"
#include "capi/status.hpp"

namespace lacuna::detail {

/// An output of the latest run.
struct RunOutput {
  std::vector<std::int64_t> shape;
  std::optional<CoordinateSet<>> cells;  ///< unless it is dense
  ScalarType type;
  std::optional<Buffer<char>> values;  ///< unless they went to an array of the caller's

  [[nodiscard]] std::int64_t size() const;
};

/// What a lacuna_model stands for.
class CModel {
 public:
  Network network;
  Inputs inputs;
  std::vector<RunOutput> outputs;

  explicit CModel(Network its_network);
  CModel(const CModel&) = delete;
  CModel& operator=(const CModel&) = delete;
  ~CModel() = default;

  /// Throws InvalidArgument for a bad handle, or if Kokkos has stopped.
  static CModel& of(const char* operation, const lacuna_model* handle);
  /// Gives a handle that owns a new model.
  static lacuna_model* make(Network network);

  [[nodiscard]] const Instance& exec() const { return exec_; }
  void set_stream(const char* operation, void* stream);
  /// Calls `body` on all ranks together. Afterwards it calls finish_call(), or after a failure
  /// wait().
  void collectively(const std::function<void()>& body);
  void wait() const;
  /// Waits, unless the caller has a stream on which to do so.
  void finish_call() const;

  void check_input(const char* operation, int input) const;
  void check_output(const char* operation, int output) const;
  /// The caller's inputs, checked and with their cells.
  std::vector<ArrayOnSet> frame(const char* operation, int count, const lacuna_array* arrays);
  /// Fills `outputs`, and those of `targets` that are not left out.
  void run(const char* operation, const std::vector<ArrayOnSet>& frame, const ArrayRefs& targets);

 private:
  Instance exec_;
  std::optional<void*> stream_;
};

void require_kokkos(const char* operation);
/// The ScalarType of a lacuna_scalar in which a model computes.
ScalarType model_scalar(const char* operation, int scalar);

/// The body of a collective C call. `body` takes the CModel.
template <class Body>
int collective_status(const char* operation, const lacuna_model* handle, const Body& body) {
  return status_of([&] {
    CModel& model = CModel::of(operation, handle);
    model.collectively([&] { body(model); });
  });
}

}  // namespace lacuna::detail
