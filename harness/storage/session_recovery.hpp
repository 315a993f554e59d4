#pragma once

#include "analysis/rules.hpp"
#include "evidence/output_directory.hpp"

namespace hangtrap::harness {

/// Writes a result for each session that ran on this machine and ended without one, and removes temporary
/// files left by killed processes.
void recover_sessions(const OutputDirectory& output_directory, const analysis::Rules& rules);

}  // namespace hangtrap::harness
