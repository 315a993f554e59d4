#include "analysis/failures/failure_scanner.hpp"

#include <cstring>
#include <set>

namespace hangtrap::analysis {
namespace {

const Process* find_process_by_pid(const std::vector<Process>& processes, pid_t pid) {
  const auto process = std::ranges::find(processes, pid, &Process::pid);
  return process != processes.end() ? &*process : nullptr;
}

/// Returns the children of ctest in the order in which they started.
std::vector<Process*> list_ctest_children(std::vector<Process>& processes) {
  std::vector<Process*> children;
  for (Process& process : processes) {
    const Process* parent = find_process_by_pid(processes, process.parent);
    if (parent != nullptr && parent->name == "ctest") children.push_back(&process);
  }
  // The unsigned difference keeps the order if process ids have wrapped around.
  std::ranges::sort(children, {},
                    [](const Process* child) { return static_cast<unsigned>(child->pid - child->parent); });
  return children;
}

}  // namespace

bool FailureScanner::is_relevant(std::string_view text) const {
  static const std::vector<std::string_view> markers = [] {
    std::vector<std::string_view> list = ProgramOutputParser::list_markers();
    list.insert(list.end(), std::begin(CtestParser::markers), std::end(CtestParser::markers));
    return list;
  }();
  return program_.needs_every_line() || ctest_.needs_every_line() ||
         std::ranges::any_of(markers, [&](std::string_view marker) {
           // Unlike std::string_view::find, memmem is also fast if the marker's first character is frequent.
           const size_t start = text.find(marker.front());
           return start != std::string_view::npos &&
                  ::memmem(text.data() + start, text.size() - start, marker.data(), marker.size()) != nullptr;
         });
}

void FailureScanner::scan_line(std::string_view line) {
  if (is_relevant(line) && !ctest_.parse_line(line)) program_.parse_line(line);
}

std::string FailureScanner::get_running_test() const {
  const std::vector<std::string> tests = ctest_.list_running_tests();
  return tests.empty() ? program_.get_running_test() : tests.size() == 1 ? tests.front() : "";
}

const std::string& FailureScanner::get_printing_test(std::string_view line) const {
  const ProgramOutputParser* parser = ctest_.find_output_parser(line);
  return (parser != nullptr ? *parser : program_).get_running_test();
}

std::optional<ReportedFailure> FailureScanner::find_failure(std::string_view last_error_line) const {
  const auto failure = ctest_.find_failure();
  return failure ? failure : program_.find_failure(last_error_line);
}

std::optional<uint32_t> FailureScanner::find_reported_rank() const {
  const auto failed_rank = program_.get_launcher_report().find_first_rank({});
  return failed_rank ? std::optional(failed_rank->rank) : std::nullopt;
}

bool FailureScanner::has_timed_out_test() const {
  const auto failure = find_failure();
  return failure && failure->is_timeout;
}

void FailureScanner::assign_running_tests(std::vector<Process>& processes) const {
  const std::vector<std::string> ctest_tests = ctest_.list_running_tests();
  if (const auto children = list_ctest_children(processes);
      !children.empty() && children.size() == ctest_tests.size()) {
    for (size_t index = 0; index < children.size(); ++index) {
      if (children[index]->test.empty()) children[index]->test = ctest_tests[index];
    }
    return;
  }
  const std::string test = get_running_test();
  if (test.empty()) return;
  for (Process& process : processes) {
    if (process.test.empty() && find_process_by_pid(processes, process.parent) == nullptr)
      process.test = test;
  }
}

LabelText find_diagnosed_test(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  if (diagnosis.root_cause_threads.empty()) return {};
  const std::vector<Process>& processes = snapshot.get_processes();
  LabelText test;
  const Process* process = find_process_by_pid(processes, diagnosis.root_cause_threads.front().pid);
  // Processes of several nodes can have ids that form a cycle.
  for (size_t depth = 0; process != nullptr && depth < processes.size(); ++depth) {
    if (!process->test.empty()) test = process->test;
    // A forked process has a copy of the test that was running when it started.
    if (!test.empty() && !process->forked_without_exec) break;
    process = find_process_by_pid(processes, process->parent);
  }
  if (!test.empty() || snapshot.crash) return test;
  // The root cause can be a runner that waits for its worker.
  std::set<std::string> tests;
  for (const Process& other : processes) {
    if (!other.test.empty()) tests.insert(other.test);
  }
  return tests.size() == 1 ? *tests.begin() : "";
}

}  // namespace hangtrap::analysis
