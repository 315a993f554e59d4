#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

json run_script_campaign(const StringList& options, const std::string& script) {
  return run_hangtrap(StringList{"run", "--json", "--out", "night"} + options +
                      StringList{"--", "sh", "-c", script})
      .parse_json();
}

/// Returns the verdict reasons of the runs that the watchdog terminated, in journal order.
StringList read_verdict_reasons() {
  StringList reasons;
  std::istringstream lines(read_file_or_empty("night/journal/1.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    if (const json run = json::parse(line); run.contains("verdict") && run["outcome"] != "lost")
      reasons.push_back(run["verdict"]["ground"]);
  }
  return reasons;
}

TEST_CASE("watchdog: a proven deadlock needs no timeout, and the lock owners are reported") {
  const json finding = run_script_campaign({"--runs", "1"}, "HANGTRAP_RUN=2 two_locks")["findings"].at(0);
  CHECK(finding["verdict"]["ground"] == "proven-deadlock");
  CHECK_THAT(finding["details"].dump(),
             Contains("allocate (two_locks.c:12), which waits for mutex events, held by thread"));
}

TEST_CASE("watchdog: a known hang gets a short timeout until a run recovers from it") {
  write_file(
      "rules.toml",
      "[limits]\nlook_at_least = 0.2\nend_at_least = 4\nend_times = 2\nknown_at_least = 1\nknown_times = 1\n"
      "look_times = 1\nknown_after = 2\nfull_wait_every = 2\nend_passes = 1\n");
  const json result =
      run_script_campaign({"--runs", "6", "--rules", "rules.toml"},
                          "case $HANGTRAP_RUN in 1) ;; 5) exec sleep 1.5;; *) exec sleep 2d;; esac");
  CHECK(read_verdict_reasons() == StringList{"learned", "learned", "known-signature", "learned"});
  CHECK(result["outcomes"]["pass"] == 2);
  CHECK(result["findings"].at(0)["doubtful"] == 1);
  CHECK(result["stalls"].at(0)["recovered"] == true);
  CHECK(std::filesystem::exists("night/" + result["stalls"][0]["snapshot"].get<std::string>()));
}

TEST_CASE("watchdog: a run that its own watchdog aborts keeps the earlier snapshot") {
  const json result =
      run_script_campaign(StringList{"--runs", "2", "--stall", "1m"} + get_quick_rules_options(), R"(
      [ $HANGTRAP_RUN = 1 ] && exit
      shapes plain & until [ -e night/runs/1-000002.stall-1.json ]; do sleep 1; done
      kill $!; echo "collective timed out"; kill -ABRT $$)");
  CHECK(result["outcomes"]["crash"] == 1);
  CHECK(result["stalls"].at(0)["recovered"] == false);
  CHECK_THAT(read_file_or_empty("night/report.html"), Contains("with_alloca"));
}

TEST_CASE("watchdog: a long run's timeout is derived from its own progress intervals") {
  write_file("rules.toml",
             "[limits]\nrhythm_after = 1\nend_at_least = 1\nend_times = 5\nnothing_learned = 1\n");
  run_script_campaign({"--runs", "1", "--rules", "rules.toml"},
                      "for step in $(seq 30); do echo $step; sleep 0.05; done; exec sleep infinity");
  CHECK(read_verdict_reasons() == StringList{"own-rhythm"});
}

TEST_CASE("watchdog: --progress makes only matching lines count") {
  const json result = run_script_campaign({"--runs", "2", "--stall", "1s", "--progress", "^step"}, R"(
      [ $HANGTRAP_RUN = 1 ] && word=step || word=noise
      for i in $(seq 40); do echo $word $i; sleep 0.1; done)");
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK(result["findings"].at(0)["runs"] == json::array({2}));
}

TEST_CASE("watchdog: --stall terminates even a computation") {
  const json finding = run_script_campaign({"--runs", "1", "--stall", "500ms"},
                                           "HANGTRAP_RUN=2 CORPUS_SECONDS=100 silent_computation")["findings"]
                           .at(0);
  CHECK(finding["kind"] == "spin");
  CHECK(finding["tags"] == json::array({"computing"}));
}

TEST_CASE("watchdog: --timeout distinguishes a hang from a slow run") {
  const json result = run_script_campaign(
      {"--runs", "2", "--timeout", "1500ms"},
      "[ $HANGTRAP_RUN = 1 ] && exec shapes plain; CORPUS_SECONDS=100 silent_computation");
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK(result["outcomes"]["timeout"] == 1);
}

TEST_CASE("watchdog: a heartbeat from shell or Python names the phase and iteration") {
  const std::string heartbeat_command = GENERATE(
      R"(echo "all reduce 17" >"$HANGTRAP_HEARTBEAT")",
      R"py(/usr/bin/python3 -c 'import os; print("all reduce", 17, file=open(os.environ["HANGTRAP_HEARTBEAT"], "w"))')py");
  run_shell("rm -rf night");
  CHECK_THAT(
      run_script_campaign({"--runs", "1", "--stall", "2s"}, heartbeat_command + "; sleep 100")["findings"].at(
          0)["summary"],
      Contains("(phase all reduce, iteration 17)"));
}

TEST_CASE("watchdog: time while the whole job is suspended does not count") {
  ChildProcess job({hangtrap_program, "run", "--json", "--runs", "1", "--stall", "2s", "--", "sh", "-c",
                    "echo >started; until [ -e go ]; do sleep 0.1; done"});
  wait_until([] { return std::filesystem::exists("started"); });
  ::kill(-job.get_pid(), SIGSTOP);
  run_shell("sleep 3");
  ::kill(-job.get_pid(), SIGCONT);
  run_shell("sleep 0.3; touch go");
  const json result = job.wait_for_exit().parse_json();
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK(result["stalls"].empty());
  CHECK_THAT(result["remarks"].dump(), Contains("suspended"));
}

TEST_CASE("watchdog: a stopped run is reported, and only --timeout terminates it") {
  const json result =
      run_script_campaign({"--runs", "1", "--stall", "1s", "--timeout", "3s"}, "kill -STOP $$");
  CHECK(result["findings"].at(0)["verdict"]["ground"] == "timeout-option");
  CHECK(result["findings"][0]["tags"] == json::array({"stopped"}));
}

TEST_CASE("watchdog: --keep leaves the first hung run alive, and stops") {
  const json result =
      run_script_campaign({"--keep", "--stall", "500ms"}, "[ $HANGTRAP_RUN = 1 ] || exec shapes plain");
  const pid_t kept_pid = result.at("kept_alive");
  CHECK(result["runs"] == 2);
  CHECK(has_subsequence(get_function_names(capture_stacks_json(kept_pid)["processes"].at(0)["threads"][0]),
                        {"park"}));
  ::kill(kept_pid, SIGKILL);
}

TEST_CASE("watchdog: different bugs have different signatures") {
  const json result = run_script_campaign(
      {"--runs", "4", "--stall", "300ms"},
      "set -- plain signal vendor recursion; shift $((HANGTRAP_RUN - 1)); exec shapes $1");
  CHECK(result["findings"].size() == 4);
}

TEST_CASE("watchdog: stripping a library does not change a signature") {
  copy_shapes_program();
  const json result =
      run_script_campaign({"--runs", "2", "--stall", "500ms"},
                          "[ $HANGTRAP_RUN = 1 ] || strip libvendor.so; exec ./shapes vendor");
  CHECK(result["findings"].at(0)["count"] == 2);
}

TEST_CASE("watchdog: site rules add known issues") {
  write_file("site.toml",
             "\xef\xbb\xbf[[known]]\r\nname = 'Parked'\r\nfunction = '^park$'\r\nknown = 'It parks.'\r\nnext "
             "= 'Move it.'\r\n");
  ChildProcess target({"shapes", "plain"});
  CHECK_THAT(
      run_hangtrap({"attach", "--rules", "site.toml", target.wait_until_blocked().get_pid_string()}).out,
      Contains("Known: Parked. It parks.") && Contains("Next: Move it."));
}

TEST_CASE("attach: a healthy process is reported as not hung") {
  ChildProcess target(
      {"env", "CORPUS_SECONDS=100", GENERATE("silent_computation", "row_of_dots", "served_by_a_thread")});
  const json diagnosis =
      run_hangtrap({"attach", "--json", target.get_pid_string()}).parse_json()["diagnosis"];
  CHECK(diagnosis["kind"] == "unknown");
  CHECK_THAT(diagnosis["summary"], Contains("not hung"));
}

TEST_CASE("watch: it waits while there is progress, catches the hang, and kills nothing") {
  const std::string sink = GENERATE("log 2>&1", "/dev/null 2>&1", "/dev/null 2>log");
  run_shell("rm -rf seen");
  ChildProcess target(
      {"sh", "-c",
       "exec >" + sink + "; for i in $(seq 30); do echo $i; sleep 0.1; done; shapes plain; true"});
  const json snapshot =
      run_hangtrap({"watch", "--json", "--stall", "1500ms", "--out", "seen", target.get_pid_string()})
          .parse_json();
  CHECK_THAT(snapshot["diagnosis"]["summary"], Contains("blocked in park"));
  CHECK(is_alive(snapshot["diagnosis"]["threads"][0]));
  CHECK(run_hangtrap({"report", "--json", "seen"}).parse_json() == snapshot);
}

TEST_CASE("watch: a process that exits produces no report") {
  ChildProcess target({"sleep", "1"});
  CHECK(run_hangtrap({"watch", "--out", "seen", target.get_pid_string()}).out == "No hang was detected.\n");
  CHECK_FALSE(std::filesystem::exists("seen"));
}

}  // namespace
}  // namespace hangtrap::test
