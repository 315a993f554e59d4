#include "reproducer/call_error.hpp"

#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("call error: the source line and status code are parsed from a reproducer's output") {
  using reproducer::CallError;
  using reproducer::parse_call_error;
  CHECK(parse_call_error("error: the call in line 42 returned -5 (0xfffffffb)") == CallError{42, -5});
  for (const char* output_line : {"", "7 calls done, up to line 42", "line 42 returned -5",
                                  "line x returned 1 (0x1)", "line 42 returned x (0x1)"}) {
    CAPTURE(output_line);
    CHECK_FALSE(parse_call_error(output_line).has_value());
  }
}

}  // namespace
}  // namespace hangtrap::test
