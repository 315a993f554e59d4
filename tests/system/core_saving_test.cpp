#include "tests/support/bundles.hpp"
#include "tests/support/cores.hpp"
#include "tests/support/unresponsive_driver.hpp"

// run --save-core and attach --save-core.
namespace hangtrap::test {
namespace {

StringList list_saved_core_files(const std::string& directory) {
  StringList paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.path().filename().string().starts_with("core.")) paths.push_back(entry.path());
  }
  return paths;
}

json run_saving_cores(const StringList& arguments) {
  return run_process(StringList{"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh", hangtrap_program, "run",
                                "--json", "--save-core", "--out", "out"} +
                     get_quick_rules_options() + arguments)
      .parse_json();
}

TEST_CASE("saved cores: the first run of a hang has a private core that no bundle includes") {
  const json result = run_saving_cores({"--runs", "3", "--", program_directory + "two_locks"});
  REQUIRE(result["findings"].size() == 1);
  const json& finding = result["findings"][0];
  // The first run of a corpus program passes.
  CHECK(finding["count"] == 2);
  const std::string core = "out/" + finding.at("saved_cores").at(0).get<std::string>();
  CHECK(list_saved_core_files("out") == StringList{core});
  CHECK(run_shell("stat -c %a " + core) == "600\n");
  CHECK_THAT(run_hangtrap({"report", "out"}).out, Contains("Core file: cores/"));
  CHECK_THAT(run_shell("gdb -nx -batch -ex 'thread apply all bt' -ex 'print events.__data.__lock' " +
                       program_directory + "two_locks " + core),
             Contains("in allocate") && Contains("in wait_for_event") && Contains("$1 = 2"));
  CHECK(diagnose_core_files({core})["diagnosis"]["signature"] == finding["signature"]);
  CHECK_THAT(create_bundle("out", {"--with-dumps", "--with-output"}),
             !Contains("cores/") && !Contains("\177ELF"));
}

TEST_CASE("saved cores: a crash has a core, unless its run passes") {
  const std::string crash = "/usr/bin/python3 -c 'import ctypes; ctypes.string_at(8, 2)'";
  const json finding = run_saving_cores({"--runs", "2", "--", "sh", "-c", "exec " + crash})["findings"].at(0);
  const StringList cores = list_saved_core_files("out");
  REQUIRE(cores.size() == 1);
  const json dumped = diagnose_core_files(cores);
  CHECK_THAT(dumped["diagnosis"]["summary"], Catch::StartsWith("SIGSEGV at address 0x8 "));
  CHECK(dumped["diagnosis"]["signature"] == finding["signature"]);
  CHECK_THAT(run_shell("gdb -nx -batch /usr/bin/python3 " + cores.front()), Contains("signal SIGSEGV"));

  std::filesystem::remove_all("out");
  CHECK(run_saving_cores({"--runs", "1", "--", "sh", "-c", crash + "; true"})["outcomes"]["pass"] == 1);
  CHECK(list_saved_core_files("out").empty());

  std::filesystem::remove_all("out");
  run_saving_cores({"--runs", "1", "--", "sh", "-c", crash + "; exec " + crash});
  CHECK(list_saved_core_files("out").size() == 1);
}

TEST_CASE("saved cores: a crash that runs survive is not saved again") {
  const ProcessResult result =
      run_hangtrap({"run", "--verbose", "--save-core", "--runs", "3", "--", "sh", "-c",
                    "ulimit -c 0; /usr/bin/python3 -c 'import ctypes; ctypes.string_at(8, 2)'; true"});
  const size_t position = result.err.find("bytes, with a limit");
  CHECK(position != std::string::npos);
  CHECK(position == result.err.rfind("bytes, with a limit"));
}

