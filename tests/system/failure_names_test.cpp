// Failures under real test runners and the real Python interpreter.

#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

const std::string googletest_cases = program_directory + "googletest_cases";
const std::string catch2_cases = program_directory + "catch2_cases";
/// Debian's interpreter, for which its pytest packages are installed.
const StringList pytest_command{"/usr/bin/python3", "-m", "pytest", "-p", "no:cacheprovider"};

/// Returns the only finding of `run_count` runs of `command`.
json run_failing_command(const StringList& command, int run_count = 1) {
  const json findings =
      run_test_campaign(StringList{"--runs", std::to_string(run_count), "--"} + command)["findings"];
  INFO(findings.dump());
  REQUIRE(findings.size() == 1);
  CHECK(findings[0]["count"] == run_count);
  return findings[0];
}

json run_hanging_command(const StringList& command) {
  const json findings =
      run_test_campaign(StringList{"--runs", "1", "--stall", "8s", "--"} + command)["findings"];
  REQUIRE(findings.size() == 1);
  CHECK(findings[0]["outcome"] == "hang");
  return findings[0];
}

std::string summarize_python_failure(const std::string& source) {
  write_file("train.py", source);
  return run_failing_command({"/usr/bin/python3", "train.py"})["summary"];
}

}  // namespace

TEST_CASE("failure names: GoogleTest failures are grouped by test, also before long output") {
  const json findings = run_test_campaign(
      {"--runs", "4", "--", "sh", "-c",
       "f='*.fails'; [ $HANGTRAP_RUN = 2 ] && f='*.fails_too'; " + googletest_cases +
           " --gtest_color=yes --gtest_filter=*.passes:$f; seq 3000000; exit 1"})["findings"];
  REQUIRE(findings.size() == 2);
  CHECK(findings[0]["count"] == 3);
  CHECK(findings[0]["test"] == "solver.fails");
  CHECK(findings[1]["test"] == "solver.fails_too");
  CHECK_THAT(findings[0]["signature"], Catch::StartsWith("v2-"));
  CHECK_THAT(findings[0]["summary"], Catch::StartsWith("test solver.fails failed: Expected equality") &&
                                         Catch::EndsWith("(googletest_cases.cpp:14)"));
  CHECK(run_failing_command({googletest_cases, "--gtest_brief=1", "--gtest_filter=*.fails*"})["signature"] ==
        findings[0]["signature"]);
}

TEST_CASE("failure names: GoogleTest's running test names an exit, a crash and a hang") {
  CHECK(run_failing_command({googletest_cases, "--gtest_filter=*.exits"})["test"] == "solver.exits");
  CHECK(run_failing_command({googletest_cases, "--gtest_filter=*.fails:*.crashes"})["test"] ==
        "solver.crashes");
  CHECK_THAT(run_hanging_command({googletest_cases, "--gtest_filter=*.fails:*.hangs"})["summary"],
             Catch::StartsWith("test solver.hangs: blocked"));
}

TEST_CASE("failure names: Catch2") {
  const json finding = run_failing_command({catch2_cases, "solver: fails*"}, 2);
  CHECK(finding["test"] ==
        "solver: fails, and has a name that is so long that the console reporter wraps it onto two lines");
  CHECK(finding["failure_location"]["line"] == 11);
  CHECK(run_failing_command({catch2_cases, "solver crashes"})["test"] == "solver crashes");
  CHECK(run_hanging_command({catch2_cases, "solver hangs"})["test"] == "solver hangs");
}

TEST_CASE("failure names: ctest") {
  write_file("CTestTestfile.cmake",
             "add_test(first true)\nadd_test(\"unit tests\" " + googletest_cases +
                 " --gtest_filter=*.fails)\nadd_test(last false)\n"
                 "add_test(idle sleep 1000)\nset_tests_properties(idle PROPERTIES TIMEOUT 0.1)\n");
  CHECK(run_failing_command({"ctest", "-j3", "-E", "idle"}, 2)["test"] == "unit tests");
  for (const char* option : {"--output-on-failure", "--verbose"})
    CHECK(run_failing_command({"ctest", "-j3", "-E", "idle", option})["test"] == "solver.fails");
  CHECK(run_failing_command({"ctest"})["test"] == "idle");
}

TEST_CASE("failure names: a hang under ctest -j is named by the test of the stuck process") {
  write_file("CTestTestfile.cmake", "add_test(idle sleep 1000)\nadd_test(stuck env -u HANGTRAP_RUN " +
                                        program_directory + "two_locks)\nadd_test(idle_too sleep 1000)\n");
  CHECK(run_hanging_command({"ctest", "-j3"})["test"] == "stuck");
}

