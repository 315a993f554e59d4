#pragma once

#include "evidence/output_directory.hpp"
#include "harness/plan/configuration_matrix.hpp"

// Verifies that a resumed campaign runs the same program as when it started.
namespace hangtrap::harness {

/// Hashes the executables, and the scripts, programs and kernels among the arguments. Call
/// ConfigurationMatrix::locate_executables first. The last element is the hash of the command lines.
std::vector<Assignment> compute_fingerprints(const ConfigurationMatrix& matrix);

/// Throws, naming the file, if a fingerprint has changed.
void check_fingerprints(const Plan& plan, const ConfigurationMatrix& matrix);
/// Throws if one of the program's own libraries has a different build id than in the earlier runs.
void check_libraries(const PostRunState& post_run_state, const analysis::Rules& rules);

}  // namespace hangtrap::harness