TEST_CASE(
    "saved cores: a mapped file's unmodified pages and a huge sparse mapping cost no memory and no core") {
  write_file("mappings.py", R"(
import mmap, signal
with open("data", "w+b") as data:
    data.truncate(200 << 20)
    copy = mmap.mmap(data.fileno(), 0, mmap.MAP_PRIVATE)
copy[4096] = 1
MAP_NORESERVE = 0x4000
sparse = mmap.mmap(-1, 16 << 40, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
sparse[0] = 1
print("ready", flush=True)
signal.pause()
)");
  ChildProcess target({"/usr/bin/python3", "mappings.py"});
  const std::string core = dump_core(target.wait_until_blocked(), "hangtrap");
  CHECK(std::filesystem::file_size(core) < 100 << 20);
  CHECK(std::stol(run_shell("awk '/VmRSS/ {print $2}' /proc/" + target.get_pid_string() + "/status")) <
        100 << 10);
}

TEST_CASE("saved cores: gdb unwinds a thread that is stuck in a driver") {
  UnresponsiveDriver driver;
  // With frame pointers, gdb needs a register that /proc does not show.
  run_shell("cc -g -O0 -pthread -o client " SOURCE_DIRECTORY "/tests/programs/stuck_client.c");
  ChildProcess target({"./client", "uninterruptible", driver.device});
  wait_until([&] {
    return run_shell("cat /proc/" + target.get_pid_string() + "/task/*/stat").find(") D ") !=
           std::string::npos;
  });
  const std::string core = dump_core(target, "hangtrap");
  const json result = diagnose_core_files({core});
  const json& thread = result["processes"][0]["threads"].at(1);
  CHECK(result["diagnosis"]["kind"] == "uninterruptible");
  CHECK(thread["name"] == "culprit");
  CHECK_THAT(thread["waiting_in"], Contains("mount/device"));
  CHECK(has_subsequence(get_function_names(thread), {"ioctl", "submit_work"}));
  CHECK(list_gdb_frame_addresses("client", core).at(thread["tid"]) ==
        list_frame_addresses(result).at(thread["tid"]));
  CHECK(get_task_state(thread["tid"]) == 'D');
}

TEST_CASE("saved cores: excluded and untouched memory is omitted, and the limit keeps the stacks") {
  ChildProcess target({"/usr/bin/python3", SOURCE_DIRECTORY "/tests/programs/core_memory.py", "48"});
  const std::string core = dump_core(target.wait_until_blocked(), "hangtrap");
  CHECK(std::filesystem::file_size(core) < 100 << 20);
  std::istringstream lines(target.read_stdout());
  int address_count = 0;
  for (std::string kind, address; lines >> kind >> address; ++address_count) {
    const ProcessResult gdb =
        run_process({"gdb", "-nx", "-batch", "-readnever", "-ex", "x/s " + address, "-c", core});
    CHECK_THAT(gdb.out + gdb.err,
               Contains(kind == "sparse" ? "\"alone\"" : "Cannot access memory at address " + address));
  }
  CHECK(address_count >= 2);

  const json limited = run_hangtrap({"attach", "--json", "--save-core", "--core-limit", "16m", "--out",
                                     "limited", target.get_pid_string()})
                           .parse_json();
  const std::string limited_core = "limited/" + limited.at("saved_cores").at(0).get<std::string>();
  CHECK(std::filesystem::file_size(limited_core) <= 16 << 20);
  CHECK_THAT(limited["gaps"].dump(), Contains("--core-limit"));
  CHECK(has_subsequence(
      get_function_names(read_core_stacks({limited_core})["processes"][0]["threads"][0], "python_frames"),
      {"wait_for_signal", "<module>"}));
  CHECK(get_task_state(target.get_pid()) == 'S');
}

TEST_CASE("saved cores: contradictory options are rejected") {
  const auto [arguments, expected] = GENERATE(table<StringList, std::string>(
      {{{"attach", "--save-core", "--core", "dump"}, "requires the ids of processes"},
       {{"attach", "--job", "1", "--core", "dump"}, "cannot be combined"},
       {{"stacks", "1", "--core", "dump"}, "but not both"},
       {{"stacks", "--debug-dir", ".", "1"}, "require --core"},
       {{"run", "--core-limit", "1g", "--", "true"}, "requires --save-core"},
       {{"run", "--save-core", "--core-limit", "many", "--", "true"}, "is not a size"}}));
  const ProcessResult result = run_hangtrap(arguments);
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains(expected));
}

}  // namespace
}  // namespace hangtrap::test
