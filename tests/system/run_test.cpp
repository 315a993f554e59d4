#include "os/files/file_io.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

StringList make_script_arguments(const StringList& options, const std::string& script) {
  return StringList{"run", "--json", "--out", "night"} + options + StringList{"--", "sh", "-c", script};
}

pid_t wait_for_pid_file(const std::string& file) {
  wait_until([&] { return read_file_or_empty(file).ends_with('\n'); });
  return std::stoi(read_file_or_empty(file));
}

TEST_CASE("run: each run is classified, and its output is stored") {
  const ProcessResult result =
      run_hangtrap(make_script_arguments({"--runs", "6", "--stall", "1s", "--timeout", "3s"}, R"(
      echo "out $HANGTRAP_RUN"; echo err >&2
      case $HANGTRAP_RUN in
        2) exit 3;; 3) exit 77;; 4) kill -SEGV $$;; 5) sleep 100;;
        6) i=0; while sleep 0.1; do echo $((i += 1)); done;;
      esac)"));
  CHECK(result.exit_status == 1);
  const json summary = result.parse_json();
  CHECK(summary["outcomes"] ==
        json::parse(R"({"pass": 1, "fail": 1, "skip": 1, "crash": 1, "hang": 1, "timeout": 1,
                                               "lost": 0, "interrupted": 0})"));
  CHECK(summary["configurations"][0]["runs"] == 5);
  CHECK(summary["configurations"][0]["failures"] == 4);
  CHECK(read_file_or_empty("night/runs/1-000001.log") == "out 1\nerr\n");
  CHECK(run_hangtrap({"report", "night", "--json"}).parse_json() == summary);
}

TEST_CASE("run: the exit status reflects the campaign result") {
  CHECK(run_hangtrap({"run", "--runs", "2", "--", "true"}).exit_status == 0);
  CHECK(run_hangtrap({"run", "--runs", "2", "--", "false"}).exit_status == 1);
  CHECK(run_hangtrap({"run", "--for", "1h", "--", "sh", "-c", "exit 77"}).exit_status == 125);
}

TEST_CASE("run: a skip without output is explained, and help run equals run --help") {
  CHECK_THAT(run_hangtrap({"run", "--runs", "2", "--", "sh", "-c", "exit 77"}).out,
             Contains("Skipped: exit status 77"));
  CHECK_THAT(run_hangtrap({"help", "run"}).out,
             Contains("--until-failure") && Catch::Equals(run_hangtrap({"run", "--help"}).out));
}

TEST_CASE("run: --until-failure and --for end a campaign") {
  CHECK(run_hangtrap(make_script_arguments({"--until-failure"}, "[ $HANGTRAP_RUN != 150 ]"))
            .parse_json()["runs"] == 150);
  const ProcessResult timed = run_hangtrap({"run", "--json", "--for", "300 ms", "--", "sleep", "100"});
  CHECK(timed.exit_status == 0);
  CHECK(timed.parse_json()["outcomes"]["interrupted"] == 1);
}

TEST_CASE("run: a run gets its input, its settings and default signals") {
  write_file("input", "from the file\n");
  const StringList options{"--runs", "2",          "--input", "input",
                           "--set",  "word={x} y", "--set",   "env.GIVEN=a=b"};
  const std::string script =
      R"(cat; echo "{word} {other} $GIVEN"; grep -E '^Sig(Ign|Blk)' /proc/self/status | cut -f2
                                [ $(cut -d' ' -f6 /proc/$$/stat) != $$ ])";
  CHECK(run_process(StringList{"nohup", hangtrap_program} + make_script_arguments(options, script))
            .exit_status == 0);
  CHECK(read_file_or_empty("night/runs/1-000002.log") ==
        "from the file\n{x} y {other} a=b\n0000000000000000\n0000000000000000\n");
}

