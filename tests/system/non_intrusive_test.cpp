#include <thread>

#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

/// Copies hangtrap and a target to where an unprivileged user can run them. Returns the command prefix that
/// switches to that user.
StringList set_up_unprivileged_user() {
  run_shell(
      "chmod 777 .; for part in hangtrap hangtrap-keeper hangtrap-collector hangtrap-runtimes rules.toml "
      "probes; do cp -r " BUILD_DIRECTORY "/$part .; done; cp " +
      program_directory + "shapes " + program_directory + "libvendor.so .");
  return ::geteuid() == 0 ? StringList{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
                          : StringList();
}

TEST_CASE("non-intrusive: a wait that a ptrace stop would interrupt is never interrupted") {
  // The epoll timeout is COUNT - 2 milliseconds: infinite for 1, and 1 ms for 3.
  ChildProcess target({"shapes-O0", "epoll", GENERATE("1", "3")});
  target.wait_for_output("ready");
  for (int capture_index = 0; capture_index < 100; ++capture_index)
    REQUIRE(run_hangtrap({"stacks", "--names-only", target.get_pid_string()}).exit_status == 0);
  CHECK(is_alive(target.get_pid()));
}

TEST_CASE("non-intrusive: a large write is not truncated when its thread has just been woken") {
  ChildProcess target({"env", "CORPUS_SECONDS=1000", program_directory + "large_transfers"});
  for (int capture_index = 0; capture_index < 40; ++capture_index)
    REQUIRE(run_hangtrap({"stacks", "--names-only", target.get_pid_string()}).exit_status == 0);
  CHECK(is_alive(target.get_pid()));
}

TEST_CASE("non-intrusive: a long read of random bytes is not truncated") {
  ChildProcess target({"long_fill", GENERATE("getrandom", "/dev/urandom", "/dev/zero")});
  target.wait_for_output("filled");
  for (int capture_index = 0; capture_index < 3; ++capture_index)
    CHECK(run_hangtrap({"stacks", "--names-only", target.get_pid_string()}).exit_status == 0);
  const size_t initial_output_size = target.read_stdout().size();
  wait_until(
      [&] { return target.read_stdout().size() > initial_output_size || !is_alive(target.get_pid()); });
  CHECK(is_alive(target.get_pid()));
}

TEST_CASE("non-intrusive: a blocked thread is not woken") {
  ChildProcess target({GENERATE("shapes", "shapes-O0"), "plain"});
  const auto read_schedstat = [&] {
    return read_file_or_empty(os::make_proc_path(target.get_pid(), "schedstat"));
  };
  target.wait_until_blocked();
  const std::string before = read_schedstat();
  CHECK(
      has_subsequence(get_function_names(capture_stacks_json(target.get_pid())["processes"][0]["threads"][0]),
                      {"outer", "main"}));
  CHECK(read_schedstat() == before);
}

TEST_CASE("non-intrusive: no thread stays stopped when hangtrap is killed during a capture") {
  ChildProcess target({"shapes", "clock"});
  target.wait_for_output("ready");
  for (int iteration = 0; iteration < 100; ++iteration) {
    const ChildProcess capture_process({hangtrap_program, "attach", target.get_pid_string()});
    // Varies the time at which the capturing process is killed.
    std::this_thread::sleep_for(iteration * 150us);
  }
  wait_until([&] {
    return read_file_or_empty(os::make_proc_path(target.get_pid(), "status")).find("TracerPid:\t0") !=
           std::string::npos;
  });
  CHECK(get_task_state(target.get_pid()) == 'R');
}

TEST_CASE("harmless: a thread in a ptrace stop resumes when hangtrap is killed") {
  if (run_process({"block_ptrace_detach", "true"}).exit_status == 99)
    skip_test("needs seccomp user notification");
  ChildProcess target({"shapes", "clock"});
  target.wait_for_output("ready");
  const auto is_in_ptrace_stop = [&] { return get_task_state(target.get_pid()) == 't'; };
  // On a loaded machine hangtrap can finish before the stop is observed. Such an attempt is repeated.
  const auto kill_during_stop = [&] {
    ChildProcess tracer({"block_ptrace_detach", hangtrap_program, "attach", target.get_pid_string()});
    wait_until([&] { return is_in_ptrace_stop() || !is_alive(tracer.get_pid()); });
    const bool was_stopped = is_in_ptrace_stop();
    ::kill(tracer.get_pid(), SIGKILL);
    const bool was_killed = tracer.wait_for_exit().exit_status == 128 + SIGKILL;
    wait_until([&] {
      return os::read_proc_entry(target.get_pid(), "status").find("TracerPid:\t0") != std::string::npos;
    });
    return was_stopped && was_killed;
  };
  wait_until(kill_during_stop);
  wait_until([&] { return !is_in_ptrace_stop(); });
  CHECK(get_task_state(target.get_pid()) == 'R');
}

TEST_CASE("non-intrusive: a stopped process is read, and stays stopped") {
  ChildProcess target({"shapes-O0", "clock"});
  ::kill(target.wait_for_output("ready").get_pid(), SIGSTOP);
  wait_until([&] { return get_task_state(target.get_pid()) == 'T'; });
  const json snapshot = run_hangtrap({"attach", "--json", target.get_pid_string()}).parse_json();
  CHECK(has_subsequence(get_function_names(snapshot["processes"][0]["threads"][0]), {"main"}));
  CHECK(snapshot["diagnosis"]["tags"] == json::array({"stopped"}));
  CHECK(get_task_state(target.get_pid()) == 'T');
}

TEST_CASE("non-intrusive: a process that a debugger is attached to is captured") {
  ChildProcess target({"shapes", "threads", "2"});
  ChildProcess debugger({"gdb", "-nx", "-batch", "-p", target.wait_until_blocked().get_pid_string(), "-ex",
                         "shell echo attached; sleep 100"});
  debugger.wait_for_output("attached\n");
  const json threads = capture_stacks_json(target.get_pid())["processes"][0]["threads"];
  REQUIRE(threads.size() == 3);
  for (const json& thread : threads) CHECK(has_subsequence(get_function_names(thread), {"park", "outer"}));
}

TEST_CASE("non-intrusive: threads may start and exit during a capture") {
  ChildProcess target({"shapes", "churn"});
  target.wait_for_output("ready");
  for (int capture_index = 0; capture_index < 50; ++capture_index)
    CHECK(capture_stacks_json(target.get_pid(), {"--names-only"})["processes"][0]["threads"][0]["tid"] ==
          target.get_pid());
  CHECK(is_alive(target.get_pid()));
}

TEST_CASE("non-intrusive: a target that exits during a capture yields a partial result") {
  for (int iteration = 0; iteration < 20; ++iteration) {
    ChildProcess target({"shapes", "threads", "200"});
    ChildProcess capture_process(
        {hangtrap_program, "stacks", "--json", target.wait_for_output("ready").get_pid_string()});
    std::this_thread::sleep_for(iteration * 1ms);
    ::kill(target.get_pid(), SIGKILL);
    const json stacks = capture_process.wait_for_exit().parse_json();
    CHECK(stacks["processes"].size() + stacks["gaps"].size() > 0);
  }
}

TEST_CASE("non-intrusive: threads behind a zombie leader are read") {
  ChildProcess target({"shapes", "zombie-leader", "1"});
  wait_until([&] { return get_task_state(target.get_pid()) == 'Z'; });
  const json threads = capture_stacks_json(target.wait_until_blocked().get_pid())["processes"][0]["threads"];
  CHECK(has_subsequence(get_function_names(threads.at(1)), {"park", "run_outer"}));
}

TEST_CASE("non-intrusive: an unprivileged user captures a hang in their own child") {
  const StringList command{"./hangtrap", "run",   "--json", "--runs",   "1",
                           "--stall",    "500ms", "--",     "./shapes", "plain"};
  const json finding = run_process(set_up_unprivileged_user() + command).parse_json()["findings"].at(0);
  CHECK_THAT(finding["summary"], Contains("blocked in park"));
  CHECK_THAT(finding["gaps"].dump(),
             Contains(R"("what":"kernel stacks","why":"needs root")") && !Contains("permission denied"));
}

/// Returns a uid that no other process has, because RLIMIT_NPROC counts all processes of a user.
uid_t get_unique_uid() {
  return 3'000'000 + static_cast<uid_t>(::getpid());
}

StringList get_process_limit_prefix() {
  return {"setpriv",       "--reuid=" + std::to_string(get_unique_uid()),
          "--regid=65534", "--clear-groups",
          "prlimit",       "--nproc=60"};
}

TEST_CASE("non-intrusive: a computation without output that exhausts the process limit is not terminated") {
  if (::geteuid() != 0) skip_test("switching to a user without processes needs root");
  set_up_unprivileged_user();
  write_file("soon.toml", "[limits]\nnothing_learned = '3s'\nlook_by = '2s'\n");
  write_file("greedy.py", R"(import threading, time
end = time.monotonic() + 8
while time.monotonic() < end:
    try:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    except RuntimeError:
        sum(range(1000))
)");
  run_shell("chmod a+r greedy.py soon.toml");
  const json result = run_process(get_process_limit_prefix() +
                                  StringList{"./hangtrap", "run", "--json", "--runs", "1", "--rules",
                                             "soon.toml", "--", "/usr/bin/python3", "greedy.py"})
                          .parse_json();
  CHECK(result["outcomes"]["pass"] == 1);

  // The watchdog still works at the process limit.
  const json limited = run_process(get_process_limit_prefix() +
                                   StringList{"./hangtrap", "run", "--json", "--runs", "1", "--stall", "3s",
                                              "--", "/usr/bin/python3", "greedy.py"})
                           .parse_json();
  CHECK(limited["outcomes"]["hang"] == 1);
}

TEST_CASE("non-intrusive: all processes of a fork loop that exhausts the process limit are terminated") {
  if (::geteuid() != 0) skip_test("switching to a user without processes needs root");
  run_shell("rm -f pids");
  set_up_unprivileged_user();
  write_file("storm.py", R"(import os, sys, time
while True:
    try:
        if os.fork() == 0:
            os.setsid()
            with open('pids', 'a') as pids: print(os.getpid(), file=pids)
            os.execlp('sleep', 'sleep', '100')
    except BlockingIOError:
        if sys.argv[1] == 'fail': sys.exit(1)
        time.sleep(0.02)
)");
  run_shell("chmod a+r storm.py");
  const std::string outcome = GENERATE("fail", "timeout");
  const json result =
      run_process(get_process_limit_prefix() + StringList{"./hangtrap", "run", "--json", "--runs", "2",
                                                          "--timeout", outcome == "fail" ? "60s" : "4s", "--",
                                                          "/usr/bin/python3", "storm.py", outcome})
          .parse_json();
  CHECK(result["stop"] == "done");
  CHECK(result["runs"] == 2);
  std::istringstream pids(read_file_or_empty("pids"));
  int count = 0;
  for (pid_t pid = 0; pids >> pid; ++count) {
    // A thread of another test may have reused the pid.
    const bool has_test_uid = os::parse_real_uid(os::read_proc_entry(pid, "status")) == get_unique_uid();
    CHECK_FALSE((has_test_uid && is_alive(pid)));
  }
  CHECK(count > 0);
}

TEST_CASE("non-intrusive: a permission error gives the cause and the remedy") {
  if (::geteuid() != 0) skip_test("switching to a second user needs root");
  ChildProcess target({"shapes", "plain"});
  const ProcessResult rejected =
      run_process(set_up_unprivileged_user() + StringList{"./hangtrap", GENERATE("stacks", "attach", "watch"),
                                                          target.wait_until_blocked().get_pid_string()});
  CHECK(rejected.exit_status == 2);
  CHECK_THAT(rejected.err, Contains("belongs to another user; run hangtrap as that user"));
}

}  // namespace
}  // namespace hangtrap::test
