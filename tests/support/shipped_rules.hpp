#pragma once

#include "analysis/rules.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::test {

inline analysis::Rules load_shipped_rules() {
  analysis::Rules rules;
  rules.add_file(os::read_file(SOURCE_DIRECTORY "/rules.toml").value(), "rules.toml");
  return rules;
}

}  // namespace hangtrap::test
