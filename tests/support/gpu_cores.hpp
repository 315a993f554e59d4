#pragma once

#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// Unpacks the sample core `name` into the current directory, and returns its absolute path.
inline std::string unpack_sample_core(const std::string& name) {
  run_shell("gzip -dc '" SOURCE_DIRECTORY "/tests/samples/gpu-cores/" + name + ".core.gz' > " + name +
            ".sample");
  return std::filesystem::absolute(name + ".sample");
}

}  // namespace hangtrap::test
