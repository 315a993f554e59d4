#include "harness/run/supervisor_client.hpp"

#include <sys/wait.h>

#include "harness/supervisor/message_serialization.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration supervisor_response_timeout = 60s;

template <class Response>
ReceivedMessage<Response> receive_response(os::Channel& channel,
                                           Duration timeout = supervisor_response_timeout) {
  auto response = receive_message<Response>(channel, make_deadline(timeout));
  if (!response) throw std::runtime_error(SupervisorClient::disconnected_message);
  return std::move(*response);
}

}  // namespace

SupervisorClient::SupervisorClient() {
  auto [requests, peer_requests] = os::Channel::make_pair();
  auto [exits, peer_exits] = os::Channel::make_pair();
  const std::string program = os::get_installation_directory() + "/hangtrap-keeper";
  const auto child = os::spawn({program, {"run-keeper"}, {}},
                               {.streams = {peer_requests.get_descriptor(), peer_exits.get_descriptor(), -1},
                                .dies_with_parent = false});
  if (!child) throw std::system_error(child.error(), "cannot start " + program);
  guard_pid_ = *child;
  peer_requests.close();
  pid_ = receive_response<ReadyMessage>(requests).message.supervisor_pid;
  requests_ = std::move(requests);
  exits_ = std::move(exits);
}

SupervisorClient::SupervisorClient(os::Channel requests, os::Channel exits)
    : requests_(std::move(requests)),
      exits_(std::move(exits)),
      pid_(receive_response<ReadyMessage>(requests_).message.supervisor_pid) {}

SupervisorClient::~SupervisorClient() {
  requests_.close();
  if (guard_pid_ == 0) return;
  // The guard or the supervisor may have been killed. The other exits after terminating the runs.
  const Deadline deadline = make_deadline(5s);
  while (exits_.receive(deadline)) continue;
  os::run_with_timeout(std::max<Clock::duration>(deadline - Clock::now(), 100ms),
                       [guard = guard_pid_] { return ::waitpid(guard, nullptr, 0); });
}

os::Result<pid_t> SupervisorClient::start_process(const StartRequest& request,
                                                  const std::vector<int>& streams) {
  send_message(requests_, SupervisorRequest(request), streams);
  const StartResponse start_response = receive_response<StartResponse>(requests_).message;
  if (start_response.error == ETIMEDOUT) {
    // A child that survives SIGKILL must not be attributed to the next run.
    if (!terminate_run({}).survivors.empty()) requests_.close();
    return os::make_stalled_file_system_error();
  }
  if (start_response.error != 0) return std::error_code(start_response.error, std::generic_category());
  return start_response.pid;
}

capture::CaptureTarget SupervisorClient::make_target() {
  const auto capture_process = [this](const capture::CaptureRequest& request) {
    send_message(requests_, SupervisorRequest(request));
    auto response = receive_response<capture::RawProcess>(requests_);
    capture::CapturedProcess captured{std::move(response.message)};
    if (!response.descriptors.empty())
      captured.memory = std::make_shared<os::ProcfsProcessMemory>(std::move(response.descriptors[0]));
    return captured;
  };
  return {[supervisor_pid = pid_] { return capture::list_descendants_with_timeout(supervisor_pid); },
          capture_process};
}

void SupervisorClient::forward_signal(int signal) {
  send_message(requests_, SupervisorRequest(ForwardSignalRequest{signal}));
}

TerminateResponse SupervisorClient::terminate_run(const TerminateRequest& request) {
  send_message(requests_, SupervisorRequest(request));
  return receive_response<TerminateResponse>(requests_, supervisor_response_timeout + request.sigterm_timeout)
      .message;
}

void SupervisorClient::release_run(int output, int heartbeats) {
  send_message(requests_, SupervisorRequest(ReleaseRequest{}), {output, heartbeats});
}

ExitNotification SupervisorClient::receive_exit() {
  return receive_response<ExitNotification>(exits_).message;
}

}  // namespace hangtrap::harness
