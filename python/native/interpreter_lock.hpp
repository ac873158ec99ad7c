#pragma once

// Guards for the interpreter's lock that are safe in daemon threads.

#include <Python.h>
#include <unistd.h>

namespace lacuna::python {

/// Once the interpreter is exiting, it ends a thread that asks for the lock by unwinding its stack,
/// which aborts in a destructor. Such a thread waits here until the process ends.
template <class Take>
auto take_lock(Take take) noexcept {
  try {
    return take();
  } catch (...) {
    for (;;) pause();
  }
}

class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    take_lock([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class Locked {
 public:
  Locked() = default;
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_lock([] { return PyGILState_Ensure(); });
};

}  // namespace lacuna::python
