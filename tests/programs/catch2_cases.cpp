// Test cases that fail, hang or crash. The first argument selects them.

#define CATCH_CONFIG_MAIN
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>

TEST_CASE("solver: fails, and has a name that is so long that the console reporter wraps it onto two lines") {
  SECTION("first section") {
    CHECK(::getpid() == 0);
  }
}

TEST_CASE("solver hangs") {
  ::pause();
}

TEST_CASE("solver crashes") {
  std::raise(SIGSEGV);
}
