#include "cli/command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/units.hpp"
#include "harness/launchers/ssh/host_list.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::cli {
namespace {

const std::map<std::string_view, std::string_view> command_examples{
    {"run", "--for 8h --out results -- ./app input.dat"},
    {"resume", "results --for 2h"},
    {"stacks", "4242"},
    {"attach", "4242 --out results"},
    {"watch", "--stall 5m --out results -- ./app input.dat"},
    {"report", "results"},
    {"compare", "results-before results-after"},
    {"shrink", "results --for 30m"},
    {"bundle", "results --private"},
    {"reproducer", "results --verify"},
    {"scenarios", "--json"},
    {"doctor", "--json"}};

template <class Number>
Number parse_positive_number(const std::string& text, std::string_view expected) {
  const auto number = os::parse_integer<Number>(os::trim_whitespace(text));
  if (!number || *number <= 0) throw std::runtime_error(fmt::format("'{}' is not {}", text, expected));
  return *number;
}

CLI::Option* add_duration_option(CLI::App& command, const std::string& name, std::optional<Duration>& value,
                                 const char* help) {
  const auto parse = [name, &value](const std::string& text) {
    value = parse_duration(text);
    if (!value)
      throw std::runtime_error(
          fmt::format("{}: '{}' is not a duration from 1ms to a year, such as 30s, 10m or 8h", name, text));
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("TIME");
}

CLI::Option* add_pid_arguments(CLI::App& command, std::vector<pid_t>& pids) {
  const auto parse = [&](const std::vector<std::string>& tokens) {
    for (const std::string& token : tokens)
      pids.push_back(parse_positive_number<pid_t>(token, "a process id"));
  };
  return command.add_option_function<std::vector<std::string>>("PID", parse, "Process ids")
      ->required()
      ->type_name("");
}

void add_debuginfod_option(CLI::App& command, bool& use_debuginfod) {
  command.add_flag("--debuginfod", use_debuginfod,
                   "Download debug files from the servers in DEBUGINFOD_URLS");
}

void add_sysroot_option(CLI::App& command, std::string& sysroot) {
  command.add_option("--sysroot", sysroot, "Read driver and machine files under this root directory")
      ->type_name("DIR");
}

void add_capture_options(CLI::App& command, CaptureOptions& options) {
  add_sysroot_option(command, options.sysroot);
  command.add_option("--out", options.output_directory, "Output directory (default: hangtrap-DATE-TIME)")
      ->type_name("DIR");
  command.add_option("--rules", options.rule_files, "Load additional rules and limits from this file")
      ->type_name("FILE")
      ->allow_extra_args(false);
  add_debuginfod_option(command, options.use_debuginfod);
  const auto parse_hosts = [&](const std::string& text) {
    options.hosts = harness::ssh::resolve_hosts_option(text);
  };
  command
      .add_option_function<std::string>("--hosts", parse_hosts,
                                        "Nodes to reach with ssh: a,b,n[1-4] or ./FILE (default: the job's)")
      ->type_name("HOSTS");
}

void add_watchdog_options(CLI::App& command, WatchdogOptions& options) {
  add_duration_option(command, "--stall", options.stall_timeout,
                      "Declare a hang after this long without progress (default: learned)");
  command.add_option("--progress", options.progress_pattern, "Count only matching output lines as progress")
      ->type_name("REGEX");
}

void add_record_option(CLI::App& command, bool& record_calls) {
  command.add_flag("--record", record_calls, "Record CUDA, HIP, OpenCL, Level Zero, HSA and MPI calls");
}

void add_list_option(CLI::App& command, const char* name, std::vector<std::string>& values, const char* type,
                     const char* help) {
  // Takes one value per occurrence, since CLI11 would parse brackets and commas as its own list syntax.
  command
      .add_option_function<std::string>(
          name, [&values](const std::string& text) { values.push_back(text); }, help)
      ->type_name(type)
      ->trigger_on_parse();
}

void add_runs_option(CLI::App& command, std::optional<uint64_t>& run_count, const char* help) {
  const auto parse = [&](const std::string& text) {
    run_count = parse_positive_number<uint64_t>(text, "a number of runs");
  };
  command.add_option_function<std::string>("--runs", parse, help)->type_name("N");
}

void add_junit_option(CLI::App& command, std::string& junit_file) {
  command.add_option("--junit", junit_file, "Also write a JUnit XML report to this file")
      ->check([](const std::string& path) {
        const std::string directory = std::filesystem::absolute(path).parent_path();
        return ::access(path.c_str(), W_OK) == 0 || ::access(directory.c_str(), W_OK) == 0
                   ? ""
                   : "cannot write " + path;
      })
      ->type_name("FILE");
}

void add_signature_option(CLI::App& command, std::string& signature) {
  command
      .add_option("--signature", signature, "Signature of the finding to use (default: the most frequent)")
      ->type_name("TEXT");
}

CLI::App& add_directory_argument(CLI::App& command, const char* name, std::string& path, const char* help) {
  command.add_option(name, path, help)->required()->type_name("");
  return command;
}

void add_core_input_options(CLI::App& command, CoreInputOptions& options) {
  command.add_option("--core", options.paths, "Read these core files instead of live processes")
      ->type_name("FILE");
  add_list_option(command, "--debug-dir", options.debug_directories, "DIR",
                  "Find a core's libraries and debug files in this directory, matched by build id");
}

void add_core_save_options(CLI::App& command, CoreSaveOptions& options, const char* help) {
  command.add_flag("--save-core", options.is_enabled, help);
  const auto parse_limit = [&](const std::string& text) {
    options.size_limit = parse_size(text);
    if (options.size_limit.value_or(0) < os::MiB)
      throw std::runtime_error(
          fmt::format("--core-limit: '{}' is not a size of at least 1m, such as 500m or 8g", text));
  };
  command
      .add_option_function<std::string>("--core-limit", parse_limit,
                                        "Size limit of --save-core for one finding (default: 2g)")
      ->type_name("SIZE");
}

void add_run_options(CLI::App& command, RunCommandOptions& options) {
  command
      .add_option("SCENARIO", options.scenario,
                  "A built-in scenario or PLAN.toml; omit it to run -- COMMAND...")
      ->type_name("");
  add_runs_option(command, options.run_count,
                  "Runs per configuration (default: 100, unless another stop condition is set)");
  add_duration_option(command, "--for", options.time_limit, "Time limit for the campaign");
  const auto parse_jobs = [&](const std::string& text) {
    options.job_count = parse_positive_number<unsigned>(text, "a number of jobs");
  };
  command
      .add_option_function<std::string>("--jobs", parse_jobs,
                                        "Number of concurrent runs, distributed over the GPUs")
      ->type_name("N");
  command.add_flag("--until-failure", options.until_failure, "Stop after the first failed run");
  command.add_flag("--keep", options.keep_hung_run,
                   "Leave the first hung run alive for a debugger, and stop");
  add_duration_option(command, "--timeout", options.run_timeout,
                      "Terminate a run after this long, even if it makes progress");
  add_list_option(command, "--set", options.settings, "NAME=VALUE",
                  "Set a scenario parameter, {NAME} in the command, or env.NAME");
  add_list_option(
      command, "--vary", options.variations, "NAME=A,B",
      "Like --set, with one configuration per value; [0,1] is a single value, and unset removes a variable");
  add_list_option(command, "--try", options.preset_names, "NAME",
                  "Vary a predefined set of vendor settings: rocm, rocm-versions, intel or nvidia");
  command.add_flag("--in-order", options.in_order, "Run the configurations in blocks, not interleaved");
  add_list_option(command, "--fail-on", options.failure_patterns, "REGEX",
                  "Fail a run if an output line matches");
  add_record_option(command, options.record_calls);
  add_core_save_options(command, options.core_saving, "Store a core file for the first run of each finding");
  command.add_flag("--chaos", options.has_chaos,
                   "Inject delays that make timing-dependent failures frequent");
  const auto parse_seed = [&](const std::string& text) {
    options.chaos_seed = parse_positive_number<uint64_t>(text, "the seed of a run");
  };
  CLI::Option* seed_option =
      command
          .add_option_function<std::string>("--chaos-seed", parse_seed,
                                            "Repeat the delays of the run with this seed")
          ->type_name("N");
  command
      .add_option("--chaos-delays", options.chaos_delays_file,
                  "Inject the delays that shrink has stored in this file")
      ->type_name("FILE")
      ->excludes(seed_option);
  add_junit_option(command, options.junit_file);
  command
      .add_option("--input", options.input_file, "File to use as each run's standard input (default: empty)")
      ->type_name("FILE");
  add_watchdog_options(command, options.watchdog);
  add_capture_options(command, options.capture);
}

}  // namespace

bool is_job_watch_command(const std::vector<std::string>& tokens) {
  if (tokens.empty() || tokens.front() != "watch") return false;
  const auto separator = std::ranges::find(tokens, "--");
  // "watch -- PID" names a process.
  return separator != tokens.end() && !std::all_of(separator + 1, tokens.end(), [](const std::string& token) {
           return os::parse_integer<pid_t>(token).has_value();
         });
}

std::function<ExitStatus()> parse_command_line(std::vector<std::string> tokens,
                                               harness::JobConnection* job_connection) {
  if (!tokens.empty() && tokens.front() == "help")
    tokens.erase(tokens.begin()), tokens.emplace_back("--help");
  RunCommandOptions run_options;
  const bool is_run_command = !tokens.empty() && tokens.front() == "run";
  WatchCommandOptions watch_options{.job_connection = job_connection};
  if (const auto separator = std::ranges::find(tokens, "--");
      (is_run_command || job_connection != nullptr) && separator != tokens.end()) {
    (is_run_command ? run_options.command : watch_options.command).assign(separator + 1, tokens.end());
    tokens.erase(separator, tokens.end());
  }

  CLI::App app("Detects intermittent hangs in GPU programs and shows where they occur.", "hangtrap");
  app.set_version_flag("--version", "hangtrap " HANGTRAP_VERSION);
  app.footer("Example:\n  hangtrap run drill --runs 6 --out results");
  app.require_subcommand(0, 1);
  std::function<ExitStatus()> selected_action;
  bool is_verbose = false;
  const auto add_command = [&](const char* name, auto action, auto& options, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    // CLI11 calls this after it has parsed all options. `selected_action` outlives `options`, so it holds a
    // copy.
    command.callback(
        [&selected_action, &options, action] { selected_action = std::bind_front(action, options); });
    command.footer(fmt::format("Example:\n  hangtrap {} {}", name, command_examples.at(name)));
    command.add_flag("--json", options.print_json, "Print the result as JSON");
    command.add_flag("--verbose", is_verbose, "Log each decision and its inputs to standard error");
    return command;
  };
  add_run_options(add_command("run", execute_run_command, run_options,
                              "Run a scenario or a command repeatedly and capture its hangs"),
                  run_options);

  StacksCommandOptions stacks_options;
  CLI::App& stacks_command = add_command("stacks", execute_stacks_command, stacks_options,
                                         "Print the current stack of every thread");
  add_pid_arguments(stacks_command, stacks_options.pids)->required(false);
  add_core_input_options(stacks_command, stacks_options.cores);
  stacks_command
      .add_option("--sysroot", stacks_options.sysroot, "Find a core's libraries under this root directory")
      ->type_name("DIR");
  stacks_command.add_flag("--names-only", stacks_options.names_only,
                          "Omit source files, line numbers and inlined calls");
  stacks_command.add_flag("--all-frames", stacks_options.with_all_frames,
                          "Also print the Python interpreter's own C frames");
  add_debuginfod_option(stacks_command, stacks_options.use_debuginfod);

  AttachCommandOptions attach_options;
  CLI::App& attach_command =
      add_command("attach", execute_attach_command, attach_options,
                  "Diagnose a hung process tree, store the evidence, and leave it running");
  add_pid_arguments(attach_command, attach_options.pids)->required(false);
  attach_command
      .add_option(
          "--job", attach_options.job_step,
          "Capture a running Slurm job, or JOB.STEP, on all its nodes; with --hosts, a PBS, LSF or Flux job")
      ->type_name("ID");
  attach_command.add_option("--visit", attach_options.first_node_index)->group("");
  attach_command.add_flag("--serve", attach_options.serves_node_request)->group("");
  add_duration_option(attach_command, "--window", attach_options.sampling_window, "")->group("");
  add_capture_options(attach_command, attach_options.capture);
  attach_command.get_option("--sysroot")
      ->description("Read driver and machine files, or a core's libraries, under this root directory");
  add_core_input_options(attach_command, attach_options.cores);
  add_core_save_options(attach_command, attach_options.core_saving, "Also store a core file of each process");

  CLI::App& watch_command = add_command(
      "watch", execute_watch_command, watch_options,
      "Observe a process tree, or run -- COMMAND once, and capture its hangs without terminating it");
  add_pid_arguments(watch_command, watch_options.pids)
      ->required(false)
      ->description("Process ids; omit them to run -- COMMAND...");
  add_duration_option(watch_command, "--for", watch_options.time_limit, "Maximum time to watch a PID");
  add_record_option(watch_command, watch_options.record_calls);
  watch_command
      .add_option("--on-finding", watch_options.on_finding_script,
                  "Shell command to run at each stall, hang, crash or failure of COMMAND")
      ->type_name("SCRIPT");
  add_duration_option(watch_command, "--on-finding-timeout", watch_options.on_finding_timeout,
                      "Timeout of the --on-finding command (default: 1m)");
  add_watchdog_options(watch_command, watch_options.watchdog);
  add_capture_options(watch_command, watch_options.capture);

  const char* campaign_help = "Output directory of run";
  ResumeCommandOptions resume_options;
  CLI::App& resume_command =
      add_directory_argument(add_command("resume", execute_resume_command, resume_options,
                                         "Continue a campaign after Ctrl-C, a kill or a reboot"),
                             "DIR", resume_options.campaign_directory, campaign_help);
  add_runs_option(resume_command, resume_options.run_count,
                  "Total runs per configuration; replaces the plan's run and time limits");
  add_duration_option(resume_command, "--for", resume_options.time_limit,
                      "Additional time to run; replaces the plan's run and time limits");
  add_junit_option(resume_command, resume_options.junit_file);

  const char* directory_help = "Output directory of run, attach or watch";
  const char* directory_or_bundle_help = "Output directory of run, attach or watch, or a bundle";
  ReportCommandOptions report_options;
  CLI::App& report_command =
      add_directory_argument(add_command("report", execute_report_command, report_options,
                                         "Summarize an output directory or a bundle, and write report.html"),
                             "DIR", report_options.input_path, directory_or_bundle_help);
  report_command
      .add_option("MORE", report_options.additional_directories,
                  "Output directories of the same campaign on other machines, to merge")
      ->type_name("");
  report_command
      .add_option(
          "--out", report_options.output_directory,
          "Directory for report.html (default: DIR; NAME-report for a bundle, merged-report for several)")
      ->type_name("DIR");
  add_list_option(report_command, "--debug-dir", report_options.debug_directories, "DIR",
                  "Symbolize stripped frames with the debug files in this directory, matched by build id");
  add_junit_option(report_command, report_options.junit_file);

  CompareCommandOptions compare_options;
  CLI::App& compare_command = add_directory_argument(
      add_command("compare", execute_compare_command, compare_options,
                  "Compare two campaigns to see whether a failure is fixed and what differs"),
      "BEFORE", compare_options.before_path, directory_or_bundle_help);
  add_directory_argument(compare_command, "AFTER", compare_options.after_path,
                         "Output directory or bundle to compare with BEFORE");

  ShrinkCommandOptions shrink_options;
  CLI::App& shrink_command =
      add_directory_argument(add_command("shrink", execute_shrink_command, shrink_options,
                                         "Find the smallest configuration that still fails"),
                             "DIR", shrink_options.finding.input_path, campaign_help);
  add_duration_option(shrink_command, "--for", shrink_options.time_limit,
                      "Time limit for shrinking (default: 1h)");
  add_signature_option(shrink_command, shrink_options.finding.signature);
  shrink_command.add_flag("--yes", shrink_options.skip_confirmation,
                          "Do not ask before repeating a failure that made the GPU or driver unresponsive");

  ReproducerCommandOptions reproducer_options;
  CLI::App& reproducer_command =
      add_directory_argument(add_command("reproducer", execute_reproducer_command, reproducer_options,
                                         "Generate a standalone program from a scenario or a recording"),
                             "DIR", reproducer_options.finding.input_path, campaign_help);
  reproducer_command
      .add_option("--out", reproducer_options.output_directory, "Output directory (default: DIR/reproducer)")
      ->type_name("DIR");
  add_signature_option(reproducer_command, reproducer_options.finding.signature);
  reproducer_command.add_flag("--verify", reproducer_options.verify,
                              "Build and run the reproducer, and check that it fails the same way");
  add_runs_option(reproducer_command, reproducer_options.run_count,
                  "Verification runs for a recording (default: enough to expect five failures)");
  reproducer_command.add_flag("--real-kernels", reproducer_options.use_real_kernels,
                              "Include the recorded program's own kernels, names and arguments");
  add_duration_option(reproducer_command, "--for", reproducer_options.time_limit,
                      "Time limit for --verify (default: 30m)");

  BundleCommandOptions bundle_options;
  CLI::App& bundle_command = add_directory_argument(
      add_command("bundle", execute_bundle_command, bundle_options, "Write a redacted zip for a vendor"),
      "DIR", bundle_options.input_directory, directory_help);
  bundle_command
      .add_option("-o,--output", bundle_options.output_file, "Output file (default: DIR/bundle.zip)")
      ->type_name("FILE");
  bundle_command.add_flag("--private", bundle_options.is_private,
                          "Also redact your program's names, paths, arguments and output");
  bundle_command
      .add_option("--vendor", bundle_options.vendor,
                  "Vendor of the issue template: amd, intel, nvidia, debian or pytorch (default: inferred)")
      ->type_name("NAME");
  bundle_command.add_flag("--with-arguments", bundle_options.with_arguments,
                          "Keep all argument values, not only numbers and sizes");
  bundle_command.add_flag("--with-output", bundle_options.with_output,
                          "Include the complete output of each finding's first run");
  bundle_command.add_flag("--with-dumps", bundle_options.with_dumps,
                          "Include the driver's dumps, which can contain your data");
  add_list_option(bundle_command, "--add", bundle_options.added_files, "FILE",
                  "Attach a file without redaction");

  ScenariosCommandOptions scenarios_options;
  add_command("scenarios", execute_scenarios_command, scenarios_options,
              "List the built-in scenarios and their parameters");

  DoctorCommandOptions doctor_options;
  add_sysroot_option(add_command("doctor", execute_doctor_command, doctor_options,
                                 "Show the GPUs, the runtimes, and what can be captured here"),
                     doctor_options.sysroot);

  std::string help;
  try {
    app.parse(std::vector(tokens.rbegin(), tokens.rend()));
  } catch (const CLI::CallForVersion& version) {
    help = std::string(version.what()) + '\n';
  } catch (const CLI::Success&) {
    help = app.help();
  } catch (const CLI::ExtrasError& error) {
    throw std::runtime_error(
        fmt::format("{} ({})", error.what(),
                    is_run_command ? "put the command after --; see hangtrap run --help" : "see --help"));
  }
  if (!help.empty()) return [help] { return print_result(help), ExitStatus::success; };
  if (!selected_action)
    throw std::runtime_error(
        "expected a subcommand: run, resume, stacks, attach, watch, report, compare, shrink, bundle, "
        "reproducer, "
        "scenarios or doctor (see --help)");
  return [selected_action, is_verbose] {
    if (is_verbose) enable_decision_log();
    return selected_action();
  };
}

}  // namespace hangtrap::cli
