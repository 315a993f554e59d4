#pragma once

#include "tests/support/doubles.hpp"

// Campaigns that run each configuration of a scenario once.
namespace hangtrap::test {

inline void check_all_pass(const StringList& launcher, const StringList& arguments) {
  const json result = run_test_campaign(launcher, StringList{"--runs", "1", "--stall", "2m"} + arguments);
  INFO(json(arguments) << result["configurations"].dump(1));
  CHECK(result["outcomes"]["pass"] == result["runs"]);
}

inline std::string get_configuration_summary(const StringList& launcher, const StringList& arguments) {
  return run_test_campaign(launcher, StringList{"--runs", "1"} + arguments)["configurations"][0]["summary"];
}

}  // namespace hangtrap::test
