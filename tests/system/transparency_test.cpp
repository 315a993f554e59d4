// Checks that a program behaves under hangtrap as it does in a shell script's loop.
#include <thread>

#include "os/arch/perf_sample.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/process/thread_stop.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

void check_all_pass(const StringList& arguments) {
  const json result = run_test_campaign(StringList{"--runs", "2"} + arguments);
  INFO(result["findings"].dump() << read_file_or_empty("night/runs/1-000001.log"));
  CHECK(result["outcomes"]["pass"] == 2);
}

TEST_CASE("transparency: a run is neither a session leader nor a process group leader") {
  check_all_pass({"--", "/usr/bin/python3", "-c", "import os; os.setpgrp()"});
  check_all_pass({"--", "/usr/bin/python3", "-c", "import os; os.setsid()"});
  CHECK(run_test_campaign({"--runs", "2", "--", "setsid", "false"})["outcomes"]["fail"] == 2);
}

TEST_CASE("transparency: a signal to the run's process group does not reach hangtrap") {
  const json result = run_test_campaign({"--runs", "2", "--", "sh", "-c", "kill -KILL 0"});
  CHECK(result["outcomes"]["crash"] == 2);
  CHECK(result["stop"] == "done");
}

TEST_CASE("transparency: ASan starts however its options are set") {
  write_file("app.c",
             "const char* __asan_default_options(void) { return \"detect_leaks=0\"; }\nint main(void) { "
             "return 0; }\n");
  run_shell("gcc -fsanitize=address app.c -o app");
  check_all_pass({"--", "env", "ASAN_OPTIONS=halt_on_error=1", "./app"});
  check_all_pass({"--record", "--", "./app"});
  CHECK(run_process({"env", "-u", "ASAN_OPTIONS", hangtrap_program, "run", "--runs", "1", "--", "sh", "-c",
                     "test -z $ASAN_OPTIONS"})
            .exit_status == 0);
}

TEST_CASE("transparency: a 32-bit program's loader prints nothing") {
  const std::string expected = run_shell("/lib32/libc.so.6");
  check_all_pass(GENERATE(StringList{}, StringList{"--record"}) + StringList{"--", "/lib32/libc.so.6"});
  CHECK(read_file_or_empty("night/runs/1-000001.log") == expected);
}

TEST_CASE("transparency: LD_PRELOAD stays valid when a shell or make evaluates it") {
  write_file("Makefile", "all:\n\t@LD_PRELOAD=$(LD_PRELOAD) grep -c -m 1 hangtrap-crash /proc/self/maps\n");
  check_all_pass({"--", "make", "--no-print-directory"});
  CHECK(read_file_or_empty("night/runs/1-000001.log") == "1\n");
}

TEST_CASE("transparency: the hook makes no system call that a seccomp filter refuses") {
  check_all_pass({"--", "seccomp_filter", "exit", "0"});
  check_all_pass({"--", "seccomp_filter", "loader", "/bin/true"});
  const json failing = run_test_campaign({"--runs", "1", "--", "seccomp_filter", "exit", "3"});
  CHECK(failing["findings"].at(0)["exit_code"] == 3);
  CHECK_THAT(failing["libraries"].dump(), Contains("libc.so.6") && Contains("seccomp_filter"));
}

TEST_CASE("transparency: Python output stays buffered, and buffered output counts as progress and evidence") {
  const std::string python =
      GENERATE("/usr/bin/python3", BUILD_DIRECTORY "/pythons/3.9/bin/python",
               BUILD_DIRECTORY "/pythons/3.12/bin/python", BUILD_DIRECTORY "/pythons/3.14/bin/python",
               BUILD_DIRECTORY "/pythons/3.14t/bin/python", BUILD_DIRECTORY "/pythons/3.15/bin/python");
  if (!std::filesystem::exists(python)) skip_test(python + " is not installed");
  write_file("app.py", R"(import sys, time
sys.stdout.buffer.raw
print('x' * 8190)
for step in range(16):
    print('größe', step) if step % 2 else print('step', step)
    time.sleep(0.3)
open('finished', 'w').close()
print('last words')
time.sleep(1000)
)");
  std::filesystem::remove("finished");
  const json result = run_test_campaign({"env", "-u", "PYTHONUNBUFFERED", hangtrap_program},
                                        {"--runs", "1", "--stall", "3s", "--", python, "app.py"});
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK(std::filesystem::exists("finished"));
  CHECK_THAT(json::parse(read_file_or_empty("night/runs/1-000001.json"))["unflushed_output"],
             Contains("step 14\ngröße 15\nlast words"));
  CHECK_THAT(read_file_or_empty("night/report.html"), Contains("last words"));
}

