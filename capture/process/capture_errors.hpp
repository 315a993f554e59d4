#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "evidence/missing_evidence.hpp"

namespace hangtrap::capture {

/// Adds to `missing_evidence` what could not be captured of `process`, and why.
void add_capture_errors(const RawProcess& process, std::vector<MissingEvidence>& missing_evidence);

/// Returns why the kernel denies access to `process`, and how the user can get access.
const char* describe_permission_error(const RawProcess& process);

/// Names the limit that has kept hangtrap from creating a thread.
MissingEvidence describe_thread_creation_failure();

}  // namespace hangtrap::capture
