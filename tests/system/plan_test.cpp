#include <set>

#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("plan: --vary makes a matrix of arguments and variables") {
  const json result =
      run_test_campaign({"env", "X=ambient", hangtrap_program},
                        {"--runs", "2", "--vary", "gpus=0,[0,1]", "--vary", "env.X=unset, a b", "--", "sh",
                         "-c", "echo {gpus}/${X-gone}/{other} >>seen"});
  CHECK(result["runs"] == 8);
  CHECK(result["configurations"][3]["values"] == json{{"gpus", "0,1"}, {"env.X", "a b"}});
  CHECK(run_shell("LC_ALL=C sort seen | uniq -c | tr -s ' '") ==
        " 2 0,1/a b/{other}\n 2 0,1/gone/{other}\n 2 0/a b/{other}\n 2 0/gone/{other}\n");
}

TEST_CASE("plan: configurations are interleaved, or run in blocks") {
  const StringList logging_arguments{
      "--runs", "20", "--vary", "n=a,b",
      "--",     "sh", "-c",     "printf {n} >>order; [ $((HANGTRAP_RUN % 2)) = 0 ]"};
  const json result = run_test_campaign(logging_arguments);
  const std::string order = read_file_or_empty("order");
  for (size_t run_index = 0; run_index < 40; run_index += 2)
    CHECK(order.at(run_index) != order.at(run_index + 1));
  CHECK(result["effects"].empty());
  CHECK_THAT(result["patterns"].dump(), !Contains("n="));
  run_shell("rm order");
  run_test_campaign(StringList{"--in-order"} + logging_arguments);
  CHECK(read_file_or_empty("order") == std::string(20, 'a') + std::string(20, 'b'));
}

TEST_CASE("plan: skipped runs do not count as passes or cause a false effect") {
  const json result = run_test_campaign({"--runs", "30", "--vary", "a=0,1", "--vary", "b=0,1", "--", "sh",
                                         "-c", "case {a}{b} in 01) exit 77;; 11) exit 1;; esac"});
  CHECK(result["configurations"][1]["runs"] == 0);
  CHECK(!result["configurations"][1].contains("rate"));
  REQUIRE(result["effects"].size() == 1);
  CHECK(result["effects"][0]["summary"] == "fails only with b=1: 30 of 30 against 0 of 30");
}

TEST_CASE("plan: a file with a BOM, CRLF line endings and non-ASCII text is accepted") {
  write_file("Plan.TOML",
             "\xef\xbb\xbf"
             "# Größe, размер\r\n"
             "command = \"sh -c 'echo {size} {n}'\"\r\nfor = \"8 h\"\r\nruns = '1'\r\nfail-on = '24G 2'\r\n"
             "[set]\r\nn = 2\r\n[vary]\r\nsize = [\"24G\", \"24GiB\"]\r\n[vary.rocm]\r\n\"6.1\" = { P = "
             "\"/a:${NOT_SET}\" }\r\nnone = {}\r\n");
  const json result = run_test_campaign({"Plan.TOML"});
  CHECK(result["outcomes"]["fail"] == 2);
  CHECK(result["configurations"][0]["values"] ==
        json{{"size", "24G"}, {"rocm", "6.1"}, {"n", "2"}, {"env.P", "/a"}});
}