TEST_CASE("transparency: output to a replaced sys.stdout is progress") {
  const std::string stream = GENERATE("io.TextIOWrapper(sys.stdout.buffer)", "os.fdopen(1, 'w')");
  write_file("app.py", "import io, os, sys, time\nprint('start')\ntime.sleep(1)\nsys.stdout = " + stream +
                           "\nfor step in range(16): print('step', step); time.sleep(0.3)\n");
  const json result = run_test_campaign({"env", "-u", "PYTHONUNBUFFERED", hangtrap_program},
                                        {"--runs", "1", "--stall", "3s", "--", "/usr/bin/python3", "app.py"});
  CHECK(result["outcomes"]["pass"] == 1);
}

TEST_CASE("transparency: a transfer that a ptrace stop interrupts is completed") {
  const std::string call = GENERATE("write", "writev", "send", "sendmsg", "recv");
  const bool completes = GENERATE(true, false);
  CAPTURE(call, completes);
  std::filesystem::remove("go");
  ChildProcess target({"large_calls", call, "0"});
  target.wait_for_output("halfway");
  wait_until([&] { return get_task_state(target.get_pid()) == 'S'; });

  std::atomic<bool> was_stopped = false;
  std::jthread tracer([&] {
    os::PartialTransfers transfers;
    os::visit_stopped_threads(
        {target.get_pid()}, 60s, [](pid_t, const os::Result<os::StoppedThreadState>&) {},
        completes ? &transfers : nullptr);
    was_stopped = true;
    os::finish_transfers(std::move(transfers));
  });
  wait_until([&] { return was_stopped.load(); });
  // SIGWINCH is ignored by default, but it still wakes a traced thread.
  ::kill(target.get_pid(), SIGWINCH);
  if (!completes) target.wait_for_output("transferred");
  write_file("go", "");
  tracer.join();
  CHECK(target.wait_for_exit().exit_status == (completes ? 0 : 1));
}

TEST_CASE("transparency: snapshots truncate no transfer, with and without perf_event") {
  const StringList launcher =
      GENERATE(StringList{hangtrap_program}, StringList{"seccomp_filter", "no-perf", hangtrap_program});
  write_file("often.toml", "[limits]\nlook_by = '100ms'\nnothing_learned = '1h'\n");
  const json result = run_test_campaign(launcher, {"--rules", "often.toml", "--runs", "1", "--vary",
                                                   "call=send,writev", "--", "large_calls", "{call}", "4"});
  CHECK(result["outcomes"]["pass"] == 2);
  CHECK_FALSE(result["stalls"].empty());
}

TEST_CASE("transparency: a thread with a socket is sampled and not stopped") {
  ChildProcess target({"large_calls", "send", "1000"});
  wait_until([&] { return !os::list_descendants(target.get_pid()).empty(); });
  if (os::sample_running_threads({target.get_pid()}, os::SampleMode::user, make_deadline(10s)).empty())
    skip_test("perf_event_open is not permitted");
  int stack_count = 0;
  for (int iteration = 0; iteration < 40; ++iteration)
    stack_count += has_subsequence(get_function_names(capture_stacks_json(
                                       target.get_pid(), {"--names-only"})["processes"][0]["threads"][0]),
                                   {"main"})
                       ? 1
                       : 0;
  CHECK(is_alive(target.get_pid()));
  CHECK(stack_count >= 30);
}

