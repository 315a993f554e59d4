// Checks that evidence is preserved however a run ends, and whatever happens to the output directory.
#include "analysis/regex.hpp"
#include "os/files/file_descriptor.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

StringList make_local_tmpdir_launcher() {
  return {"env", "TMPDIR=" + std::filesystem::current_path().string(), hangtrap_program};
}

/// Checks that `output` contains the stack, and that the fallback directory that it names can be reported.
void check_fallback_copy(const std::string& output) {
  CHECK_THAT(output, Contains("cannot store its evidence") && Contains("pthread_mutex_lock"));
  const auto directory = analysis::Regex(R"(hangtrap-evidence-\w+)").find_first(output);
  REQUIRE(directory);
  CHECK_THAT(run_hangtrap({"report", std::string(*directory)}).out, Contains("deadlock"));
}

/// A FUSE mount at "mount", in its own mount namespace, that blocks while `server` is stopped.
struct StallingMount {
  StallingMount() {
    if (run_process({"unshare", "-m", "true"}).exit_status != 0) skip_test("mounting needs root");
    run_shell("mkdir -p backing mount; touch backing/marker");
    server.emplace(StringList{"unshare", "-m", "bindfs", "-f", "backing", "mount"});
    const std::string marker =
        "/proc/" + server->get_pid_string() + "/root" + std::filesystem::absolute("mount/marker").string();
    wait_until([&] { return std::filesystem::exists(marker); });
  }

  StringList get_nsenter_prefix() const {
    return {"nsenter",
            "--mount",
            "--target",
            server->get_pid_string(),
            "env",
            "--chdir",
            std::filesystem::current_path()};
  }

  std::optional<ChildProcess> server;
};

TEST_CASE("evidence: a run without progress is captured before --for, Ctrl-C or SIGTERM terminates it") {
  const int signal = GENERATE(0, SIGINT, SIGTERM);
  run_shell("rm -rf night silent");
  ChildProcess campaign_process(StringList{
      hangtrap_program, "run", "--out", "night", "--for", signal == 0 ? "2s" : "1h", "--", "/usr/bin/python3",
      "-c", "import time\ndef wait(): time.sleep(2); open('silent', 'w'); time.sleep(1000)\nwait()"});
  if (signal != 0) {
    wait_until([] { return std::filesystem::exists("silent"); });
    ::kill(campaign_process.get_pid(), signal);
  }
  CHECK_THAT(campaign_process.wait_for_exit().out,
             Contains("1 interrupted") && Contains("1 stall") && Contains("in wait"));
}

TEST_CASE("evidence: a no-progress duration that is normal for the program is captured but is not a stall") {
  const json result = run_test_campaign(
      {"--for", "5s", "--", "sh", "-c", "[ $HANGTRAP_RUN = 1 ] && exec sleep 2.5; exec sleep 100"});
  CHECK(result["stalls"].empty());
  CHECK_THAT(read_file_or_empty("night/runs/1-000002.json"), Contains("nanosleep"));
}

TEST_CASE("evidence: a hang is printed and stored elsewhere if the output directory is renamed") {
  const ProcessResult result = run_process(make_local_tmpdir_launcher() +
                                           StringList{"run", "--runs", "3", "--out", "night", "--", "sh",
                                                      "-c", "mv night moved; HANGTRAP_RUN=2 exec relock"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains("cannot write to the output directory night"));
  check_fallback_copy(result.out);
  CHECK(run_hangtrap({"report", "moved", "--json"}).parse_json()["outcomes"]["hang"] == 1);
}

TEST_CASE("evidence: a hang is printed and stored elsewhere if the disk is full or read-only") {
  if (run_process({"unshare", "-m", "true"}).exit_status != 0) skip_test("mounting needs root");
  const std::string fault =
      GENERATE("cat /dev/zero >disk/filler", "mount --bind -o ro disk/night/runs disk/night/runs");
  const ProcessResult result =
      run_process(StringList{"unshare", "-m", "sh", "-c",
                             "mkdir -p disk; mount -t tmpfs -o size=1m none disk; exec \"$@\"", "sh"} +
                  make_local_tmpdir_launcher() +
                  StringList{"run", "--runs", "3", "--out", "disk/night", "--", "sh", "-c",
                             fault + "; HANGTRAP_RUN=2 exec relock"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.out, Contains("1 hang"));
  check_fallback_copy(result.out);
}

TEST_CASE("evidence: a stalled output directory blocks neither the run nor hangtrap's exit") {
  const StallingMount mount;
  ChildProcess campaign_process(mount.get_nsenter_prefix() + make_local_tmpdir_launcher() +
                                StringList{"run", "--runs", "1", "--out", "mount/night", "--", "sh", "-c",
                                           "kill -STOP " + mount.server->get_pid_string() +
                                               "; seq 3000000; touch finished; HANGTRAP_RUN=2 exec relock"});
  const ProcessResult result = campaign_process.wait_for_exit(120s);
  CHECK(std::filesystem::exists("finished"));
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains("is not responding"));
  check_fallback_copy(result.out);
}

TEST_CASE("evidence: a campaign continues when its output directory responds again") {
  const StallingMount mount;
  ChildProcess campaign_process(mount.get_nsenter_prefix() +
                                StringList{hangtrap_program, "run", "--json", "--runs", "3", "--out",
                                           "mount/night", "--", "sh", "-c",
                                           "[ $HANGTRAP_RUN != 1 ] || kill -STOP " +
                                               mount.server->get_pid_string() + "; echo run $HANGTRAP_RUN"});
  wait_until([&] { return campaign_process.read_stderr().find("is not responding") != std::string::npos; });
  ::kill(mount.server->get_pid(), SIGCONT);
  CHECK(campaign_process.wait_for_exit().parse_json()["outcomes"]["pass"] == 3);
  CHECK(read_file_or_empty("backing/night/runs/1-000001.log") == "run 1\n");
}

TEST_CASE("evidence: an output directory that is stalled from the start is an error") {
  const StallingMount mount;
  ::kill(mount.server->get_pid(), SIGSTOP);
  const ProcessResult result =
      ChildProcess(mount.get_nsenter_prefix() +
                   StringList{hangtrap_program, "run", "--out", "mount/night", "--", "true"})
          .wait_for_exit(120s);
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains("mount/night: a file system is not responding"));
}

