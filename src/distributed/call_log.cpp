#include "distributed/call_log.hpp"

#include "core/draw.hpp"
#include "core/fail.hpp"
#include "distributed/transport.hpp"

#include <cstring>
#include <sstream>
#include <utility>

namespace lacuna::detail {

void CallLog::add_operation(const char* operation, Settings inputs,
                            const std::vector<Setting>& settings) {
  Call call{operation, nullptr, inputs};
  call.settings.insert(call.settings.end(), settings.begin(), settings.end());
  append(std::move(call), {});
}

void CallLog::add(const char* operation, const char* subject,
                  std::initializer_list<std::int64_t> values) {
  append({operation, subject, {}}, values);
}

void CallLog::append(Call call, std::initializer_list<std::int64_t> values) {
  if (caught_) append({"catch", nullptr, {}, std::exchange(caught_, nullptr)}, {});
  std::uint64_t hash = digest();
  for (const char* text : {call.operation, call.subject}) {
    for (; text != nullptr && *text != '\0'; ++text) hash = hash * 131 + *text;
  }
  for (const std::int64_t value : values) hash = draw(hash, value);
  for (const Setting& setting : call.settings) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &setting.real, sizeof bits);
    hash = draw(hash, bits + setting.integer);
  }
  if (calls_.size() < most_calls) {
    calls_.push_back(std::move(call));
  } else {
    calls_.back().subject = "this or a later operation";
  }
  calls_.back().digest = mix(hash);
}

void CallLog::restart() {
  calls_.clear();
  caught_ = nullptr;
  ++restarts_;
}

std::exception_ptr CallLog::first_caught_from(std::size_t index) const {
  for (; index < calls_.size(); ++index) {
    if (calls_[index].caught) return calls_[index].caught;
  }
  return nullptr;
}

std::string CallLog::describe_difference(std::size_t index, int rank) const {
  const Call& call = calls_.at(index);
  if (call.subject != nullptr) {
    return message(call.operation, "the ranks differ in ", call.subject,
                   ", or are in different operations; expected the same calls on all");
  }
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const char* separator = "";
  for (const Setting& setting : call.settings) {
    if (setting.name == nullptr) continue;
    text << std::exchange(separator, ", ") << setting.name << ' ';
    if (setting.real != 0) {
      text << setting.real;
    } else {
      text << setting.integer;
    }
  }
  return message(call.operation,
                 "the ranks differ in their operations, sets, geometry or settings; expected the ",
                 "same on all. Where they first differ, rank ", rank, " ran ", call.operation, "(",
                 text.str(), ")");
}

LoggedCall::LoggedCall(const Communicator& ranks, const char* operation, Settings inputs,
                       const std::vector<Setting>& settings)
    : depth_(Transport::of(ranks).protocol.open_operations) {
  if (depth_ == 0) Transport::of(ranks).protocol.calls.add_operation(operation, inputs, settings);
  ++depth_;
}

}  // namespace lacuna::detail
