#pragma once

#include "cli/options.hpp"

// The subcommands. Each throws on invalid input and on internal errors.
namespace hangtrap::cli {

enum class ExitStatus { success = 0, failure_found = 1, error = 2, all_skipped = 125 };

ExitStatus execute_run_command(const RunCommandOptions& options);
ExitStatus execute_resume_command(const ResumeCommandOptions& options);
ExitStatus execute_compare_command(const CompareCommandOptions& options);
ExitStatus execute_shrink_command(const ShrinkCommandOptions& options);
ExitStatus execute_reproducer_command(const ReproducerCommandOptions& options);
ExitStatus execute_stacks_command(const StacksCommandOptions& options);
ExitStatus execute_attach_command(const AttachCommandOptions& options);
ExitStatus execute_watch_command(const WatchCommandOptions& options);
ExitStatus execute_report_command(const ReportCommandOptions& options);
ExitStatus execute_bundle_command(const BundleCommandOptions& options);
ExitStatus execute_scenarios_command(const ScenariosCommandOptions& options);
ExitStatus execute_doctor_command(const DoctorCommandOptions& options);

}  // namespace hangtrap::cli
