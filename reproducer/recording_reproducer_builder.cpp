#include "reproducer/recording_reproducer_builder.hpp"

#include <filesystem>

#include "analysis/diagnosis/signature.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/json.hpp"
#include "reports/bundle/sha256.hpp"
#include "reports/text/statistics_text.hpp"
#include "reproducer/call_error.hpp"
#include "reproducer/codegen/delay_source.hpp"
#include "reproducer/program_reduction.hpp"
#include "reproducer/recording_file_generator.hpp"

namespace hangtrap::reproducer {
namespace {

constexpr Duration default_recording_stall_timeout = 30s;

CallTrace load_call_trace(const hangtrap::OutputDirectory& input_directory,
                          const reports::ReportData& report_data, const reports::FindingDetails& finding) {
  const auto load_recording = [&](const reports::FindingDetails& other_finding) {
    return load_json<Recording>(input_directory.get_path() + '/' + other_finding.recording_file);
  };
  RunTermination termination{.is_failure_exit = finding.run.outcome == Outcome::fail};
  if (finding.snapshot && !finding.snapshot->diagnosis->root_cause_threads.empty())
    termination.thread = finding.snapshot->diagnosis->root_cause_threads.front().tid;
  const auto passing = std::ranges::find(
      report_data.recorded_passes, finding.run.configuration,
      [](const reports::FindingDetails& other_finding) { return other_finding.run.configuration; });
  const bool has_passing_run =
      passing != report_data.recorded_passes.end() && finding.run.outcome != Outcome::pass;
  return build_call_trace(load_recording(finding), termination,
                          has_passing_run ? std::optional(load_recording(*passing)) : std::nullopt);
}

bool ends_in_polling_loop(const CallTrace& call_trace, const Diagnosis& diagnosis) {
  return (diagnosis.has_tag(HangTag::polling) || diagnosis.kind == hangtrap::HangKind::spin) &&
         call_trace.fatal_call_index &&
         call_trace.calls[*call_trace.fatal_call_index].category == CallCategory::poll &&
         call_trace.calls[*call_trace.fatal_call_index].repeat_count;
}

bool has_thread_at_line(const Snapshot& snapshot, size_t line) {
  const auto is_at_line = [&](const Frame& frame) {
    return frame.line == static_cast<int>(line) && frame.file.ends_with(program_name + std::string(".cpp"));
  };
  return std::ranges::any_of(snapshot.get_processes(), [&](const Process& process) {
    return std::ranges::any_of(process.frames, is_at_line);
  });
}

/// Returns a suffix that explains why a hang or crash outside the GPU runtime may not reproduce, or "".
const char* explain_application_failure(const CallTrace& call_trace, KernelMode kernel_mode) {
  if (std::ranges::all_of(call_trace.calls, [](const GpuCall& call) { return call.duration.has_value(); }))
    return call_trace.fatal_call_index ? "" : ". The program was in its own code, not in a GPU call";
  return call_trace.fatal_call_index || kernel_mode == KernelMode::real
             ? ""
             : ". The program was in its own code; if that was a kernel, use --real-kernels";
}

}  // namespace

RecordingReproducerBuilder::RecordingReproducerBuilder(hangtrap::OutputDirectory input_directory,
                                                       const reports::ReportData& report_data,
                                                       const reports::FindingDetails& finding,
                                                       KernelMode kernel_mode)
    : input_directory_(std::move(input_directory)),
      finding_(finding),
      conditions_(get_failure_conditions(report_data, finding, finding.run.configuration,
                                         default_recording_stall_timeout)),
      kernel_mode_(kernel_mode),
      call_trace_(load_call_trace(input_directory_, report_data, finding)) {
  const std::string file = get_trial_file();
  if (kernel_mode == KernelMode::stub && std::filesystem::exists(file))
    trial_ = load_json<ReproducerTrial>(file);
  if (trial_) {
    CallSelection selection(call_trace_.calls.size());
    for (const uint32_t call : trial_->calls) {
      if (call < selection.size()) selection[call] = true;
    }
    program_ = generate_program(call_trace_, std::move(selection), kernel_mode);
  }
  // A different hangtrap version can generate different source from the same calls.
  if (trial_ && trial_->source_hash != reports::compute_sha256_hex(program_.source)) {
    log_decision("reproducer", "discarding the stored trial: the hash of the generated source differs");
    trial_.reset();
  }
  if (!trial_) program_ = generate_short_program(call_trace_, kernel_mode);
  log_decision("reproducer", "selected {} of {} recorded calls, {}", program_.calls.size(),
               call_trace_.calls.size(), trial_ ? "as in the stored trial" : "by the default length limit");
}

std::vector<NamedFile> RecordingReproducerBuilder::generate_files() const {
  return generate_program_files(program_);
}

std::vector<NamedFile> RecordingReproducerBuilder::generate_program_files(
    const GeneratedProgram& program) const {
  // The finding's summary is not used, because it contains function names of the user's program.
  std::string summary = finding_.run.outcome == Outcome::pass ? "" : get_enum_name(finding_.run.outcome);
  if (call_trace_.fatal_call_index) summary += " in " + call_trace_.calls[*call_trace_.fatal_call_index].name;
  std::vector<NamedFile> files = generate_recorded_reproducer(
      call_trace_, program, conditions_,
      {summary, &program == &program_ && trial_ ? format_trial_summary(*trial_) : "",
       kernel_mode_ == KernelMode::real});
  add_delay_source(files, finding_);
  for (size_t index = 0; index < program.code_hashes.size(); ++index) {
    const std::string path =
        hangtrap::OutputDirectory::open(input_directory_.get_path() + '/' + finding_.subdirectory)
            .get_code_path(program.code_hashes[index]);
    if (!std::filesystem::exists(path))
      throw std::runtime_error(
          "--real-kernels: a kernel was not recorded; the recorder's capacity is 1024 kernels and 64 MiB");
    files.push_back({fmt::format("kernels/{}", index + 1), os::read_whole_file(path, 64 * os::MiB)});
  }
  return files;
}

bool RecordingReproducerBuilder::is_same_failure(const reports::FindingDetails& trial_finding,
                                                 const GeneratedProgram& program) const {
  if (trial_finding.run.outcome != finding_.run.outcome) return false;
  if (finding_.snapshot && trial_finding.snapshot) {
    const Diagnosis& recorded = *finding_.snapshot->diagnosis;
    const Diagnosis& trial_diagnosis = *trial_finding.snapshot->diagnosis;
    // A polling loop is mostly outside the runtime, where the stacks of the two programs differ.
    if (trial_finding.run.outcome == Outcome::hang && ends_in_polling_loop(call_trace_, recorded) &&
        program.fatal_line && has_thread_at_line(*trial_finding.snapshot, *program.fatal_line))
      return true;
    if (!recorded.runtime_signature.empty())
      return recorded.runtime_signature == trial_diagnosis.runtime_signature;
    // A kernel on a CPU device is application code. The signature of a computation has no code location.
    return kernel_mode_ == KernelMode::real &&
           analysis::is_same_signature(recorded.signature, trial_diagnosis.signature) &&
           !recorded.has_tag(HangTag::computing) && !recorded.has_tag(HangTag::moving);
  }
  return trial_finding.run.outcome == Outcome::fail && call_trace_.fatal_call_index && program.fatal_line &&
         parse_call_error(trial_finding.run.message) ==
             CallError{*program.fatal_line, call_trace_.calls[*call_trace_.fatal_call_index].code};
}

std::pair<ReproducerTrial, StopReason> RecordingReproducerBuilder::run_trial(TrialRunner& runner,
                                                                             const GeneratedProgram& program,
                                                                             TrialRequest request) const {
  request.program_name = program_name;
  request.configuration_index = finding_.run.configuration;
  request.stall_timeout = conditions_.hang_timeout;
  log_decision("trial", "{}: {} calls on {} threads, at most {} runs, hang timeout {}", request.directory,
               program.calls.size(), program.thread_count, request.run_count,
               hangtrap::format_duration(request.stall_timeout));
  write_files(generate_program_files(program), request.directory);
  const TrialResult result = runner.run_trial(request);
  const reports::ReportData report_data = reports::load_report_data(result.campaign_directory);
  ReproducerTrial trial{.source_hash = SystemText(reports::compute_sha256_hex(program.source)),
                        .run_count = report_data.rate.run_count,
                        .directory = result.campaign_directory.get_path()};
  for (const reports::FindingDetails& trial_finding : report_data.findings)
    (is_same_failure(trial_finding, program) ? trial.same_failure_count : trial.different_failure_count) +=
        trial_finding.count;
  for (uint32_t call_index = 0; call_index < program.selection.size(); ++call_index) {
    if (program.selection[call_index]) trial.calls.push_back(call_index);
  }
  log_decision("trial", "{}: of {} runs, {} had the same failure and {} a different one; stop reason: {}",
               request.directory, trial.run_count, trial.same_failure_count, trial.different_failure_count,
               get_enum_name(result.stop_reason));
  return {std::move(trial), result.stop_reason};
}

std::string RecordingReproducerBuilder::get_trial_file() const {
  return hangtrap::OutputDirectory::get_trial_path(input_directory_.get_path() + '/' +
                                                   finding_.recording_file);
}

void RecordingReproducerBuilder::store_trial(ReproducerTrial trial) {
  trial_ = std::move(trial);
  if (kernel_mode_ == KernelMode::stub) os::replace_file(get_trial_file(), to_json_line(*trial_));
}

void RecordingReproducerBuilder::run_verification(const std::string& /*output_directory*/,
                                                  const VerificationOptions& options) {
  const std::unique_ptr<TrialRunner> runner = options.create_trial_runner();
  const TrialRequest request{.directory = runner->create_trial_directory("verify"),
                             .run_count = options.run_count.value_or(conditions_.get_suggested_run_count()),
                             .time_limit = options.time_limit};
  store_trial(run_trial(*runner, program_, request).first);
}

void RecordingReproducerBuilder::shrink_program(
    TrialRunner& runner, Duration time_limit,
    const std::function<void(const std::string&)>& report_progress) {
  const Deadline deadline = make_deadline(time_limit);
  const std::string directory = runner.create_trial_directory("shrink");
  const uint64_t run_count =
      analysis::get_required_pass_count({conditions_.failure_count, conditions_.run_count});
  size_t trial_count = 0;
  bool can_continue = true;
  const auto test_program = [&](const GeneratedProgram& program) {
    if (!can_continue || Clock::now() >= deadline) return ReductionTrialResult::budget_exhausted;
    report_progress(fmt::format("trying up to {}: {} on {}", format_count(run_count, "run"),
                                format_count(program.calls.size(), "call"),
                                format_count(program.thread_count, "thread")));
    const auto [trial, stop_reason] =
        run_trial(runner, program,
                  {.directory = fmt::format("{}/program-{}", directory, ++trial_count),
                   .run_count = run_count,
                   .until_failure = true,
                   .time_limit = std::chrono::ceil<Duration>(deadline - Clock::now())});
    can_continue = stop_reason == StopReason::done;
    if (trial.same_failure_count != 0 || trial_count == 1) store_trial(trial);
    return trial.same_failure_count != 0 ? ReductionTrialResult::still_fails
           : can_continue && (trial.run_count == run_count || trial.different_failure_count != 0)
               ? ReductionTrialResult::does_not_fail
               : ReductionTrialResult::budget_exhausted;
  };
  if (test_program(program_) != ReductionTrialResult::still_fails) {
    shrink_summary_ = "Not shrunk: the initial reproducer did not reproduce the failure";
    return;
  }
  const std::string initial_size = fmt::format("{} on {}", format_count(program_.calls.size(), "call"),
                                               format_count(program_.thread_count, "thread"));
  ReductionResult reduction = reduce_program(call_trace_, program_, test_program);
  program_ = std::move(reduction.program);
  shrink_summary_ = fmt::format("Shrunk from {} in {}{}", initial_size, format_count(trial_count, "trial"),
                                reduction.is_complete ? "" : "; not finished, so run shrink again");
}

bool RecordingReproducerBuilder::waits_for_unset_event() const {
  if (finding_.run.outcome != Outcome::hang || !call_trace_.fatal_call_index) return false;
  // Also checks the reproducer's calls alone, so that an omitted call cannot hide the cause.
  std::vector<GpuCall> calls;
  for (const size_t index : program_.calls) calls.push_back(call_trace_.calls[index]);
  return analysis::is_blocked_by_unset_event(calls) || analysis::is_blocked_by_unset_event(call_trace_.calls);
}

std::optional<Verification> RecordingReproducerBuilder::get_verification() const {
  if (!trial_) return std::nullopt;
  const bool is_verified = finding_.run.outcome == Outcome::pass
                               ? trial_->run_count != 0 && trial_->different_failure_count == 0
                               : trial_->same_failure_count != 0 && !waits_for_unset_event();
  const std::string summary = format_trial_summary(*trial_);
  return Verification{is_verified, summary, summary};
}

std::string RecordingReproducerBuilder::format_trial_summary(const ReproducerTrial& trial) const {
  const std::string other_failures_text =
      trial.different_failure_count != 0
          ? fmt::format("; {} failed in a different way", trial.different_failure_count)
          : "";
  if (trial.run_count == 0) return "Not verified: no run completed";
  if (finding_.run.outcome == Outcome::pass)
    return trial.different_failure_count == 0
               ? fmt::format("Verified: like the program, it passed, in {} of {}", trial.run_count,
                             format_count(trial.run_count, "run"))
               : fmt::format("Not verified: the program passed, but the reproducer failed in {} of {} runs",
                             trial.different_failure_count, trial.run_count);
  if (trial.same_failure_count != 0 && waits_for_unset_event())
    return fmt::format(
        "Not verified as a fault of the runtime: it hangs in {} of {}, as it must under any runtime, since "
        "it waits for a user event that the program never sets",
        trial.same_failure_count, format_count(trial.run_count, "run"));
  const bool is_in_application = finding_.snapshot && finding_.snapshot->diagnosis->runtime_signature.empty();
  if (trial.same_failure_count != 0)
    return fmt::format("Verified: the same {} in {} of {}{}",
                       finding_.snapshot
                           ? fmt::format("{}, at the same location{},", get_enum_name(finding_.run.outcome),
                                         is_in_application ? "" : " in the runtime")
                           : "error",
                       trial.same_failure_count, format_count(trial.run_count, "run"), other_failures_text);
  return fmt::format("Not verified: the {} did not appear in {}{}{}",
                     finding_.run.outcome == Outcome::fail ? "failure" : get_enum_name(finding_.run.outcome),
                     format_count(trial.run_count, "run"), other_failures_text,
                     is_in_application ? explain_application_failure(call_trace_, kernel_mode_) : "");
}

void RecordingReproducerBuilder::describe_contents(reports::TextWriter& writer) const {
  writer.write_line(fmt::format("  {}, with {} on {}", format_count(program_.line_count, "line"),
                                format_count(program_.calls.size(), "call"),
                                format_count(program_.thread_count, "thread")));
  if (finding_.run.outcome == Outcome::pass)
    writer.write_line(fmt::format("  Generated from run {}, which passed: the campaign has no finding",
                                  finding_.run.number));
  if (!shrink_summary_.empty()) writer.write_line("  " + shrink_summary_);
  if (!program_.code_hashes.empty()) {
    writer.write_line("  It contains your real kernels, with their names, options and arguments",
                      reports::Emphasis::error);
  } else if (kernel_mode_ == KernelMode::real) {
    writer.write_line(
        "  It contains no kernel code, since the recording has none for its calls; names and options are "
        "real",
        reports::Emphasis::error);
  } else {
    writer.write_line("  It contains none of your kernels, names or data");
  }
  for (const std::string& line : program_.omitted_calls) writer.write_line("  Omitted: " + line);
  for (const std::string& line : program_.deviations) writer.write_line("  Changed: " + line);
}

ReproducerJson RecordingReproducerBuilder::build_program_json() const {
  return {.lines = program_.line_count,
          .calls = program_.calls.size(),
          .threads = program_.thread_count,
          .left_out = program_.omitted_calls,
          .changed = program_.deviations,
          .real_kernels = !program_.code_hashes.empty(),
          .shrinking = shrink_summary_};
}

}  // namespace hangtrap::reproducer
