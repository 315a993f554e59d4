#include <regex>

#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("verbose: decisions are logged to stderr, and stdout is unchanged") {
  REQUIRE(run_hangtrap({"run", "--runs", "1", "--out", "campaign", "--", "false"}).exit_status == 1);
  for (const StringList& arguments :
       {StringList{"report", "campaign"}, StringList{"report", "campaign", "--json"},
        StringList{"compare", "campaign", "campaign"}}) {
    CAPTURE(arguments);
    const ProcessResult quiet_result = run_hangtrap(arguments);
    const ProcessResult verbose_result = run_hangtrap(arguments + StringList{"--verbose"});
    CHECK(verbose_result.exit_status == quiet_result.exit_status);
    CHECK(verbose_result.out == quiet_result.out);
    CHECK(quiet_result.err.empty());
    CHECK_THAT(verbose_result.err, Contains("] input: campaign is an output directory"));
    CHECK(
        std::regex_replace(verbose_result.err, std::regex(R"(\[ *\d+\.\d{3}\] [\w -]+: .*\n)"), "").empty());
  }
}

TEST_CASE("verbose: every subcommand has the option") {
  for (const char* subcommand : {"run", "resume", "stacks", "attach", "watch", "report", "compare", "shrink",
                                 "bundle", "reproducer", "scenarios", "doctor"}) {
    CAPTURE(subcommand);
    CHECK_THAT(run_hangtrap({subcommand, "--help"}).out, Contains("--verbose"));
  }
}

TEST_CASE("verbose: after -- the option belongs to the user's command") {
  const StringList command{"--", "sh", "-c", "test \"$0\" = --verbose", "--verbose"};
  const ProcessResult quiet_result =
      run_hangtrap(StringList{"run", "--runs", "1", "--out", "quiet"} + command);
  CHECK(quiet_result.exit_status == 0);
  CHECK_THAT(quiet_result.err, !Contains("] plan: "));
  const ProcessResult verbose_result =
      run_hangtrap(StringList{"run", "--verbose", "--json", "--runs", "1", "--out", "verbose"} + command);
  CHECK(verbose_result.exit_status == 0);
  CHECK_THAT(verbose_result.err, Contains("] plan: "));
  CHECK(verbose_result.parse_json().is_object());
}

}  // namespace
}  // namespace hangtrap::test
