#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace hangtrap::harness::ssh {

/// Returns a regular expression for the SSH_CONNECTION entry that sshd gives to the commands which `clients`
/// run, or an empty string if they have no connection. A connection that other sessions can share, as with
/// ControlMaster, is omitted.
std::string make_ssh_session_pattern(const std::vector<pid_t>& clients);

}  // namespace hangtrap::harness::ssh
