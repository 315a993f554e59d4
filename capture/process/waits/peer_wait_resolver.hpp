#pragma once

#include <map>

#include "capture/process/threads/raw_process.hpp"
#include "evidence/missing_evidence.hpp"
#include "evidence/process.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Determines when each blocking call of a sample times out, and which processes can end it sooner.
class PeerWaitResolver {
 public:
  void add_process(const CapturedProcess& captured, symbolizer::Symbolizer& symbolizer);
  /// `processes` are those that were added. Has a timeout.
  void resolve_waits(std::vector<Process>& processes, std::vector<MissingEvidence>& missing_evidence) const;

  struct ProcessInput {
    pid_t pid = 0;
    pid_t parent = 0;
    pid_t live_thread = 0;
    std::string status;
    std::string maps;
    std::shared_ptr<const os::ProcessMemory> memory;
    std::map<pid_t, os::SystemCall> calls;
    /// The address of the mask of signals that the crash hook handles; 0 if it is not loaded.
    uint64_t hook_signal_mask_address = 0;
  };

 private:
  std::vector<ProcessInput> processes_;
};

}  // namespace hangtrap::capture
