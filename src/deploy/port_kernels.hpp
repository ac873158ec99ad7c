#pragma once

#include "coords/set_status.hpp"
#include "deploy/network.hpp"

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

/// Also clears `mismatch`.
void load_ports(const Instance& exec, const Port* pinned, int count, Port* ports,
                std::int32_t* mismatch);

struct StagedInput {
  Matrix<std::int32_t> coordinates;
  Buffer<char> features;
  /// The frame's rows, which may be more than were copied, or -1 for a count outside its buffer.
  Buffer<std::int32_t> rows;
};
/// With `non_finite`, the features are halves, and one that is not finite raises that flag.
StagedInput stage_input(const Instance& exec, const Port* port, std::int32_t capacity,
                        std::int64_t row_bytes, std::int32_t* non_finite = nullptr);

/// For each row of `distinct`, the features of the first such row of `all`.
Buffer<char> gather_first_rows(const Instance& exec, const CoordinateSet<>& all,
                               const CoordinateSet<>& distinct, const Buffer<char>& features,
                               std::int64_t row_bytes);

/// Sets `mismatch` unless the table of one tap finds a row of `from` for each of `onto`, and no
/// more.
void flag_other_sites(const Instance& exec, const CoordinateSet<>& from,
                      const CoordinateSet<>& onto, std::int32_t* mismatch);

void clear_dense(const Instance& exec, const Port* port, std::int64_t bytes);
/// Leaves out cells outside the grid, which only a faulty set has.
void scatter_dense(const Instance& exec, const CoordinateSet<>& set, const Buffer<char>& features,
                   const Plan::Value& form, const DenseLayout& layout, const Port* port);
/// Copies the rows that there is room for.
void export_sparse(const Instance& exec, const CoordinateSet<>& set, const Buffer<char>& features,
                   std::int64_t row_bytes, const Port* port);

/// Copies the sets' statuses, and then `mismatch` as the `inherits_fault` of one more.
void report_statuses(const Instance& exec, const Sets& sets, const std::int32_t* mismatch,
                     SetStatus* pinned);

}  // namespace lacuna::detail
