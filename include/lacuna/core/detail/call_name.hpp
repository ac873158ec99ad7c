#pragma once

namespace lacuna::detail {

/// While one of these lives, this thread's errors name the function that the user called, and not
/// the operations that it is made of. The outermost one counts.
class CallName {
 public:
  explicit CallName(const char* function);
  ~CallName();
  CallName(const CallName&) = delete;
  CallName& operator=(const CallName&) = delete;

 private:
  const char* outer_;
};

}  // namespace lacuna::detail
