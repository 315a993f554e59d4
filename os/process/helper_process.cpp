#include "os/process/helper_process.hpp"

#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::os {

Result<HelperOutput> run_helper(const Command& command, Deadline deadline, size_t output_limit,
                                CapturedStreams streams) {
  Pipe pipe = make_pipe();
  const auto token = std::make_shared<int>();
  const auto child =
      spawn(command,
            {.streams = {-1, pipe.writer.get(), streams == CapturedStreams::output ? -1 : pipe.writer.get()},
             .deadline = deadline,
             .token = token});
  if (child.error() == make_stalled_file_system_error())
    return HelperOutput{.timed_out = true, .abandonment_token = token};
  if (!child) return child.error();
  pipe.writer = {};

  HelperOutput output;
  char chunk[16 * KiB];
  while (Clock::now() < deadline && wait_for_event(pipe.reader.get(), POLLIN, deadline)) {
    const ssize_t count = ::read(pipe.reader.get(), chunk, sizeof chunk);
    if (count <= 0) break;
    output.text.append(chunk, std::min(static_cast<size_t>(count), output_limit - output.text.size()));
  }
  output.timed_out = Clock::now() >= deadline;
  // A process with a thread blocked in a driver can have finished its output and still not be reapable.
  for (const Deadline end = make_deadline(300ms); !output.timed_out && Clock::now() < end;
       std::this_thread::sleep_for(200us)) {
    if (int status = 0; ::waitpid(*child, &status, WNOHANG) != 0) {
      output.succeeded = status == 0;
      return output;
    }
  }
  ::kill(-*child, SIGKILL);
  output.abandonment_token = token;
  try {
    std::thread([pid = *child, token] {
      while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
    }).detach();
  } catch (const std::system_error&) {
    // No thread could be created. Leaving a zombie is better than losing the output.
  }
  return output;
}

}  // namespace hangtrap::os
