#include "harness/watch/job_watcher.hpp"

#include "evidence/decision_log.hpp"
#include "harness/supervisor/watch_protocol.hpp"
#include "harness/watch/job_directory.hpp"
#include "harness/watch/watched_job.hpp"
#include "os/process/environment.hpp"
#include "os/process/resource_limits.hpp"
#include "probes/crash_notice.hpp"
#include "probes/library_log.hpp"

namespace hangtrap::harness {
namespace {

void start_job(const Plan& plan, StartedJob& job) {
  os::Command command{plan.command.front(), plan.command, plan.environment};
  os::set_variable(command.environment, probes::heartbeat_variable, job.heartbeats.get_path());
  if (job.call_log) job.call_log->configure_environment(command.environment);
  // Without the supervisor's pid, the hook leaves SIGPIPE, SIGALRM, SIGUSR1 and SIGUSR2 alone.
  job.crash_listener.configure_environment(command.environment, -1);
  os::set_variable(command.environment, probes::library_log_variable, job.library_log.get_path());
  const std::vector<os::FileDescriptor> streams = job.output.take_job_streams();
  std::vector<int> descriptors(streams.size());
  std::ranges::transform(streams, descriptors.begin(), &os::FileDescriptor::get);
  const os::Result<pid_t> pid = job.supervisor.start_process({command}, descriptors);
  if (!pid) throw std::system_error(pid.error(), "cannot run " + command.executable);
  job.pid = *pid;
  log_decision("watch", "job started: pid {}", job.pid);
}

}  // namespace

void watch_job(const WatchContext& context, JobConnection& connection) {
  StartedJob job{.supervisor = {std::move(connection.requests), std::move(connection.exits)},
                 .output = JobOutput(!context.plan.progress.empty()),
                 .call_log = context.plan.record ? std::make_shared<recorder::CallLog>(
                                                       std::make_shared<recorder::KernelDurations>())
                                                 : nullptr,
                 .completion_pipe = connection.completion_pipe.get()};
  // The job starts first, so that no problem with the output directory can delay or prevent it.
  start_job(context.plan, job);
  release_inherited_descriptors(STDERR_FILENO);
  try {
    const OutputDirectory output_directory = create_job_directory(context);
    WatchedJob(context, output_directory, job).watch_until_exit();
  } catch (const std::exception& error) {
    context.log_message("the job is no longer watched: " + os::describe_error(error));
  }
}

}  // namespace hangtrap::harness
