#pragma once

#include <lacuna/core/device.hpp>

#include "core/allocate.hpp"
#include "core/copy_bytes.hpp"
#include "core/write_watch.hpp"

#include <list>
#include <utility>
#include <vector>

/// How the tape keeps the values that a rule needs, whatever the caller writes before the backward
/// pass. A rule captures its values, and record() copies the rule once, within a Saving. Each
/// Variable, tensor or Saved in the rule learns of that in its copy constructor. So no rule has to
/// list what it saves, and a user's rule is as safe as the library's.
namespace lacuna::detail {

template <class Device>
class Saving {
 public:
  explicit Saving(const Exec<Device>& exec) : exec_(exec), outer_(std::exchange(current(), this)) {}
  ~Saving() { current() = outer_; }
  Saving(const Saving&) = delete;
  Saving& operator=(const Saving&) = delete;

  /// Null unless this thread is copying a rule.
  static Saving*& current() {
    thread_local Saving* saving = nullptr;
    return saving;
  }

  /// New memory, which finish() fills with the values of `view`.
  template <class View>
  View copy_of(const View& view) {
    using T = typename View::non_const_value_type;
    if (view.size() == 0) return view;
    using Copy = std::conditional_t<View::traits::rank == 1, Vector<T, Device>, Matrix<T, Device>>;
    Copy copy;
    if constexpr (View::traits::rank == 1) {
      copy = allocate_vector<T, Device>(exec_, "record", view.extent(0));
    } else {
      copy = allocate_matrix<T, Device>(exec_, "record", view.extent(0), view.extent(1));
    }
    copies_.push_back(
        {view.data(), copy.data(), static_cast<std::int64_t>(view.size() * sizeof(T))});
    return copy;
  }

  template <class View>
  void watch(const View& view) {
    watches_.emplace_back(view.data(), view.size() * sizeof(typename View::value_type));
  }

  /// Call it while the originals and the copies all live.
  std::list<WriteWatch> finish() {
    copy_bytes<Device>(exec_, copies_.data(), copies_.size());
    return std::move(watches_);
  }

 private:
  const Exec<Device>& exec_;
  Saving* outer_;
  std::vector<ByteCopy> copies_;
  std::list<WriteWatch> watches_;
};

/// A caller's contiguous View, for a rule to capture.
template <class View>
struct Saved {
  explicit Saved(const View& values) : view(values) {}
  Saved(const Saved& other) : view(other.view) {
    if (auto* const saving = Saving<typename View::device_type>::current())
      view = saving->copy_of(view);
  }
  Saved& operator=(const Saved&) = delete;
  ~Saved() = default;

  View view;
};

}  // namespace lacuna::detail
