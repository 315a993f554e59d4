#pragma once

#include "capture/process/capture_target.hpp"
#include "evidence/output_directory.hpp"
#include "symbolizer/symbolizer.hpp"

// --save-core; see docs/cores.md. Every function has a timeout. Those that save take a diagnosed snapshot,
// and add the files to its `saved_cores`, or to its missing evidence why there are none.
namespace hangtrap::harness {

/// An empty `size_limit` selects the default.
void save_attached_cores(Snapshot& snapshot, const capture::CaptureTarget& target,
                         const OutputDirectory& output_directory, std::optional<uint64_t> size_limit);

/// Does nothing if an earlier run has stored cores for the snapshot's signature. `may_interrupt` is as in
/// capture::CaptureRequest.
void save_finding_cores(Snapshot& snapshot, const capture::CaptureTarget& target,
                        symbolizer::Symbolizer& symbolizer, const OutputDirectory& output_directory,
                        std::optional<uint64_t> size_limit, bool may_interrupt);

/// Removes `files`, which save_finding_cores has stored, so that a later run can store cores for their
/// signature.
void remove_finding_cores(const std::vector<SystemText>& files, const OutputDirectory& output_directory);

}  // namespace hangtrap::harness
