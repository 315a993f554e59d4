// Test cases that fail, hang or crash. --gtest_filter selects them.

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

TEST(solver, passes) {
  EXPECT_GT(::getpid(), 0);
}

TEST(solver, fails) {
  EXPECT_EQ(::getpid(), 0);
}

TEST(solver, fails_too) {
  EXPECT_LT(::getpid(), 0);
}

TEST(solver, exits) {
  std::exit(3);
}

TEST(solver, hangs) {
  ::pause();
}

TEST(solver, crashes) {
  std::raise(SIGSEGV);
}
