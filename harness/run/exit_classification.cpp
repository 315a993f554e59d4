#include "harness/run/exit_classification.hpp"

#include <sys/wait.h>

#include "analysis/diagnosis/failure_message.hpp"
#include "analysis/diagnosis/signature.hpp"
#include "harness/plan/scenario_catalog.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::harness {
namespace {

/// The convention of Automake and Meson tests.
constexpr int skip_exit_code = 77;
/// A shell adds this to the number of the signal that terminated its child.
constexpr int shell_signal_base = 128;

const char* explain_missing_crash_stacks(int signal) {
  if (signal == SIGKILL)
    return "SIGKILL cannot be caught; the kernel log shows whether the OOM killer sent it";
  if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
    return "the signal is a termination request, which the crash hook does not handle";
  return "the crash hook did not receive the signal: the program is static, 32-bit or setuid, started under "
         "a seccomp filter, cleared its environment, handled or blocked the signal, or overflowed the stack "
         "of a thread other than the main one";
}

std::optional<analysis::ReportedFailure> find_exit_failure(const Run& run,
                                                           const analysis::FailureScanner& scanner,
                                                           std::string_view output_tail) {
  std::optional<analysis::ReportedFailure> failure;
  if (run.outcome == Outcome::fail) {
    failure = scanner.find_failure(run.message);
    if (const auto message = failure ? std::nullopt : analysis::extract_torchrun_message(output_tail))
      failure = {.message = *message, .signature_detail = analysis::normalize_failure_message(*message)};
  } else if (const std::string test = scanner.get_running_test(); !test.empty()) {
    failure = {.test = test, .exception_type = run.exception_type};
  }
  // The program ended in a test without a report from the framework.
  if (failure && !failure->is_timeout && !failure->location && failure->message.empty()) {
    failure->message = run.message;
    failure->signature_detail = run.signal + analysis::normalize_failure_message(run.message);
  }
  return failure;
}

/// Returns true if the crash is the abort of a rank that lost its peer, and that peer raised an exception.
bool is_caused_by_other_rank(const Run& run, const analysis::FailureScanner& scanner,
                             const Snapshot* snapshot) {
  if (run.outcome != Outcome::crash || !run.exit_code || snapshot == nullptr ||
      !analysis::is_peer_loss_message(run.message))
    return false;
  const auto failure = scanner.find_failure();
  return failure && failure->rank && failure->rank != find_crashed_rank(*snapshot) &&
         !failure->exception_type.empty() && !analysis::is_peer_loss_message(failure->message);
}

}  // namespace

std::optional<uint32_t> find_crashed_rank(const Snapshot& snapshot) {
  if (!snapshot.crash) return std::nullopt;
  const auto process = std::ranges::find(snapshot.get_processes(), snapshot.crash->pid, &Process::pid);
  return process != snapshot.get_processes().end() ? process->rank : std::nullopt;
}

void classify_exit(Run& run, int wait_status, std::string_view output_tail, const Snapshot* crash,
                   bool just_crashed) {
  if (WIFSIGNALED(wait_status)) {
    run.outcome = Outcome::crash;
    run.signal = SystemText(os::get_signal_name(WTERMSIG(wait_status)));
    if (crash != nullptr && !just_crashed) crash = nullptr;
    // The program's handler for a fault can end with abort.
    if (crash != nullptr && WTERMSIG(wait_status) == SIGABRT) run.signal = crash->crash->signal;
    if (crash == nullptr)
      run.missing_evidence.push_back({.item = "stacks at the crash",
                                      .reason = explain_missing_crash_stacks(WTERMSIG(wait_status)),
                                      .loss = EvidenceLoss::crash_stacks});
  } else {
    const int code = run.exit_code.emplace(WEXITSTATUS(wait_status));
    run.outcome = code == 0 ? Outcome::pass : code == skip_exit_code ? Outcome::skip : Outcome::fail;
    if (run.outcome == Outcome::fail && crash != nullptr &&
        (just_crashed || crash->crash->signal == os::get_signal_name(code - shell_signal_base))) {
      run.outcome = Outcome::crash;
      run.signal = crash->crash->signal;
    }
  }
  if (run.outcome == Outcome::pass) return;

  const analysis::FailureMessage message = analysis::extract_failure_message(output_tail);
  // The last output line is unrelated to a crash, except for an abort.
  if (run.outcome != Outcome::crash || run.signal == "SIGABRT") {
    run.message = message.text;
    if (run.signal == "SIGABRT") run.exception_type = message.exception_type;
    if (!run.exception_type.empty()) run.exception_message = message.text;
  }
  if (run.outcome == Outcome::crash && crash != nullptr) {
    run.signature = crash->diagnosis->signature;
  } else if (run.outcome != Outcome::skip) {
    run.signature = SystemText(analysis::compute_message_signature(
        run.signal + std::to_string(run.exit_code.value_or(0)), run.message));
  }
}

void classify_scenario_exit(Run& run, const Scenario& scenario, std::string_view output_tail) {
  if (run.outcome == Outcome::crash) return;
  const auto missing_loader =
      run.outcome == Outcome::fail ? find_missing_loader_message(output_tail, scenario) : std::nullopt;
  run.scenario_message = missing_loader.value_or(extract_result_message(output_tail));
  if (run.scenario_message.empty()) return;
  run.message.clear();
  if (missing_loader) run.outcome = Outcome::skip;
  run.signature = SystemText(run.outcome == Outcome::fail
                                 ? analysis::compute_message_signature("scenario", run.scenario_message)
                                 : "");
}

void name_failure(Run& run, const analysis::FailureScanner& scanner, const Snapshot* snapshot,
                  std::string_view output_tail) {
  if (!is_failure(run) || !run.scenario_message.empty()) return;
  if (is_caused_by_other_rank(run, scanner, snapshot)) {
    run.outcome = Outcome::fail;
    run.signal.clear();
  }
  if (run.outcome == Outcome::crash && snapshot != nullptr) run.failed_rank = find_crashed_rank(*snapshot);
  if (run.outcome == Outcome::fail) run.failed_rank = scanner.find_reported_rank();
  if (run.outcome != Outcome::fail && snapshot != nullptr) {
    if (snapshot->diagnosis) run.test = snapshot->diagnosis->test;
    if (run.verdict && run.verdict->reason == VerdictReason::runner_timeout && scanner.has_timed_out_test())
      run.test = scanner.find_failure()->test;
    return;
  }
  // A --fail-on finding groups the matches of all tests.
  if (run.outcome == Outcome::fail && !run.matches.empty()) return;
  const auto failure =
      scanner.has_timed_out_test() ? scanner.find_failure() : find_exit_failure(run, scanner, output_tail);
  if (!failure) return;
  run.test = failure->test;
  if (failure->rank) run.failed_rank = failure->rank;
  run.failure_location = failure->location;
  run.message = failure->is_timeout ? "it exceeded the test runner's timeout" : failure->message;
  if (!failure->is_timeout && !failure->exception_type.empty()) {
    run.exception_type = failure->exception_type;
    run.exception_message = failure->message;
  }
  run.signature = SystemText(analysis::compute_failure_signature(*failure));
}

int get_terminating_signal(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - shell_signal_base;
}

bool is_terminated_by_request(int wait_status) {
  return get_terminating_signal(wait_status) == SIGTERM || get_terminating_signal(wait_status) == SIGINT;
}

}  // namespace hangtrap::harness
