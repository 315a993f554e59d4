#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include "tests/support/processes.hpp"

#include <sys/wait.h>

#include <iostream>
#include <thread>

#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/process/spawn.hpp"

namespace hangtrap::test {
namespace {

namespace fs = std::filesystem;

std::string test_directory;

void remove_test_directory() {
  fs::current_path("/");
  std::error_code ignored;
  fs::remove_all(test_directory, ignored);
}

struct TestDirectoryListener : Catch::TestEventListenerBase {
  using TestEventListenerBase::TestEventListenerBase;

  void testCaseStarting(const Catch::TestCaseInfo&) override {
    test_directory = fs::temp_directory_path() / "hangtrap-test-XXXXXX";
    fs::current_path(::mkdtemp(test_directory.data()));
  }
  void testCaseEnded(const Catch::TestCaseStats&) override { remove_test_directory(); }
};
CATCH_REGISTER_LISTENER(TestDirectoryListener)

}  // namespace

StringList operator+(StringList strings, const StringList& suffix) {
  strings.insert(strings.end(), suffix.begin(), suffix.end());
  return strings;
}

void wait_until(const std::function<bool()>& condition, Duration timeout) {
  for (const Deadline deadline = make_deadline(timeout); !condition(); std::this_thread::sleep_for(5ms)) {
    if (Clock::now() > deadline) FAIL("wait_until timed out: the condition is still false");
  }
}

void skip_test(const std::string& reason) {
  std::cout << "skipped: " << reason << std::endl;
  remove_test_directory();
  std::_Exit(77);
}

std::string read_file_or_empty(const std::string& path) {
  const auto text = os::read_file(path);
  return text ? *text : "";
}

void write_file(const std::string& path, const std::string& content) {
  os::replace_file(path, content);
}

char get_task_state(pid_t task) {
  const auto stat = os::read_stat(task);
  return stat ? stat->state : '-';
}

bool is_alive(pid_t process) {
  return os::find_live_thread(process) != 0;
}

json ProcessResult::parse_json() const {
  INFO(out << err);
  REQUIRE(json::accept(out));
  return json::parse(out);
}

ChildProcess::ChildProcess(const StringList& command) {
  static int child_count = 0;
  output_prefix_ = test_directory + "/.child-" + std::to_string(++child_count);
  StringList environment = os::get_current_environment();
  os::set_variable(environment, "PATH",
                   program_directory + ':' + os::find_variable(environment, "PATH").value_or(""));
  for (const char* name : {"HANGTRAP_RULES", "DEBUGINFOD_URLS"}) os::set_variable(environment, name, "");
  // Some tests hang inside a kernel, which must never happen on a real GPU.
  os::set_variable(environment, "OCL_ICD_VENDORS", "pocl.icd");
  os::set_variable(environment, "POCL_CACHE_DIR", BUILD_DIRECTORY "/tests/pocl-cache");
  const os::FileDescriptor out = os::create_new_file(output_prefix_ + ".out");
  const os::FileDescriptor err = os::create_new_file(output_prefix_ + ".err");
  pid_ = os::spawn({os::find_executable(command[0], environment).value(), command, environment},
                   {.streams = {-1, out.get(), err.get()}, .allows_any_tracer = true})
             .value();
}

ChildProcess::~ChildProcess() {
  if (reaped_) return;
  ::kill(-pid_, SIGKILL);
  for (const Deadline deadline = make_deadline(1s);
       ::waitpid(pid_, nullptr, WNOHANG) == 0 && Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
  }
}

ChildProcess& ChildProcess::wait_for_output(const std::string& text) {
  wait_until([&] { return (read_stdout() + read_stderr()).find(text) != std::string::npos; });
  return *this;
}

ChildProcess& ChildProcess::wait_until_blocked() {
  wait_for_output("ready");
  wait_until([&] {
    return std::ranges::all_of(os::list_numeric_entries(os::make_proc_path(pid_, "task")), [](pid_t thread) {
      return get_task_state(thread) == 'S' || get_task_state(thread) == 'Z';
    });
  });
  return *this;
}

ProcessResult ChildProcess::wait_for_exit(Duration timeout) {
  int status = 0;
  wait_until([&] { return ::waitpid(pid_, &status, WNOHANG) == pid_; }, timeout);
  reaped_ = true;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_stdout(), read_stderr()};
}

ProcessResult run_process(const StringList& command) {
  return ChildProcess(command).wait_for_exit();
}

ProcessResult run_hangtrap(const StringList& arguments) {
  return run_process(StringList{hangtrap_program} + arguments);
}

std::string run_shell(const std::string& command) {
  const ProcessResult result = run_process({"sh", "-ec", command});
  INFO(command << '\n' << result.err);
  REQUIRE(result.exit_status == 0);
  return result.out;
}

void copy_shapes_program() {
  run_shell("cp " + program_directory + "shapes " + program_directory + "libvendor.so .");
}

StringList get_quick_rules_options() {
  return {"--rules", SOURCE_DIRECTORY "/tests/corpus/quick.toml"};
}

json capture_stacks_json(pid_t process, const StringList& options) {
  return run_hangtrap(StringList{"stacks", "--json", std::to_string(process)} + options).parse_json();
}

StringList get_function_names(const json& thread, const char* frames_key) {
  StringList names;
  for (const json& frame : thread.value(frames_key, json::array()))
    names.push_back(frame.value("function", "?"));
  return names;
}

bool has_subsequence(const StringList& functions, const StringList& expected) {
  auto position = functions.begin();
  return std::ranges::all_of(expected, [&](const std::string& name) {
    position = std::find(position, functions.end(), name);
    return position != functions.end() && (++position, true);
  });
}

}  // namespace hangtrap::test
