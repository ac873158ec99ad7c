#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/coords/detail/any_coordinates.hpp>
#include <lacuna/coords/domain.hpp>
#include <lacuna/coords/lookup.hpp>
#include <lacuna/core/detail/trace_id.hpp>
#include <lacuna/core/device.hpp>
#include <lacuna/core/memory.hpp>
#include <lacuna/distributed/communicator.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace lacuna {

namespace detail {
template <class Device>
struct SetState;
}  // namespace detail

struct SetOptions {
  Domain domain;
  /// Batch indices lie in [0, batch_size). A sample may be empty.
  std::int32_t batch_size = 1;
  /// The set's *stride tag* is stride / refinement: the size of its cells, where a voxel of the
  /// input has size 1. Coordinates always count the set's own cells. An operation between two sets
  /// checks that their tags are in the ratio that it needs.
  Index3 stride = 1;
  /// Do not wait for the device to check the coordinates. A fault is then thrown by the first call
  /// that waits, such as rows(), on this set or on one derived from it. Until then the derived
  /// sets keep this one's coordinates alive. int64 coordinates and merging of repeats always wait.
  bool defer_checks = false;
  /// The ranks that share the grid. Each gives the cells that it owns, of any shape, and the same
  /// options. Deferred checks are made by the first operation that involves other ranks. Until
  /// then, global_rows() and first_row() are collective if only the device knows the row count.
  Communicator communicator = {};
  /// For cells that are finer than those of stride 1; see `stride`.
  Index3 refinement = 1;
  /// `Memory::share` uses row-major int32 coordinates where they are, and so the features that
  /// make_sparse_tensor() gets by pointer. The coordinates of a 4D set are always copied.
  Memory memory = Memory::copy;
  /// `stride` and `refinement` for the fourth axis of a 4D domain.
  std::int32_t fourth_stride = 1;
  std::int32_t fourth_refinement = 1;
};

/// The active cells of a grid, as distinct int32 rows (batch, a0, a1, a2) in the caller's order. On
/// a domain with four axes the rows are (batch, a0, a1, a2, a3).
///
/// A set is immutable, and its copies share it. It owns its hash table and caches its kernel maps
/// and the sets derived from it, which are freed with its last copy. Several instances and threads
/// may use one set at once.
///
/// A set whose communicator has several ranks is *distributed*. Each rank has only its own rows,
/// and operations act as they would on one process that held the rows of all ranks, one after
/// another.
template <class Device = DefaultDevice>
class CoordinateSet {
  static_assert(detail::is_device<Device>, "lacuna: Device is DefaultDevice or HostDevice");

 public:
  using device_type = Device;
  static constexpr std::int32_t max_rows = 1 << 30;

  /// Copies an [N, 4] View of int32 or int64 in any layout, or an [N, 5] one for a 4D domain. Waits
  /// for `exec`, and throws InvalidArgument, naming a row, for a batch index out of range, a
  /// position outside the domain, or a repeated coordinate.
  template <class View>
  CoordinateSet(const Exec<Device>& exec, const View& coordinates, const SetOptions& options = {})
      : state_(create(
            exec,
            detail::as_coordinates<Device>(exec, coordinates, options.domain, options.batch_size),
            {}, options)) {}

  /// The same for a buffer of which only the first `active_rows()` rows count. That number is read
  /// on the device, in order on `exec`. The other rows may hold anything.
  template <class View>
  CoordinateSet(const Exec<Device>& exec, const View& coordinates,
                const DeviceCount<Device>& active_rows, const SetOptions& options = {})
      : state_(create(exec,
                      detail::as_coordinates<Device>(exec, coordinates, options.domain,
                                                     options.batch_size, active_rows),
                      active_rows, options)) {}

  // Moving copies, so that no handle is ever empty.
  CoordinateSet(const CoordinateSet&) = default;
  CoordinateSet& operator=(const CoordinateSet&) = default;
  ~CoordinateSet() = default;

