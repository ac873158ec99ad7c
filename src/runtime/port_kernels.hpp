#pragma once

#include "coords/set_status.hpp"
#include "runtime/executor.hpp"

/// The kernels at either end of an engine's frame. They find the caller's memory through *ports* on
/// the device, so that one CUDA graph serves every frame.
namespace lacuna::detail {

/// Where one input comes from, or one output goes. An input's memory is only read.
struct Port {
  void* values = nullptr;
  std::int32_t* coordinates = nullptr;
  const std::int32_t* count = nullptr;  ///< of an input's rows, if the device has it
  std::int32_t rows = 0;                ///< of an output, those that there is room for
  std::int32_t columns = 4;
};

/// Also clears `fault`.
void load_ports(const Instance& exec, const Port* pinned, int count, Port* ports,
                std::int32_t* fault);

struct StagedInput {
  Matrix<std::int32_t> coordinates;
  Buffer<char> features;
  /// The frame's rows, which may be more than were copied, or -1 for a count outside its buffer.
  Buffer<std::int32_t> rows;
};
/// Flags for stage_input() to raise. Either may be null.
struct InputFlags {
  /// By a batch index out of range, which then becomes 0 so that no kernel follows it.
  std::int32_t* fault = nullptr;
  /// By a feature that is not finite. They are halves then.
  std::int32_t* non_finite = nullptr;
};

/// Copies a frame, with its rows as a set of these options stores them.
StagedInput stage_input(const Instance& exec, const Port* port, const SetOptions& options,
                        std::int32_t capacity, std::int64_t row_bytes, InputFlags flags = {});

/// Sets `fault` unless two inputs have the same coordinates, in their first `capacity` rows.
void flag_other_rows(const Instance& exec, const Port* first, const Port* second,
                     std::int32_t capacity, std::int32_t* fault);

/// For each row of `distinct`, the features of the first such row of `all`.
Buffer<char> gather_first_rows(const Instance& exec, const CoordinateSet<>& all,
                               const CoordinateSet<>& distinct, const Buffer<char>& features,
                               std::int64_t row_bytes);

/// Sets `fault` unless the two sets have the same cells.
void flag_other_sites(const Instance& exec, const CoordinateSet<>& from,
                      const CoordinateSet<>& onto, std::int32_t* fault);

void clear_dense(const Instance& exec, const Port* port, std::int64_t bytes);
/// A dense output, which must have been cleared, leaves out cells outside the grid; only a faulty
/// set has those. A sparse one gets the rows that there is room for.
void write_output(const Instance& exec, const Held& tensor, const Storage& storage,
                  const std::optional<DenseForm>& dense, const Port* port);

/// Clears a dense output, and writes the rows of all ranks to it. It holds the rows of only one
/// other rank at a time. Collective.
void write_dense_of_ranks(const Instance& exec, const Held& tensor, const Storage& storage,
                          const DenseLayout& layout, const Port* port);

/// Copies the sets' statuses, and then `fault` as the `inherits_fault` of one more.
void report_statuses(const Instance& exec, const std::vector<CoordinateSet<>>& sets,
                     const std::int32_t* fault, SetStatus* pinned);

}  // namespace lacuna::detail
