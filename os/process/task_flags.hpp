#pragma once

#include <cstdint>

namespace hangtrap::os {

/// PF_FORKNOEXEC, in the task flags of /proc/PID/stat and of a core's NT_PRPSINFO note.
constexpr uint64_t fork_without_exec_flag = 0x40;

}  // namespace hangtrap::os