TEST_CASE("evidence: a full pipe on standard output and error blocks neither the runs nor SIGTERM") {
  run_shell("mkfifo full");
  const os::FileDescriptor pipe(::open("full", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  while (::write(pipe.get(), "x", 1) == 1) continue;
  ChildProcess campaign_process(
      {"sh", "-c", R"(exec "$0" run --runs 3 --out night -- false > full 2>&1)", hangtrap_program});
  wait_until([] { return std::filesystem::exists("night/report.html"); });
  ::kill(campaign_process.get_pid(), SIGTERM);
  CHECK(campaign_process.wait_for_exit(120s).exit_status == 2);
  CHECK(run_hangtrap({"report", "--json", "night"}).parse_json()["outcomes"]["fail"] == 3);
}

TEST_CASE("evidence: the tail of a large output is on disk while the run is active") {
  const std::string line_count = GENERATE("1000000", "10000000");
  run_shell("rm -rf night");
  ChildProcess campaign_process({hangtrap_program, "run", "--out", "night", "--", "sh", "-c",
                                 "seq " + line_count + "; echo last line; exec sleep 1000"});
  wait_until(
      [&] { return read_file_or_empty("night/runs/1-000001.log").ends_with(line_count + "\nlast line\n"); });
  ::kill(campaign_process.get_pid(), SIGKILL);
  campaign_process.wait_for_exit();
  const std::string log = read_file_or_empty("night/runs/1-000001.log");
  CHECK((log.starts_with("1\n2\n") && log.ends_with("last line\n") && log.size() < (13 << 20)));
}

TEST_CASE("evidence: a damaged snapshot is replaced by the finding's next one") {
  run_test_campaign({"--runs", "3", "--", "crashes", "fault"});
  run_shell("truncate -s 100 night/runs/1-000001.json; rm night/runs/1-000002.json");
  create_bundle("night");
  CHECK_THAT(read_bundle_file("finding-1/stacks.txt"), Contains("main"));
  CHECK_THAT(read_bundle_file("summary.json"), Contains("missing or damaged"));
}

TEST_CASE("evidence: a failing setup keeps its log, and the same --out can be used again") {
  write_file("plan.toml",
             "command = 'true'\nruns = 1\nsetup = 'echo the cause; sleep 0.3; echo giving up > /dev/stderr; "
             "test -e fixed'");
  const ProcessResult failed = run_hangtrap({"run", "plan.toml", "--out", "night"});
  CHECK(failed.exit_status == 2);
  CHECK_THAT(failed.err, Contains("giving up") && Contains("night/commands.log"));
  CHECK_THAT(read_file_or_empty("night/commands.log"), Contains("the cause\ngiving up\n"));
  write_file("fixed", "");
  CHECK(run_hangtrap({"run", "plan.toml", "--out", "night"}).exit_status == 0);
}

TEST_CASE("evidence: a journal that has lost its lines is reported") {
  const auto [damage, expected_error] =
      GENERATE(table<std::string, std::string>({{": >1.jsonl", "the journal is empty"},
                                                {"rm 1.jsonl", "the journal is missing"},
                                                {"sed -i '4,$d' 1.jsonl", "lines are missing"},
                                                {"sed -i '$d' 1.jsonl", "lines are missing"}}));
  CHECK(run_test_campaign({"--runs", "3", "--", "true"})["gaps"].empty());
  run_shell("cd night/journal; " + damage);
  CHECK_THAT(run_hangtrap({"report", "night"}).out, Contains(expected_error));
}

TEST_CASE("evidence: under an address space limit, a deadlock is caught or the limit is named") {
  if (read_file_or_empty(hangtrap_program).find("__sanitizer_") != std::string::npos)
    skip_test("a sanitizer reserves terabytes of address space");
  const auto run_with_limit = [](const std::string& byte_count) {
    return run_process({"prlimit", "--as=" + byte_count, hangtrap_program, "run", "--runs", "1", "--for",
                        "5s", "--", "env", "HANGTRAP_RUN=2", "relock"});
  };
  CHECK_THAT(run_with_limit("200000000").out, Contains("deadlocked") && Contains("relock.c"));
  const ProcessResult out_of_memory_result = run_with_limit(GENERATE("16000000", "20000000"));
  CHECK_THAT(out_of_memory_result.out + out_of_memory_result.err,
             Contains("ulimit -v") && !Contains("limit on processes"));
}

}  // namespace
}  // namespace hangtrap::test
