#pragma once

#include <catch2/catch.hpp>
#include <csignal>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "os/concurrency/deadline.hpp"

// Each test runs in a new, empty temporary directory.
namespace hangtrap::test {

using StringList = std::vector<std::string>;
using Catch::Contains;
using nlohmann::json;

inline const std::string hangtrap_program = BUILD_DIRECTORY "/hangtrap";
inline const std::string program_directory = BUILD_DIRECTORY "/tests/programs/";

inline const std::string doubles_directory = BUILD_DIRECTORY "/tests/doubles/";

StringList operator+(StringList strings, const StringList& suffix);

/// Polls `condition`, and fails the test if it is still false after `timeout`.
void wait_until(const std::function<bool()>& condition, Duration timeout = 60s);
[[noreturn]] void skip_test(const std::string& reason);

std::string read_file_or_empty(const std::string& path);
void write_file(const std::string& path, const std::string& content);
/// Returns the state letter from /proc, or '-' if `task` does not exist.
char get_task_state(pid_t task);
bool is_alive(pid_t process);

struct ProcessResult {
  int exit_status;
  std::string out;
  std::string err;

  json parse_json() const;
};

/// A child process whose output is redirected to files. The destructor kills its process group.
class ChildProcess {
 public:
  /// The test programs are on its PATH.
  explicit ChildProcess(const StringList& command);
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t get_pid() const { return pid_; }
  std::string get_pid_string() const { return std::to_string(pid_); }
  std::string read_stdout() const { return read_file_or_empty(output_prefix_ + ".out"); }
  std::string read_stderr() const { return read_file_or_empty(output_prefix_ + ".err"); }
  ChildProcess& wait_for_output(const std::string& text);
  /// Waits until the child has printed "ready" and none of its threads is running.
  ChildProcess& wait_until_blocked();
  ProcessResult wait_for_exit(Duration timeout = 600s);

 private:
  std::string output_prefix_;
  pid_t pid_ = 0;
  bool reaped_ = false;
};

ProcessResult run_process(const StringList& command);
ProcessResult run_hangtrap(const StringList& arguments);
/// Runs a shell command that must succeed.
std::string run_shell(const std::string& command);

/// Copies the program "shapes" and its library into the current directory.
void copy_shapes_program();
/// Returns the --rules option that shortens the timeouts from minutes to seconds.
StringList get_quick_rules_options();
json capture_stacks_json(pid_t process, const StringList& options = {});
StringList get_function_names(const json& thread, const char* frames_key = "frames");
/// Returns true if `expected` occurs in `functions` in order, not necessarily contiguously.
bool has_subsequence(const StringList& functions, const StringList& expected);

}  // namespace hangtrap::test
