#pragma once

namespace hangtrap::probes {

/// The number of seccomp filters of hangtrap itself. A container's filter is among them, and allows the hook.
constexpr const char* seccomp_filter_count_variable = "HANGTRAP_SECCOMP_FILTERS";

/// Whether the process was started under a filter that the run has installed. Such a filter can kill it for
/// any system call that the program does not make, so the hook stays inactive. This uses only calls that the
/// dynamic loader has made already.
bool has_own_seccomp_filter();

/// Whether the process has installed a filter since the first call of `has_own_seccomp_filter`.
bool has_new_seccomp_filter();

}  // namespace hangtrap::probes