  /// The rows of coordinates(), and of the features of any tensor on this set.
  [[nodiscard]] std::int32_t capacity() const;
  /// The active rows, which come first. If the host does not know that number yet, or checks were
  /// deferred, this waits for `exec` and throws what the device found.
  [[nodiscard]] std::int32_t rows(const Exec<Device>& exec) const;
  /// The same number on the device, for kernels that should not wait. It says nothing of deferred
  /// faults: call rows() before trusting what such kernels made.
  [[nodiscard]] DeviceCount<Device> active_rows() const;

  /// The rows of a 3D set. Throws InvalidArgument for a 4D one.
  [[nodiscard]] CoordinateView<Device> coordinates() const;
  /// The rows of any set, [capacity(), 1 + axes()], ready in order on `exec`. For a 4D set this
  /// makes a new matrix.
  [[nodiscard]] Matrix<const std::int32_t, Device> coordinates(const Exec<Device>& exec) const;
  /// The number of axes of the domain, 3 or 4.
  [[nodiscard]] int axes() const;
  [[nodiscard]] Domain domain() const;
  [[nodiscard]] std::int32_t batch_size() const;
  /// The stride tag is stride() / refinement(), in lowest terms.
  [[nodiscard]] Index3 stride() const;
  [[nodiscard]] Index3 refinement() const;
  /// The same with the fourth axis, on which a 3D set has 1.
  [[nodiscard]] Index4 stride_4d() const;
  [[nodiscard]] Index4 refinement_4d() const;
  [[nodiscard]] const Communicator& communicator() const;
  /// The active rows of all ranks. Waits for `exec` if rows() would.
  [[nodiscard]] std::int64_t global_rows(const Exec<Device>& exec) const;
  /// The active rows of the ranks before this one.
  [[nodiscard]] std::int64_t first_row() const;

  /// The active rows of each sample, on all ranks together. Collective, and waits for `exec`.
  [[nodiscard]] std::vector<std::int64_t> batch_counts(const Exec<Device>& exec) const;

  /// Finds the row of a coordinate inside a kernel launched on `exec`. It sees this rank's rows
  /// only, and does not wrap periodic axes. Throws InvalidArgument for a 4D set.
  [[nodiscard]] CoordinateLookup lookup(const Exec<Device>& exec) const;

  /// Lets go of the cached maps and derived sets, and through them of all that those cache. Later
  /// derived sets have a new identity.
  void clear_cache() const;

  /// Whether two handles are the same set. Equal rows in separately made sets do not count.
  friend bool same_coords(const CoordinateSet& a, const CoordinateSet& b) {
    return a.state_ == b.state_;
  }

 private:
  friend struct detail::Access;
  friend struct detail::TraceAccess;
  using State = std::shared_ptr<detail::SetState<Device>>;

  explicit CoordinateSet(State state) : state_(std::move(state)) {}
  static State create(const Exec<Device>& exec, const CoordinateView<Device>& coordinates,
                      const std::optional<DeviceCount<Device>>& active_rows,
                      const SetOptions& options);

  State state_;
  detail::TraceId trace_id_ = 0;
};

namespace detail {
/// same_coords(), for skipping work. In a trace it also has to hold for every other input.
template <class Device>
bool are_always_same(const CoordinateSet<Device>& a, const CoordinateSet<Device>& b);
/// Whether it is a row_list() or a sample_list().
template <class Device>
bool is_list(const CoordinateSet<Device>& set);
}  // namespace detail

/// The active rows and no others, in host memory: the set itself if it is just that already, or a
/// copy. While the copy lives, later calls return the same one. Waits for `exec`.
template <class Device>
CoordinateSet<HostDevice> to_host(const Exec<Device>& exec, const CoordinateSet<Device>& coords);

/// The reverse of to_host(). `exec` is the device's instance.
CoordinateSet<DefaultDevice> to_device(const Exec<DefaultDevice>& exec,
                                       const CoordinateSet<HostDevice>& coords);

}  // namespace lacuna
