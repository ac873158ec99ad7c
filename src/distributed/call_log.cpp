#include "distributed/call_log.hpp"

#include "core/draw.hpp"
#include "distributed/transport.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

namespace lacuna::detail {

void CallLog::add(const char* operation, Settings inputs, const std::vector<Setting>& settings) {
  Call& call = last_[count_++ % calls_kept];
  call.operation = operation;
  call.settings = inputs;
  call.settings.insert(call.settings.end(), settings.begin(), settings.end());

  for (; *operation != '\0'; ++operation) digest_ = digest_ * 131 + *operation;
  for (const Setting& setting : call.settings) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &setting.real, sizeof bits);
    digest_ = draw(digest_, bits + setting.integer);
  }
}

std::string CallLog::describe() const {
  if (count_ == 0) return "no operation";
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const std::size_t first = count_ - std::min(count_, calls_kept);
  if (first > 0) text << first << " operations, then ";
  for (std::size_t i = first; i < count_; ++i) {
    const Call& call = last_[i % calls_kept];
    text << (i > first ? ", " : "") << call.operation << '(';
    const char* separator = "";
    for (const Setting& setting : call.settings) {
      if (setting.name == nullptr) continue;
      text << separator << setting.name << ' ';
      if (setting.real != 0) {
        text << setting.real;
      } else {
        text << setting.integer;
      }
      separator = ", ";
    }
    text << ')';
  }
  return text.str();
}

LoggedCall::LoggedCall(const Communicator& ranks, const char* operation, Settings inputs,
                       const std::vector<Setting>& settings)
    : depth_(Transport::of(ranks).open_operations) {
  if (depth_ == 0) Transport::of(ranks).calls.add(operation, inputs, settings);
  ++depth_;
}

}  // namespace lacuna::detail
