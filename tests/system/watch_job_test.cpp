// hangtrap watch -- COMMAND

#include <unistd.h>

#include "harness/watch/job_stall_log.hpp"
#include "os/process/process_tree.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/slurm_cluster.hpp"

namespace hangtrap::test {
namespace {

StringList make_watch_command(const std::string& script, const StringList& options = {}) {
  return StringList{hangtrap_program, "watch", "--out", "job"} + options +
         StringList{"--", "bash", "-c", script};
}

json read_job_report(const std::string& directory = "job") {
  return run_hangtrap({"report", directory, "--json"}).parse_json();
}

void wait_for_watch_message(const ChildProcess& watch, const std::string& text) {
  wait_until([&] { return watch.read_stderr().find(text) != std::string::npos; });
}

const std::string wait_for_go_file = "until [ -e go ]; do sleep 0.05; done; ";

}  // namespace

TEST_CASE("watch job: streams, descriptors and the exit status pass through") {
  const std::string options = GENERATE("", "--progress x");
  write_file("job.sh", "cat; printf 'e\\0' >&2; echo extra >&7; exit 0");
  run_shell("head -c 3000000 /dev/urandom >input; cat input | " + hangtrap_program + " watch " + options +
            " -- sh job.sh 2>errors 7>extra | cmp - input");
  CHECK(read_file_or_empty("errors") == std::string("e\0", 2));
  CHECK(read_file_or_empty("extra") == "extra\n");
  CHECK(run_process(make_watch_command("exit 42")).exit_status == 42);
  CHECK(run_hangtrap({"watch", "--", "no-such-command"}).exit_status == 127);
  CHECK(run_hangtrap({"watch", "--progress", "(", "--", "touch", "ran"}).exit_status == 2);
  CHECK(!std::filesystem::exists("ran"));
}

TEST_CASE("watch job: the job inherits ignored signals and a closed input, and its fatal signal is raised") {
  const std::string probe = " sh -c 'grep ^Sig[IB] /proc/self/status; test -e /proc/self/fd/0; echo $?' <&-";
  CHECK(run_shell("trap '' HUP; " + hangtrap_program + " watch --" + probe) ==
        run_shell("trap '' HUP;" + probe));
  CHECK(run_process(
            StringList{"python3", "-c", "import subprocess, sys; print(subprocess.call(sys.argv[1:]))"} +
            make_watch_command("kill -SEGV $$"))
            .out == "-11\n");
  CHECK(read_job_report()["findings"][0]["outcome"] == "crash");
}

TEST_CASE("watch job: a signal to hangtrap or to its process group reaches the job once") {
  // Real-time signals are queued, so a duplicate cannot be merged.
  write_file("count.py", R"(import signal
signals = {signal.SIGRTMIN, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
count = 0
while signal.sigwait(signals) != signal.SIGTERM: count += 1
while signal.sigtimedwait(signals, 0.5): count += 1
print(count)
)");
  ChildProcess watch(make_watch_command("exec python3 count.py"));
  watch.wait_for_output("ready");
  ::kill(-watch.get_pid(), SIGRTMIN);
  ::kill(watch.get_pid(), SIGRTMIN);
  ::kill(watch.get_pid(), SIGTERM);
  CHECK(watch.wait_for_exit().out == "ready\n2\n");
}

TEST_CASE("watch job: a terminal stays a terminal, with Ctrl-Z, fg and Ctrl-C") {
  write_file("job.py", R"(import os, sys
print("terminals", sum(map(os.isatty, range(3))), flush=True)
for line in sys.stdin: print("got", line.upper(), flush=True)
)");
  write_file("session.py", R"(import os, pty, signal, sys
signal.alarm(120)
pid, terminal = pty.fork()
if pid == 0: os.execvp("bash", ["bash", "--norc", "-i"])
def exchange(keys, expected):
    os.write(terminal, keys.encode())
    text = b""
    while expected.encode() not in text: text += os.read(terminal, 4096)
exchange(" ".join(sys.argv[1:]) + " -- python3 job.py\n", "terminals 3\r\n")
exchange("\x1a", "Stopped")
exchange("fg\n", "job.py")
exchange("text\n", "got TEXT")
exchange("\x03", "KeyboardInterrupt")
exchange("echo status $?\n", "status 130")
)");
  const ProcessResult result =
      run_process({"python3", "session.py", hangtrap_program, "watch", GENERATE("", "--progress got")});
  INFO(result.err);
  CHECK(result.exit_status == 0);
}

TEST_CASE("watch job: a stall is stored, reported live and recovers, and the hook gets only variables") {
  ChildProcess watch(make_watch_command(
      "mkfifo gate; echo 'solve$(touch${IFS}injected) 1' >$HANGTRAP_HEARTBEAT; read <gate; echo next; " +
          wait_for_go_file,
      {"--stall", "1s", "--on-finding", "echo $HANGTRAP_OUTCOME $HANGTRAP_SUMMARY >>findings"}));
  wait_until([] { return read_file_or_empty("findings").find("hang no progress") != std::string::npos; });
  const json live_report = read_job_report();
  CHECK(live_report["running"] == true);
  CHECK(live_report["stalls"].size() == 1);
  CHECK_THAT(create_bundle("job"), Contains("report.html"));
  // hangtrap's own messages are in the job's error file, and are not progress.
  CHECK_THAT(watch.read_stderr(), !Contains("resumed"));
  run_shell("echo >gate");
  wait_for_watch_message(watch, "progress resumed");
  write_file("go", "");
  CHECK(watch.wait_for_exit().exit_status == 0);
  CHECK(read_job_report()["outcomes"]["pass"] == 1);
  CHECK(!std::filesystem::exists("injected"));
}

TEST_CASE("watch job: a hung job that is cancelled is a hang") {
  ChildProcess watch(make_watch_command("exec sleep 600", {"--stall", "1s"}));
  wait_for_watch_message(watch, "hang: ");
  ::kill(watch.get_pid(), SIGTERM);
  watch.wait_for_exit();
  const json report = read_job_report();
  REQUIRE(report["findings"].size() == 1);
  CHECK(report["findings"][0]["outcome"] == "hang");
  CHECK(run_hangtrap({"resume", "job"}).exit_status == 2);
}

TEST_CASE("watch job: an orphan's crash is stored while the job continues, and a slow hook times out") {
  ChildProcess watch(make_watch_command("(sh -c 'sleep 0.2; kill -ABRT $$' &); " + wait_for_go_file,
                                        {"--on-finding", "sleep 600", "--on-finding-timeout", "1s"}));
  wait_for_watch_message(watch, "--on-finding command timed out");
  wait_until([] { return read_job_report()["findings"].size() == 1; });
  write_file("go", "");
  CHECK(watch.wait_for_exit().exit_status == 0);
  const json report = read_job_report();
  CHECK_THAT(report["findings"][0]["summary"].get<std::string>(), Contains("SIGABRT"));
  CHECK(report["outcomes"]["pass"] == 1);
}

TEST_CASE("watch job: the job survives hangtrap's processes being killed or stopped") {
  const auto [signal, includes_front] =
      GENERATE(std::pair(SIGKILL, true), std::pair(SIGKILL, false), std::pair(SIGSTOP, false));
  ChildProcess watch(make_watch_command("echo ready; " + wait_for_go_file +
                                        "seq 100000 >$HANGTRAP_HEARTBEAT && seq 100000 && echo finished; "
                                        "rm $HANGTRAP_HEARTBEAT; exit 7"));
  watch.wait_for_output("ready");
  const std::vector<pid_t> children = os::list_children(watch.get_pid());
  REQUIRE(children.size() == 2);
  if (includes_front) ::kill(watch.get_pid(), signal);
  for (const pid_t child : children) ::kill(child, signal);
  write_file("go", "");
  wait_until([&] { return watch.read_stdout().ends_with("finished\n"); });
  if (signal == SIGSTOP) {
    for (const pid_t child : children) ::kill(child, SIGCONT);
  }
  if (!includes_front) CHECK(watch.wait_for_exit().exit_status == 7);
}

TEST_CASE("watch job: remaining processes are left alone") {
  ChildProcess watch(make_watch_command("(" + wait_for_go_file + "echo late) & exit 0"));
  wait_until([&] { return !is_alive(watch.get_pid()); });
  write_file("go", "");
  wait_until([&] { return watch.read_stdout() == "late\n"; });
}

TEST_CASE("watch job: the job runs although its output directory cannot be created") {
  write_file("file", "");
  const ProcessResult result =
      run_process({"env", "TMPDIR=" + std::filesystem::current_path().string(), hangtrap_program, "watch",
                   "--out", "file/job", "--", "echo", "ran"});
  CHECK(result.out == "ran\n");
  CHECK(result.exit_status == 0);
  CHECK_THAT(result.err, Contains("; using "));
}

TEST_CASE("watch job: jobs that start at once get a directory each, and a failure is named") {
  run_shell("for job in 1 2 3 4; do " + hangtrap_program +
            " watch --out job -- python3 -c 'raise KeyError(1)' >$job.log 2>&1 & done; wait");
  for (const char* directory : {"job", "job-2", "job-3", "job-4"})
    CHECK(read_job_report(directory)["findings"][0]["exception_type"] == "KeyError");
}

TEST_CASE("watch job: torchrun's failure is named by the rank that raised, not by its peer") {
  const std::string python = SOURCE_DIRECTORY "/build/pytorch/bin/python";
  if (!std::filesystem::exists(python)) skip_test("PyTorch is not installed in build/pytorch");
  write_file("train.py", R"(import torch, torch.distributed as distributed
distributed.init_process_group("gloo")
distributed.barrier()
if distributed.get_rank() == 1: raise ValueError("loss is NaN")
distributed.all_reduce(torch.ones(1))
)");
  const ProcessResult result = run_process(make_watch_command(
      "GLOO_SOCKET_IFNAME=lo " + python + " -m torch.distributed.run --master-addr 127.0.0.1 --master-port " +
      std::to_string(20'000 + ::getpid() % 10'000) + " --nproc-per-node 2 train.py"));
  CHECK(result.exit_status == 1);
  CHECK_THAT(result.err, Contains("hangtrap watch: fail: rank 1: ValueError: loss is NaN (train.py:4)"));
  CHECK(read_job_report()["findings"][0]["rank"] == 1);
}

TEST_CASE("watch job: the example batch script captures the tasks of both nodes") {
  const SlurmCluster cluster;
  write_file("rules.toml", "[limits]\nlook_by = \"2s\"\n");
  const std::string job = cluster.run_checked(
      {"env", std::string("PATH=/usr/bin:/bin:") + BUILD_DIRECTORY, "HANGTRAP_RULES=rules.toml", "sbatch",
       "--parsable", "--nodes=2", "--output=job.log", plan_directory + "post-mortem.sbatch", "sleep", "600"});
  wait_until([] { return read_file_or_empty("job.log").find("watch: stall") != std::string::npos; });
  CHECK_THAT(read_file_or_empty("job.log"), Contains("ranks 0"));
  cluster.run_checked({"scancel", job});
  wait_until([&] { return read_job_report("hangtrap-job-" + job)["running"] == false; });
  const json report = read_job_report("hangtrap-job-" + job);
  CHECK(report["outcomes"]["lost"] == 0);
  CHECK(report["stalls"].size() == 1);
}

TEST_CASE("watch job: a week of stalls has a bounded size and rate") {
  harness::JobStallLog log;
  size_t stored_count = 0;
  for (Duration age = 0s; age < 7 * 24h; age += 10s) {
    if (log.add_stall(SystemText(std::to_string(age / 10s % 100)), age)) ++stored_count;
  }
  CHECK(log.get_stalls().size() == harness::JobStallLog::max_stall_count);
  CHECK(stored_count <= 7 * 24 * 60 + harness::JobStallLog::max_stall_count);
  log.lift_rate_limit();
  CHECK(log.get_stalls().at(log.add_stall("last", 7 * 24h).value()).signature == "last");
}

}  // namespace hangtrap::test
