#pragma once

#include "capture/process/threads/process_capturer.hpp"
#include "os/process/message_channel.hpp"

namespace hangtrap::harness {

/// Captures a process and sends the response to `requests`.
void serve_capture_request(capture::ProcessCapturer& capturer, const capture::CaptureRequest& request,
                           os::Channel& requests);

/// The supervisor of `watch -- COMMAND`. It starts one job, which inherits this process's descriptors,
/// process group, signal mask and ignored signals, and never terminates a process. The arguments are sockets:
/// two to the SupervisorClient, and one to the front process.
[[noreturn]] void supervise_job(int request_socket, int exit_socket, int front_socket);

/// Copies standard input to standard output until either is closed. Also copies it to standard error, as far
/// as that does not block.
[[noreturn]] void relay_output();

}  // namespace hangtrap::harness
