#pragma once

#include "evidence/system_state.hpp"

namespace hangtrap::capture {

/// Returns, for each kind of evidence, whether the current user can capture it on this machine. `state` must
/// be current.
std::vector<EvidenceAccess> check_access(const SystemState& state, const std::string& sysroot,
                                         const std::optional<MissingEvidence>& kernel_log_error);

}  // namespace hangtrap::capture
