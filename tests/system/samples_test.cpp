#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("samples: an output directory and a bundle in format 1 load completely") {
  run_shell("cp -r " SOURCE_DIRECTORY "/tests/samples/format-1/* .");
  const std::string input = GENERATE("night", "bundle.zip");
  const json result = run_hangtrap({"report", input, "--json"}).parse_json();
  CHECK(result["runs"] == 12);
  CHECK(result["outcomes"]["hang"] == 5);
  CHECK(result["effects"].at(0)["summary"] == "hangs only with locks=2: 5 of 6 against 0 of 6");
  CHECK(result["findings"].at(0)["kind"] == "deadlock");
  CHECK(result["devices"].at(0)["isa"] == "gfx1031");
  CHECK_THAT(result["gaps"].dump(), !Contains("damaged"));
  CHECK_THAT(read_file_or_empty(result["report"]), Contains("two_locks.c:") && Contains("libc.so.6"));
}

}  // namespace
}  // namespace hangtrap::test
