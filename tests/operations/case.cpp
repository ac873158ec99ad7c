#include "operations/case.hpp"

#include <map>

namespace lacuna::test {
namespace {

auto& families() {
  static std::multimap<std::string, void (*)(Cases&)> all;
  return all;
}

}  // namespace

bool add_family(const char* name, void (*add)(Cases& cases)) noexcept {
  families().emplace(name, add);
  return true;
}

const Cases& all_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const auto& family : families()) family.second(cases);
    return cases;
  }();
  return all;
}

}  // namespace lacuna::test
