#include "os/process/spawn.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <thread>

#include "os/files/file_descriptor.hpp"
#include "os/files/stalled_file_system.hpp"

// vfork returns only after the exec, which a stalled file system can block indefinitely, so a separate thread
// calls it. posix_spawn and Boost.Process block in the same way, and posix_spawn cannot call prctl.
namespace hangtrap::os {
namespace {

std::vector<char*> make_c_string_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Until its exec, the child shares this process's memory and reads this structure.
struct SpawnRequest {
  SpawnRequest(Command spawn_command, SpawnOptions spawn_options)
      : command(std::move(spawn_command)), options(std::move(spawn_options)) {}

  Command command;
  SpawnOptions options;
  std::vector<char*> arguments = make_c_string_array(command.arguments);
  std::vector<char*> environment = make_c_string_array(command.environment);
  // Each side writes one of `child` and `is_abandoned` and then reads the other, so a late child is killed or
  // never runs.
  std::atomic<pid_t> child{0};
  std::atomic<bool> is_abandoned{false};
  std::atomic<int> error{0};
  std::optional<Result<pid_t>> outcome;
  std::condition_variable completed;
};

/// Returns only on failure.
void exec_child_program(SpawnRequest& request) {
  request.child = ::getpid();
  if (request.is_abandoned) return;
  const SpawnOptions& options = request.options;
  options.process_group != 0 ? ::setpgid(0, options.process_group) : ::setsid();
  if (options.dies_with_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (options.allows_any_tracer) ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int stream = 0; stream < 3; ++stream) {
    const int source = options.streams[static_cast<size_t>(stream)];
    if (::dup2(source >= 0 ? source : ::open("/dev/null", O_RDWR), stream) < 0) return;
  }
  ::closefrom(STDERR_FILENO + 1);
  for (int signal = 1; signal < NSIG; ++signal) ::signal(signal, SIG_DFL);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  ::pthread_sigmask(SIG_SETMASK, &no_signals, nullptr);
  ::execve(request.command.executable.c_str(), request.arguments.data(), request.environment.data());
}

Result<pid_t> vfork_and_exec(SpawnRequest& request) {
  // NOLINTBEGIN(*vfork,*Vfork): the child makes only system calls, and neither allocates nor returns.
  const pid_t child = ::vfork();
  if (child == 0) {
    exec_child_program(request);
    request.error = errno;
    ::_exit(127);
  }
  // NOLINTEND(*vfork,*Vfork)
  if (child < 0) return get_last_error();
  if (request.error != 0) return std::error_code(request.error, std::generic_category());
  return child;
}

/// The threads that start children. They never exit, because PR_SET_PDEATHSIG fires when the parent thread
/// exits.
class SpawnThreadPool {
 public:
  Result<pid_t> spawn_and_wait(const std::shared_ptr<SpawnRequest>& request, Deadline deadline) {
    std::unique_lock lock(mutex_);
    if (idle_thread_count_ == pending_requests_.size()) {
      try {
        std::thread([this] { process_requests(); }).detach();
      } catch (const std::system_error& error) {
        return error.code();
      }
      ++idle_thread_count_;
    }
    pending_requests_.push_back(request);
    has_work_.notify_one();
    if (request->completed.wait_until(lock, deadline, [&] { return request->outcome.has_value(); }))
      return *request->outcome;
    request->is_abandoned = true;
    if (const pid_t child = request->child) ::kill(child, SIGKILL);
    return make_stalled_file_system_error();
  }

 private:
  [[noreturn]] void process_requests() {
    sigset_t all_signals;
    sigfillset(&all_signals);
    ::pthread_sigmask(SIG_SETMASK, &all_signals, nullptr);
    for (std::unique_lock lock(mutex_);;) {
      has_work_.wait(lock, [&] { return !pending_requests_.empty(); });
      const std::shared_ptr<SpawnRequest> request = std::move(pending_requests_.back());
      pending_requests_.pop_back();
      --idle_thread_count_;
      lock.unlock();
      const Result<pid_t> outcome = vfork_and_exec(*request);
      lock.lock();
      if (request->child != 0 && (!outcome || request->is_abandoned)) {
        // Once the child is reaped, its pid can be reused.
        const pid_t child = request->child.exchange(0);
        lock.unlock();
        ::waitpid(child, nullptr, 0);
        lock.lock();
      }
      ++idle_thread_count_;
      request->outcome = outcome;
      request->completed.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<std::shared_ptr<SpawnRequest>> pending_requests_;
  size_t idle_thread_count_ = 0;
};

}  // namespace

Result<pid_t> spawn(const Command& command, const SpawnOptions& options) {
  // Never destroyed, because its threads outlive static destructors.
  static SpawnThreadPool& pool = *new SpawnThreadPool;
  return pool.spawn_and_wait(std::make_shared<SpawnRequest>(command, options), options.deadline);
}

}  // namespace hangtrap::os