TEST_CASE("failure names: pytest") {
  write_file("test_io.py",
             "import json, os, pytest\n"
             "@pytest.mark.parametrize('text', ['1', 'a - b'])\n"
             "def test_parse(text):\n"
             "    json.loads(text)\n"
             "def test_pid():\n"
             "    assert os.getpid() == 0\n");
  const json finding = run_failing_command(pytest_command);
  CHECK(finding["summary"] ==
        "test test_io.py::test_parse[a - b] failed: json.decoder.JSONDecodeError: Expecting value: line 1 "
        "column 1 (char 0) (test_io.py:4)");
  for (const StringList& options :
       {StringList{"-q", "-x"}, {"-v", "--color=yes", "--tb=short"}, {"--tb=native"}, {"-n1"}}) {
    INFO(options.back());
    CHECK(run_failing_command(pytest_command + options)["signature"] == finding["signature"]);
  }
  CHECK(run_failing_command(pytest_command + StringList{"-k", "pid"}, 2)["test"] == "test_io.py::test_pid");
}

TEST_CASE("failure names: a hang and a timeout under pytest") {
  write_file("test_io.py",
             "import queue\ndef test_fails(): assert False\ndef test_read(): queue.Queue().get()\n");
  CHECK(run_hanging_command(pytest_command)["test"] == "test_io.py::test_read");
  for (const char* method : {"--timeout-method=signal", "--timeout-method=thread"})
    CHECK(run_failing_command(pytest_command + StringList{"-q", "--timeout=1", method})["test"] ==
          "test_io.py::test_read");
}

TEST_CASE("failure names: unittest") {
  CHECK(summarize_python_failure("import unittest\nclass Io(unittest.TestCase):\n"
                                 "    def test_read(self): self.assertEqual(1, 2)\nunittest.main()\n") ==
        "test __main__.Io.test_read failed: AssertionError: 1 != 2 (train.py:3)");
}

TEST_CASE("failure names: Python exceptions") {
  const auto [source, expected] = GENERATE(table<std::string, std::string>(
      {{"def step():\n    raise ValueError('loss is NaN')\nstep()\n", "ValueError: loss is NaN (train.py:2)"},
       {"try: {}['a']\nexcept KeyError:\n    raise OSError('no key')\n", "OSError: no key (train.py:3)"},
       {"import asyncio\nasync def load(): raise OSError('first')\nasync def main():\n"
        "    async with asyncio.TaskGroup() as group: group.create_task(load())\nasyncio.run(main())\n",
        "OSError: first (train.py:2)"},
       {"import threading\ndef load(): 1 / 0\nthread = threading.Thread(target=load)\n"
        "thread.start(); thread.join(); print('error'); exit(1)\n",
        "ZeroDivisionError: division by zero (train.py:2)"},
       {"import multiprocessing\ndef load(_): raise OSError('worker')\nmultiprocessing.Pool(1).map(load, "
        "[1])\n",
        "OSError: worker (train.py:2)"},
       {"import atexit\ndef close(): raise OSError('late')\natexit.register(close)\nraise KeyError(1)\n",
        "KeyError: 1 (train.py:4)"},
       {"import traceback\ndef load():\n    try: 1 / 0\n    except Exception: traceback.print_exc()\n"
        "load(); exit('error: no input')\n",
        "exit status 1: error: no input"}}));
  CHECK(summarize_python_failure(source) == expected);
}

TEST_CASE("failure names: Python failures are grouped by type and line") {
  write_file("train.py",
             "import os\nrun = int(os.environ['HANGTRAP_RUN'])\n"
             "if run == 1: raise ValueError('bad')\n"
             "raise (OSError if run == 2 else ValueError)('bad' * run)\n");
  CHECK(run_test_campaign({"--runs", "4", "--", "/usr/bin/python3", "train.py"})["findings"].size() == 3);
}

TEST_CASE("failure names: a bundle has the test, but not its directory or private values") {
  std::filesystem::create_directory("quokka");
  write_file("quokka/test_io.py",
             "import os, pytest, queue\n"
             "@pytest.mark.parametrize('name', [os.environ['CUSTOMER'] + ' /srv/numbat/input'])\n"
             "def test_read(name):\n"
             "    if os.environ['HANGTRAP_RUN'] == '2': queue.Queue().get()\n"
             "    raise OSError('cannot read ' + name)\n");
  const json findings =
      run_test_campaign({"env", "CUSTOMER=wombat", hangtrap_program},
                        StringList{"--runs", "2", "--stall", "8s", "--"} + pytest_command)["findings"];
  REQUIRE(findings.size() == 2);
  for (const json& finding : findings)
    CHECK(finding["test"] == "quokka/test_io.py::test_read[wombat /srv/numbat/input]");
  const std::string bundle = create_bundle("night");
  CHECK(!find_leaks("test_io.py::test_read", bundle).empty());
  for (const char* marker : {"quokka", "wombat", "numbat"}) CHECK(find_leaks(marker, bundle) == no_leaks);
  std::filesystem::remove("sent.zip");
  const std::string private_bundle = create_bundle("night", {"--private"});
  for (const char* marker : {"quokka", "wombat", "test_read", "test_io"})
    CHECK(find_leaks(marker, private_bundle) == no_leaks);
}

}  // namespace hangtrap::test
