#pragma once

#include "tests/support/doubles.hpp"

namespace hangtrap::test {

/// Provides two OpenCL devices. The fourth build on the second device never returns.
inline StringList make_build_fault_launcher() {
  return {"env",
          "POCL_DEVICES=pthread pthread",
          "OPENCL_LAYERS=" + doubles_directory + "libamdocl-double.so",
          "DOUBLE_FAULT=spin",
          "DOUBLE_AFTER=3",
          hangtrap_program};
}

/// Records one run into "night". The --stall value allows for a kernel build on a loaded machine.
inline json run_recorded_campaign(const StringList& command, const StringList& launcher = {hangtrap_program},
                                  const StringList& options = {}) {
  return run_test_campaign(launcher, StringList{"--record", "--runs", "1", "--stall", "5s"} + options +
                                         StringList{"--"} + command);
}

inline std::string get_finding_details(const json& result) {
  INFO(result.dump());
  REQUIRE(result["findings"].size() == 1);
  std::string lines;
  for (const json& detail : result["findings"][0]["details"]) lines += detail.get<std::string>() + '\n';
  return lines;
}

}  // namespace hangtrap::test
