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
    for (const auto& [name, add] : families()) {
      const std::size_t first = cases.size();
      add(cases);
      for (std::size_t i = first; i < cases.size(); ++i) cases[i].family = name;
    }
    return cases;
  }();
  return all;
}

}  // namespace lacuna::test
