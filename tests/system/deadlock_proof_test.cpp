#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

StringList make_python_script_command(const std::string& name, const std::string& source) {
  if (!std::filesystem::exists("/usr/bin/python3")) skip_test("Python is not installed");
  write_file(name, source);
  return {"/usr/bin/python3", "-u", name};
}

/// Returns the diagnosis of `pid`, once its main thread sleeps.
Diagnosis diagnose_sleeping_process(const std::string& pid) {
  wait_until([&] { return read_file_or_empty("/proc/" + pid + "/stat").find(") S ") != std::string::npos; });
  std::filesystem::remove_all("attached");
  run_hangtrap({"attach", pid, "--out", "attached"});
  return load_snapshot("attached/snapshot.json").diagnosis.value();
}

bool has_proven_deadlock(ChildProcess& target) {
  return diagnose_sleeping_process(target.wait_until_blocked().get_pid_string()).is_proven;
}

TEST_CASE("deadlock proof: any process can write to a FIFO that has a name") {
  ChildProcess target(
      {"sh", "-c", "mkfifo control; exec 3<>control; echo ready; head -n 1 control; echo done"});
  CHECK_FALSE(has_proven_deadlock(target));
}

TEST_CASE("deadlock proof: only a conflicting file lock connects a waiter to a holder") {
  const bool is_holder_external = GENERATE(false, true);
  ChildProcess external(make_python_script_command("external.py", R"(
import fcntl, signal
file = open("database", "a+")
fcntl.lockf(file, fcntl.LOCK_EX, 1, 1)
print("ready")
signal.pause())"));
  external.wait_for_output("ready");
  ChildProcess target(make_python_script_command("target.py", R"(
import fcntl, os, sys
file = open("database", "a+")
fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
if os.fork() == 0:
    print("ready")
    fcntl.lockf(file, fcntl.LOCK_EX, 1, int(sys.argv[1]))
os.wait())") + StringList{is_holder_external ? "1" : "0"});
  CHECK(has_proven_deadlock(target) == !is_holder_external);
}

TEST_CASE("deadlock proof: an uncaptured parent can end a wait on what its child inherited") {
  const std::string wait = GENERATE("semaphore.acquire()", "os.read(reader, 1)");
  ChildProcess parent(make_python_script_command("parent.py", R"(
import multiprocessing, os, time
semaphore = multiprocessing.Semaphore(0)
reader, writer = os.pipe()
if os.fork() == 0:
    print(os.getpid(), "ready")
    )" + wait + "\ntime.sleep(600)"));
  const std::string output = parent.wait_until_blocked().read_stdout();
  CHECK_FALSE(diagnose_sleeping_process(output.substr(0, output.find(' '))).is_proven);
}

TEST_CASE("deadlock proof: an alarm can end a cycle of Python locks") {
  const bool has_alarm = GENERATE(false, true);
  ChildProcess target(make_python_script_command("cycle.py", R"(
import signal, sys, threading
if sys.argv[1] == "alarm":
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(1))
    signal.alarm(600)
first, second, both_locked = threading.Lock(), threading.Lock(), threading.Barrier(2)
def lock_in_reverse():
    with second:
        both_locked.wait()
        with first:
            pass
with first:
    threading.Thread(target=lock_in_reverse).start()
    both_locked.wait()
    print("ready")
    with second:
        pass)") + StringList{has_alarm ? "alarm" : "none"});
  CHECK(has_proven_deadlock(target) == !has_alarm);
}

TEST_CASE("deadlock proof: an unrelated sleeping thread does not turn a stall into a success") {
  const std::string is_daemon = GENERATE("False", "True");
  const StringList command = make_python_script_command("stall.py", R"(
import os, threading, time
if os.environ["HANGTRAP_RUN"] != "1":
    threading.Thread(target=time.sleep, args=[3600], daemon=)" + is_daemon +
                                                                        R"().start()
    threading.Event().wait())");
  write_file(
      "rules.toml",
      "[limits]\nlook_at_least = 0.2\nlook_times = 1\nend_at_least = 0.2\nend_times = 1\nend_passes = 1\n");
  std::filesystem::remove_all("night");
  ChildProcess campaign(StringList{hangtrap_program, "run", "--json", "--out", "night", "--runs", "2",
                                   "--rules", "rules.toml", "--"} +
                        command);
  // Only the thread that is no daemon postpones the termination.
  if (is_daemon == "False") {
    wait_until([] { return std::filesystem::exists("night/runs/1-000002.stall-1.json"); });
    ::kill(campaign.get_pid(), SIGTERM);
  }
  const ProcessResult result = campaign.wait_for_exit(60s);
  CHECK(result.parse_json()["outcomes"]["hang"] == 1);
}

TEST_CASE("deadlock proof: the references of many Python waiters are limited") {
  ChildProcess target(make_python_script_command("workers.py", R"(
import queue, threading
jobs, stop = queue.Queue(), threading.Event()
def wait_for_stop(referenced_queue):
    stop.wait()
for _ in range(100):
    threading.Thread(target=jobs.get).start()
    threading.Thread(target=wait_for_stop, args=[jobs]).start()
print("ready")
jobs.get())"));
  const json stacks = capture_stacks_json(target.wait_until_blocked().get_pid());
  CHECK(stacks["processes"][0]["threads"][0]["lock"]["referring_threads"].size() == 64);
}

}  // namespace
}  // namespace hangtrap::test