TEST_CASE("transparency: a thread that earlier snapshots did not stop is stopped for the final snapshot") {
  const json result = run_test_campaign(
      {"seccomp_filter", "no-perf", hangtrap_program},
      {"--runs", "1", "--timeout", "2s", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M"});
  CHECK_THAT(result["findings"].at(0)["gaps"].dump(), !Contains("busy reading"));
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.json"), Contains("__libc_start_main"));
}

/// Saves a checkpoint on each signal, which takes longer than the grace period. Exits after SIGTERM.
const std::string checkpointing_script = R"(import signal, sys, time
def save(number, frame):
    print('saving', number, file=open('events', 'a'))
    time.sleep(1.5)
    print('saved', number, file=open('events', 'a'))
    if number == signal.SIGTERM: sys.exit(0)
for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2: signal.signal(number, save)
open('events', 'w').close()
while True: time.sleep(0.1)
)";

TEST_CASE("transparency: each signal reaches the run once, and it has time for its checkpoint") {
  const bool is_broadcast = GENERATE(false, true);
  run_shell("rm -rf night events");
  write_file("app.py", checkpointing_script);
  ChildProcess campaign_process(
      StringList{hangtrap_program, "run", "--json", "--runs", "1", "--stall", "5m", "--out", "night"} +
      get_quick_rules_options() + StringList{"--", "/usr/bin/python3", "app.py"});
  wait_until([] { return std::filesystem::exists("events"); });
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM}) {
    const std::vector<pid_t> descendants =
        is_broadcast ? os::list_descendants(campaign_process.get_pid()) : std::vector<pid_t>();
    ::kill(campaign_process.get_pid(), signal);
    for (const pid_t descendant : descendants) ::kill(descendant, signal);
    wait_until(
        [&] { return read_file_or_empty("events").ends_with("saved " + std::to_string(signal) + '\n'); });
  }
  CHECK(campaign_process.wait_for_exit().exit_status == 0);
  CHECK(read_file_or_empty("events") == "saving 10\nsaved 10\nsaving 12\nsaved 12\nsaving 15\nsaved 15\n");
}

TEST_CASE("transparency: a program has time for its checkpoint when SIGTERM kills its parent script") {
  write_file("app.py", checkpointing_script);
  ChildProcess campaign_process(StringList{hangtrap_program, "run", "--runs", "1"} +
                                get_quick_rules_options() +
                                StringList{"--", "sh", "-c", "/usr/bin/python3 app.py; true"});
  wait_until([] { return std::filesystem::exists("events"); });
  std::vector<pid_t> descendants = os::list_descendants(campaign_process.get_pid());
  for (const pid_t descendant : descendants) ::kill(descendant, SIGTERM);
  CHECK_THAT(campaign_process.wait_for_exit().out, Contains("1 interrupted"));
  CHECK(read_file_or_empty("events") == "saving 15\nsaved 15\n");
}

TEST_CASE("transparency: a checkpoint is saved after the SIGTERM handler calls exec") {
  write_file("save", "sleep 1.5; touch saved");
  ChildProcess campaign_process({hangtrap_program, "run", "--runs", "1", "--", "sh", "-c",
                                 "trap 'exec sh save' TERM; touch started; while :; do sleep 0.1; done"});
  wait_until([] { return std::filesystem::exists("started"); });
  ::kill(campaign_process.get_pid(), SIGTERM);
  campaign_process.wait_for_exit();
  CHECK(std::filesystem::exists("saved"));
}

TEST_CASE("transparency: a run whose handler of SIGTERM exits with 0 has not passed") {
  ChildProcess campaign_process({hangtrap_program, "run", "--json", "--runs", "1", "--", "sh", "-c",
                                 "trap 'exit 0' TERM; touch started; sleep 1000 & wait"});
  wait_until([] { return std::filesystem::exists("started"); });
  for (const pid_t descendant : os::list_descendants(campaign_process.get_pid())) ::kill(descendant, SIGTERM);
  CHECK(campaign_process.wait_for_exit().parse_json()["outcomes"]["interrupted"] == 1);
}

TEST_CASE("transparency: a run that is killed by a forwarded signal is not a finding") {
  ChildProcess campaign_process({hangtrap_program, "run", "--json", "--runs", "1", "--", "sh", "-c",
                                 "[ -e started ] || { touch started; exec sleep 100; }"});
  wait_until([] { return std::filesystem::exists("started"); });
  ::kill(campaign_process.get_pid(), SIGUSR1);
  const json outcomes = campaign_process.wait_for_exit().parse_json()["outcomes"];
  CHECK(outcomes["interrupted"] == 1);
  CHECK(outcomes["pass"] == 1);
}

}  // namespace
}  // namespace hangtrap::test