TEST_CASE("plan: an invalid plan is rejected with the line number") {
  const auto [text, expected_error] = GENERATE(table<std::string, std::string>(
      {{"scenario = 'drill'\n\nrnus = 3", "plan.toml:3: unknown key 'rnus'; did you mean 'runs'?"},
       {"scenario = 'dril'", "plan.toml:1: no such scenario: dril; did you mean 'drill'?"},
       {"scenario = 'ze-pool'\n[vary]\nsiez = ['1g']",
        "plan.toml:3: ze-pool has no parameter 'siez'; did you mean 'size'?"},
       {"scenario = 'drill'\n[vary]\nevery = [1, 2]\nruns = 5", "plan.toml:4: 'runs' must appear before"},
       {"scenario = 'drill'\nfor = 8 h", "need straight quotes"},
       {"scenario = 'drill'\nfail_on = ['(']", "plan.toml:2: not a regular expression"},
       {"command = 'true'\n[set]\nenv.P = '${HOEM}/lib'", "plan.toml:3: ${HOEM} is not set"},
       {"command = 'a | b'", "plan.toml:1: the command is not run by a shell"},
       {"scenario = 'drill'\ntry = 'rcom'", "did you mean 'rocm'?"},
       {"scenario = 'drill'\n[vary]\nevery = [2, 2]", "plan.toml:3: every is given the value '2' twice"},
       {"command = 'true'\nsetup = 'echo no licence; false'", "setup command failed: no licence"}}));
  write_file("plan.toml", text);
  const ProcessResult result = run_hangtrap({"run", "plan.toml", "--out", "night"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains(expected_error));
  CHECK(run_shell("ls -A night || true") ==
        (text.find("setup") != std::string::npos ? "commands.log\n" : ""));
  CHECK(std::filesystem::remove_all("night") == (text.find("setup") != std::string::npos ? 2 : 0));
}

TEST_CASE("plan: hooks run around the campaign, each run and each new finding") {
  write_file("plan.toml", R"(command = ["./built"]
runs = 2
setup = "printf '#!/bin/sh\\necho run >>log; echo error\\\\ \\\\$\\\\(x\\\\); exit 3' >built; chmod +x built; sleep 600 & echo $! >server"
before_each = "echo before $HANGTRAP_RUN >>log"
after_each = "echo after >>log"
on_finding = 'echo "$HANGTRAP_OUTCOME $HANGTRAP_SUMMARY" >>log'
cleanup = "kill -0 $(cat server) && echo cleanup >>log")");
  run_test_campaign({"plan.toml"});
  CHECK(read_file_or_empty("log") ==
        "before 1\nrun\nfail exit status 3: error $(x)\nafter\nbefore 2\nrun\nafter\ncleanup\n");
  CHECK(!is_alive(std::stoi(read_file_or_empty("server"))));
}

TEST_CASE("plan: --try finds the variable that avoids the failure") {
  const json result =
      run_test_campaign({"--runs", "8", "--try", "rocm", "--", "sh", "-c", "[ \"$HSA_ENABLE_SDMA\" = 0 ]"});
  CHECK(result["effects"].at(0)["summary"] == "never fails with HSA_ENABLE_SDMA=0: 0 of 8 against 48 of 48");
}

TEST_CASE("plan: --jobs run in parallel, each on its own subset of the GPUs") {
  const std::string script =
      "touch job$HANGTRAP_JOB; until [ -e job0 -a -e job1 ]; do sleep 0.01; done; echo "
      "$HANGTRAP_JOB:$CUDA_VISIBLE_DEVICES >>shares; echo $HANGTRAP_RUN >>numbers";
  const json result =
      run_test_campaign({"env", "CUDA_VISIBLE_DEVICES=4,5,6,7", hangtrap_program},
                        {"--runs", "40", "--jobs", "2", "--stall", "1m", "--", "sh", "-c", script});
  CHECK(result["outcomes"]["pass"] == 40);
  CHECK(run_shell("sort -u shares") == "0:4,5\n1:6,7\n");
  CHECK(run_shell("sort -n numbers") == run_shell("seq 40"));
}

TEST_CASE("plan: with --jobs, a faulty GPU is identified") {
  const json result = run_test_campaign(
      {"env", "CUDA_VISIBLE_DEVICES=0,1", hangtrap_program},
      {"--runs", "100", "--jobs", "2", "--", "sh", "-c", "sleep 0.01; [ $CUDA_VISIBLE_DEVICES = 0 ]"});
  CHECK_THAT(result["answers"].dump(), Contains("only in the job with CUDA_VISIBLE_DEVICES=1"));
}

TEST_CASE("plan: a hang in one job is not attributed to another job") {
  const json result = run_test_campaign({"--runs", "6", "--jobs", "3", "--stall", "2s", "--", "sh", "-c",
                                         "[ $((HANGTRAP_RUN % 3)) != 2 ] || exec empty_pipe"});
  CHECK(result["outcomes"]["pass"] == 4);
  REQUIRE(result["findings"].size() == 1);
  CHECK(result["findings"][0]["count"] == 2);
}

TEST_CASE("plan: --fail-on matches in the omitted middle of a large output") {
  const json result =
      run_test_campaign({"--runs", "1", "--fail-on", "Xid \\d+", "--", "sh", "-c",
                         "yes | head -c 9000000; echo an Xid 13 came; yes | head -c 9000000"});
  CHECK_THAT(result["findings"].at(0)["summary"], Contains("an Xid 13 came"));
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"), !Contains("Xid"));
}

TEST_CASE("plan: JUnit output has a test case per configuration, and is well-formed XML") {
  run_test_campaign({"--runs", "2", "--vary", "code=0,1,77", "--", "sh", "-c",
                     R"(printf 'error <&]]> \033\377\n'; exit {code})"});
  REQUIRE(run_hangtrap({"report", "night", "--junit", "out.xml"}).exit_status == 0);
  CHECK_THAT(run_shell("xmllint --xpath 'concat(count(//testcase), count(//failure), count(//skipped), "
                       "//testcase[failure]/@name, //failure/@message)' out.xml"),
             Contains("311code=12 of 2 failed") && Contains("error <&]]>"));
}

TEST_CASE("compare: it distinguishes fixed from inconclusive, and lists the differences") {
  const auto make_campaign = [](const std::string& directory, const std::string& runs,
                                const std::string& failure_period, const StringList& extra_options = {}) {
    run_hangtrap(StringList{"run", "--out", directory, "--runs", runs, "--set", "env.E=" + failure_period} +
                 extra_options + StringList{"--", "sh", "-c", "[ $((HANGTRAP_RUN % E)) != 0 ]"});
  };
  make_campaign("before", "100", "10");
  make_campaign("brief", "5", "1000");
  make_campaign(
      "after", "100", "1000",
      {"--set", "env.HSA_ENABLE_SDMA=0", "--set", "env.LD_PRELOAD=" + program_directory + "libvendor.so"});
  const json inconclusive = run_hangtrap({"compare", "before", "brief", "--json"}).parse_json();
  REQUIRE(inconclusive["verdict"] == "not-known");
  CHECK_THAT(inconclusive["cautions"].dump(),
             Contains("--runs " + std::to_string(5 + inconclusive["more_clean_runs"].get<int>())));
  run_hangtrap({"resume", "brief", "--runs", std::to_string(4 + inconclusive["more_clean_runs"].get<int>())});
  CHECK(run_hangtrap({"compare", "before", "brief", "--json"}).parse_json()["more_clean_runs"] == 1);
  CHECK_THAT(run_hangtrap({"compare", "before", "after"}).out,
             Contains("fixed: 10 of 100 failed before, and 0 of 100 after") &&
                 Contains("environment HSA_ENABLE_SDMA: (none) -> 0") &&
                 Contains("library libvendor: (none) -> "));
  CHECK(run_hangtrap({"compare", "after", "before", "--json"}).parse_json()["verdict"] == "worse");
  run_hangtrap({"run", "--out", "other", "--runs", "1", "--", "true"});
  CHECK_THAT(run_hangtrap({"compare", "before", "other"}).out, Contains("ran different commands"));
}

TEST_CASE("compare: driver, firmware and kernel differences are listed") {
  create_amd_sysroot();
  for (const std::string version : {"1", "2"}) {
    write_sysroot_file("/sys/module/amdgpu/version", "6." + version + '\n');
    write_sysroot_file(amd_device_path + "/vbios_version", "113-" + version + '\n');
    write_sysroot_file("/proc/cmdline", "amdgpu.noretry=" + version + '\n');
    write_sysroot_file(amd_device_path + "/gpu_busy_percent", version + '\n');
    run_hangtrap({"run", "--runs", "1", "--sysroot", "root", "--out", version, "--", "true"});
  }
  std::set<std::string> topics;
  const json result = run_hangtrap({"compare", "1", "2", "--json"}).parse_json();
  for (const json& difference : result["differences"]) topics.insert(difference["topic"].get<std::string>());
  CHECK(topics == std::set<std::string>{"driver", "firmware", "kernel"});
  CHECK(result["differences"].size() == 3);
}

TEST_CASE("shrink: it finds counts, a threshold and the variable that is needed") {
  const std::string script =
      "s={size}; if [ ${s%m} -lt 100 ]; then echo other; exit 2; fi; ! [ {threads} -ge 3 -a ${s%m} -ge "
      "300 -a -n \"$B\" -a $((HANGTRAP_RUN % 4)) = 0 ]";
  run_test_campaign({"--runs", "20", "--set", "threads=12", "--set", "size=900m", "--set", "env.A=1", "--set",
                     "env.B=1", "--set", "env.C=1", "--", "sh", "-c", script});
  const json result = run_hangtrap({"shrink", "night", "--json"}).parse_json();
  INFO(result.dump(1));
  CHECK(result["values"]["threads"] == "3");
  CHECK(std::stoi(result["values"]["size"].get<std::string>()) == Approx(304).margin(4));
  CHECK(result["values"].contains("env.B"));
  CHECK(!result["values"].contains("env.A"));
  CHECK(result["confidence"] > 0.9);
  CHECK(run_hangtrap({"report", result["folder"], "--json"}).parse_json()["findings"].at(0)["signature"] ==
        result["signature"]);
  CHECK(run_hangtrap({"shrink", "night", "--json", "--for", "1ms"}).parse_json()["complete"] == false);
}

}  // namespace
}  // namespace hangtrap::test
