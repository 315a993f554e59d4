#include <malloc.h>

#include <csignal>

#include "cli/command_line.hpp"
#include "cli/terminal.hpp"
#include "os/process/front_process.hpp"
#include "os/process/resource_limits.hpp"

namespace hangtrap::cli {
namespace {

int report_errors(const std::function<ExitStatus()>& work) {
  try {
    return static_cast<int>(work());
  } catch (const std::exception& error) {
    log_message("hangtrap: " + os::describe_error(error));
    return static_cast<int>(ExitStatus::error);
  }
}

void configure_process() {
  // Report a closed pipe or a file size limit as an error, instead of being killed and losing the evidence.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Otherwise a thread's heap grows page by page, with a system call for each.
  mallopt(M_TOP_PAD, 4 << 20);
  os::reduce_address_space_use();
}

}  // namespace
}  // namespace hangtrap::cli

int main(int argc, char** argv) {
  using namespace hangtrap;
  const std::vector<std::string> tokens(argv + 1, argv + argc);
  if (cli::is_job_watch_command(tokens)) {
    std::optional<harness::JobConnection> connection;
    os::exit_without_waiting(cli::report_errors([&] {
      connection = harness::fork_job_monitor();
      cli::configure_process();
      return cli::parse_command_line(tokens, &*connection)();
    }));
  }
  cli::configure_process();
  os::run_and_exit([&] { return cli::report_errors([&] { return cli::parse_command_line(tokens)(); }); });
}
