#pragma once

#include <string>
#include <vector>

// docker and similar clients only ask a daemon to start the program, so hangtrap would monitor and terminate
// the wrong process.
namespace hangtrap::harness {

/// These throw if given a container client, with a message that says what to do instead.
void reject_container_client(const std::vector<std::string>& command);
void reject_container_client(pid_t process);

}  // namespace hangtrap::harness
