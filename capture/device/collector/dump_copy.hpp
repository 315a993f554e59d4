#pragma once

#include "capture/device/collector/file_reader.hpp"

// Linux 6.12 formats amdgpu's whole devcoredump again for every page that is read, so a copy can take 40 s.
// The collector therefore reads only the first page, and a detached process appends the rest.
namespace hangtrap::collector {

/// Lists the drivers' dumps. Unless `output_directory` is empty, also starts or resumes their copies, and
/// waits for them for at most a second.
std::vector<DriverDump> collect_dumps(const Sysroot& root, const CollectionTargets& targets,
                                      ReadRisk max_risk, const std::string& output_directory,
                                      std::vector<MissingEvidence>& missing_evidence);

/// The work of the detached process: appends the part of `source_path` that `copy_path` lacks. Standard
/// output must be the locked marker file of `copy_path`. Terminates the process if a read blocks.
void finish_dump_copy(const std::string& source_path, const std::string& copy_path);

}  // namespace hangtrap::collector