TEST_CASE(
    "run: a hung process tree is captured and terminated, including a setsid child that ignores SIGTERM") {
  const json result =
      run_hangtrap(
          make_script_arguments(StringList{"--runs", "1", "--stall", "1s"} + get_quick_rules_options(), R"(
      (setsid sh -c 'trap "" TERM; echo $$ >escaped; exec shapes plain' &)
      trap 'echo cleaned up; exit' TERM; sleep 100 & wait)"))
          .parse_json();
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK_FALSE(is_alive(wait_for_pid_file("escaped")));
  CHECK_THAT(read_file_or_empty("night/report.html"), Contains("with_alloca") && Contains("cleaned up"));
}

TEST_CASE("run: processes left by a passing run are reported and terminated") {
  const json result =
      run_hangtrap(make_script_arguments({"--runs", "1"}, "sleep 100 & echo $! >left")).parse_json();
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK_THAT(result["remarks"].dump(), Contains("left processes behind") && Contains("sleep"));
  CHECK_FALSE(is_alive(wait_for_pid_file("left")));
}

TEST_CASE("run: a large output is truncated to its head and tail") {
  CHECK(run_hangtrap(make_script_arguments({"--runs", "1"}, "echo first; seq 30000000; echo last"))
            .exit_status == 0);
  const std::string log = read_file_or_empty("night/runs/1-000001.log");
  CHECK((log.starts_with("first\n1\n") && log.ends_with("30000000\nlast\n") && log.size() < 9 * os::MiB));
  CHECK(log.find("bytes left out") != std::string::npos);
}

TEST_CASE("run: verbose failures do not fill the disk, and output that cannot be stored is reported") {
  CHECK(run_hangtrap(make_script_arguments({"--runs", "80"}, "head -c 9000000 /dev/zero; exit 1"))
            .parse_json()["outcomes"]["fail"] == 80);
  CHECK(std::filesystem::exists("night/runs/1-000005.log"));
  CHECK_FALSE(std::filesystem::exists("night/runs/1-000080.log"));
  CHECK_THAT(run_shell("ulimit -f 1000; " + hangtrap_program + " run --runs 2 -- head -c 9000000 /dev/zero"),
             Contains("2 pass") && Contains("could not be written"));
}

TEST_CASE("run: a signal terminates the children and leaves a readable output directory") {
  const int signal = GENERATE(SIGINT, SIGTERM, SIGKILL);
  run_shell("rm -rf night child");
  ChildProcess campaign_process(
      StringList{hangtrap_program} +
      make_script_arguments({}, "[ $HANGTRAP_RUN = 1 ] || { setsid sleep 100 & echo $! >child; wait; }"));
  const pid_t child = wait_for_pid_file("child");
  CHECK(run_hangtrap({"report", "night", "--json"}).parse_json()["runs"] == 1);
  ::kill(-campaign_process.get_pid(), signal);
  CHECK(campaign_process.wait_for_exit().exit_status == (signal == SIGKILL ? 128 + SIGKILL : 0));
  wait_until([&] { return !is_alive(child); });
  const json outcomes = run_hangtrap({"report", "night", "--json"}).parse_json()["outcomes"];
  CHECK(outcomes["pass"] == 1);
  CHECK(outcomes[signal == SIGKILL ? "lost" : "interrupted"] == 1);
}

TEST_CASE("run: a terminal gets a status line, and a pipe gets no control characters") {
  const std::string command = hangtrap_program + " run --runs 3 -- sleep 0.9";
  CHECK_THAT(run_shell("TERM=xterm script -qec '" + command + "' /dev/null"),
             Contains("\r\x1b[K2/3 runs, 2 pass |") && Contains(" left"));
  CHECK_THAT(run_shell(command + " 2>&1"), Contains("/3 runs") && !Contains("\x1b") && !Contains("\r"));
}

TEST_CASE("run: invalid input gives a one-line error and creates no files") {
  write_file("plain", "not a program");
  run_shell(
      "printf '#!/no/such/shell\\n' >orphan; chmod +x orphan; printf '[limits]\\nend_tims = 3\\n' "
      ">typo.toml");
  const std::pair<StringList, std::string> cases[] = {
      {{"run", "--", "no-such-command"}, "no such command: no-such-command"},
      {{"run", "--", "./plain"}, "Permission denied"},
      {{"run", "--", "./orphan"}, "cannot run ./orphan"},
      {{"run", "no-such-scenario"}, "no such scenario"},
      {{"run"}, "takes a scenario"},
      {{"run", "--for", "soon", "--", "true"}, "--for: 'soon' is not a duration"},
      {{"run", "--stall", "-5s", "--", "true"}, "--stall"},
      {{"run", "--runs", "0", "--", "true"}, "'0' is not a number of runs"},
      {{"run", "--progress", "(", "--", "true"}, "--progress: not a regular expression"},
      {{"run", "--input", "absent", "--", "true"}, "cannot read absent"},
      {{"run", "--rules", "typo.toml", "--", "true"}, "typo.toml:2: unknown key 'end_tims'"},
      {{"run", "--out", "plain/below", "--", "true"}, "cannot create the output directory"},
      {{"run", "--set", "size=1", "--", "true"}, "the command has no {size}"},
      {{"run", "opencl-build", "--set", "threads=many"}, "threads must be a number"},
      {{"stacks", "99999999"}, "no such process: 99999999"},
      {{"attach", "abc"}, "'abc' is not a process id"},
      {{"report", "."}, "contains no hangtrap campaign"},
      {{"bundle", "absent"}, "cannot read absent"},
      {{"frobnicate"}, "frobnicate"}};
  for (const auto& [arguments, expected_error] : cases) {
    const ProcessResult result = run_hangtrap(arguments);
    CHECK(result.exit_status == 2);
    CHECK_THAT(result.err, Contains(expected_error));
    CHECK(std::ranges::count(result.err, '\n') == 1);
  }
  CHECK(run_shell("ls") == "orphan\nplain\ntypo.toml\n");
}

TEST_CASE("run: a directory that contains another campaign is not modified") {
  run_hangtrap(make_script_arguments({"--runs", "1"}, "echo first"));
  const std::string before = run_shell("find night -type f | sort | xargs cksum");
  const ProcessResult second = run_hangtrap(make_script_arguments({"--runs", "1"}, "echo second"));
  CHECK(second.exit_status == 2);
  CHECK_THAT(second.err, Contains("already contains another campaign"));
  CHECK(run_shell("find night -type f | sort | xargs cksum") == before);
}

TEST_CASE("run: the intact parts of a damaged output directory are read") {
  run_hangtrap(make_script_arguments({"--runs", "2", "--stall", "200ms"}, "sleep 100"));
  run_shell(R"(printf '{"writer":1,"num' >>night/journal/1.jsonl; echo '[' >night/runs/1-000001.json)");
  const json result = run_hangtrap({"report", "night", "--json"}).parse_json();
  CHECK(result["outcomes"]["hang"] == 2);
  CHECK_THAT(result["gaps"].dump(), Contains("journal line is damaged") && Contains("missing or damaged"));
  CHECK(result["findings"].at(0)["snapshot"] == "runs/1-000002.json");
}

}  // namespace
}  // namespace hangtrap::test
