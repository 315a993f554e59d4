#include "os/process/environment.hpp"

#include <unistd.h>

#include <cstdlib>

namespace hangtrap::os {

std::vector<std::string> get_current_environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

bool matches_current_environment(const std::vector<std::string>& environment, const char* name) {
  const char* current_value = std::getenv(name);
  const auto other_value = find_variable(environment, name);
  return current_value != nullptr ? other_value == current_value : !other_value;
}

}  // namespace hangtrap::os
