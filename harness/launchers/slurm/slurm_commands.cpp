#include "harness/launchers/slurm/slurm_commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "analysis/regex.hpp"
#include "harness/launchers/slurm/job_gpus.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::slurm {
namespace {

constexpr Duration slurm_command_timeout = 30s;

/// Returns the output lines. A failure whose output matches `empty_result_pattern` is an empty result.
std::vector<std::string> run_slurm_query(const std::vector<std::string>& arguments,
                                         const analysis::Regex& empty_result_pattern = {}) {
  static const analysis::Regex unavailable_pattern(
      "Unable to contact|Socket timed out|Zero Bytes were|in standby mode");
  const os::HelperOutput output =
      os::run_helper(make_slurm_command(arguments), make_deadline(slurm_command_timeout), 64 * os::MiB,
                     os::CapturedStreams::output_and_errors)
          .value();
  std::string_view text = os::trim_whitespace(output.text);
  if (output.timed_out) throw LauncherUnavailableError(arguments[0] + " timed out");
  if (!output.succeeded) {
    if (empty_result_pattern && empty_result_pattern.is_found_in(text)) return {};
    const std::string error_message = fmt::format("{} failed: {}", arguments[0], os::take_until(text, '\n'));
    if (unavailable_pattern.is_found_in(output.text)) throw LauncherUnavailableError(error_message);
    throw std::runtime_error(error_message);
  }
  std::vector<std::string> lines;
  while (!text.empty()) {
    // Warnings start with the command's name.
    if (const std::string_view line = os::trim_whitespace(os::take_until(text, '\n'));
        !line.starts_with(arguments[0] + ':'))
      lines.emplace_back(line);
  }
  return lines;
}

/// `line` is a line of "scontrol --oneliner" output.
std::string extract_scontrol_field(std::string_view line, const std::string& key) {
  const size_t start = line.starts_with(key + '=') ? 0 : line.find(' ' + key + '=');
  if (start == std::string_view::npos) return "";
  line.remove_prefix(line.find('=', start) + 1);
  return std::string(os::take_until(line, ' '));
}

std::vector<std::string> expand_node_list(std::string_view list) {
  return run_slurm_query({"scontrol", "show", "hostnames", std::string(list)});
}

/// Returns no lines for a job that has ended. Without --all, so would a job in a hidden partition.
std::vector<std::string> query_job_steps(const std::string& job) {
  static const analysis::Regex has_ended("Invalid job id|not found");
  return run_slurm_query({"scontrol", "--all", "--oneliner", "show", "step", job}, has_ended);
}

/// The steps of an array task are named like "123_4.0", while their processes know only the task's own job
/// id.
std::string extract_step_id(const std::string& line) {
  const std::string id = extract_scontrol_field(line, "StepId");
  return id.substr(id.find('.') + 1);
}

/// Before Slurm 22.05, --overlap shares only CPUs, and a step waits for memory and GPUs that another holds.
bool can_overlap_all_resources() {
  static const analysis::Regex old_version(R"(^slurm\S* (20|21)\.)");
  static const analysis::Regex any_failure("^");
  static const bool can_overlap =
      std::ranges::none_of(run_slurm_query({"srun", "--version"}, any_failure),
                           [](const std::string& line) { return old_version.is_found_in(line); });
  return can_overlap;
}

/// Returns the result of `parse_min_gpus_per_node`. It is cached, because one capture creates up to 256
/// commands.
std::optional<unsigned> query_min_gpus_per_node(const std::string& job) {
  constexpr size_t max_cached_job_count = 64;
  static std::mutex mutex;
  static std::map<std::string, std::optional<unsigned>> cache;
  if (const std::lock_guard lock(mutex); cache.contains(job)) return cache.at(job);
  const auto gpu_count =
      parse_min_gpus_per_node(run_slurm_query({"scontrol", "--all", "--details", "show", "job", job}), job);
  const std::lock_guard lock(mutex);
  if (cache.size() >= max_cached_job_count) cache.clear();
  return cache[job] = gpu_count;
}

}  // namespace

std::vector<std::string> get_helper_resource_options(const std::string& job) {
  if (!can_overlap_all_resources()) return {"--gres=none", "--mem=0"};
  // --gres=none always starts, but with ConstrainDevices it hides the GPUs from NVML and KFD's topology.
  // Slurm 22.05 can reject a count that any node of the job lacks, even if the step does not use that node.
  const std::optional<unsigned> gpu_count = query_min_gpus_per_node(job);
  if (!gpu_count) return {};
  return {*gpu_count == 0 ? "--gres=none" : fmt::format("--gres=gpu:{}", *gpu_count)};
}

std::string get_local_node_name() {
  const char* name = std::getenv("SLURMD_NODENAME");
  return name != nullptr ? name : "";
}

os::Command make_slurm_command(std::vector<std::string> arguments) {
  static const analysis::Regex allocation_variable("^(SLURM|SRUN|SQUEUE|SCANCEL)_");
  static const analysis::Regex cluster_variable("^SLURM_(CONF|CONF_SERVER|JWT|CLUSTERS)=");
  std::vector<std::string> environment = os::get_current_environment();
  std::erase_if(environment, [](const std::string& entry) {
    return allocation_variable.is_found_in(entry) && !cluster_variable.is_found_in(entry);
  });
  const auto executable = os::find_executable(arguments.at(0), environment);
  if (!executable)
    throw std::system_error(executable.error(), "Slurm's commands are needed to reach a job, and " +
                                                    arguments[0] + " is not found on PATH");
  return {*executable, std::move(arguments), std::move(environment)};
}

JobStep resolve_job_step(const std::string& id) {
  if (!analysis::Regex(R"(\d+(_\d+)?(\.(\d+|batch))?)").matches_fully(id))
    throw std::runtime_error("--job: '" + id + "' is not a Slurm job or step, such as 123 or 123.0");
  std::string_view step = id;
  const std::string job(os::take_until(step, '.'));
  const std::vector<std::string> lines =
      run_slurm_query({"squeue", "--noheader", "--states=all", "--format=%A %T %N", "--jobs=" + job});
  // The number of an array's last task also names the whole array.
  auto line =
      std::ranges::find_if(lines, [&](const std::string& entry) { return entry.starts_with(job + ' '); });
  if (line == lines.end()) line = lines.begin();
  if (line == lines.end()) throw std::runtime_error("no such Slurm job: " + job);
  std::string_view rest = *line;
  JobStep job_step{std::string(os::take_until(rest, ' ')), std::string(step)};
  if (const std::string_view state = os::take_until(rest, ' '); state != "RUNNING")
    throw std::runtime_error(fmt::format("job {} is not running; its state is {}", job, state));
  if (step.empty()) return job_step.nodes = expand_node_list(rest), job_step;
  for (const std::string& entry : query_job_steps(job_step.job)) {
    if (extract_step_id(entry) == step)
      return job_step.nodes = expand_node_list(extract_scontrol_field(entry, "NodeList")), job_step;
  }
  throw std::runtime_error(fmt::format("job {} has no running step {}", job, step));
}

StartedSteps find_launched_steps(const std::vector<pid_t>& processes) {
  const auto stats = os::map_with_timeout(
      processes.size(), {500ms}, [processes](size_t index) { return os::read_stat(processes[index]); });
  std::vector<std::string> ids;
  for (size_t index = 0; index < processes.size(); ++index) {
    const std::string name = stats[index].value_or(std::nullopt).value_or(os::TaskStat{}).name;
    if (name == "srun" || name == "salloc") ids.push_back(std::to_string(processes[index]));
  }
  if (ids.empty()) return {};
  const std::string host = os::get_host_name();
  const std::string short_host_name = host.substr(0, host.find('.'));
  StartedSteps launched;
  std::vector<std::string> jobs;
  if (const char* current_job = std::getenv("SLURM_JOB_ID")) {
    jobs = {current_job};
  } else {
    // srun, or a parent salloc, has created its own job, whose AllocSID is their session id.
    for (const std::string& line : run_slurm_query(
             {"squeue", "--noheader", "--all", "--me", "--Format=JobID:30,State:30,AllocSID:30"})) {
      const std::string session = line.substr(line.rfind(' ') + 1);
      if (std::ranges::none_of(
              ids, [&](const std::string& id) { return std::to_string(::getsid(std::stoi(id))) == session; }))
        continue;
      jobs.push_back(line.substr(0, line.find(' ')));
      launched.is_queued = launched.is_queued || line.find("PENDING") != std::string::npos ||
                           line.find("CONFIGURING") != std::string::npos;
    }
  }
  for (const std::string& job : jobs) {
    for (const std::string& line : query_job_steps(job)) {
      const std::string srun_address = extract_scontrol_field(line, "SrunHost:Pid");
      const bool is_local = srun_address.substr(0, srun_address.find_first_of(".:")) == short_host_name;
      if (!is_local || std::ranges::count(ids, srun_address.substr(srun_address.find(':') + 1)) == 0)
        continue;
      if (extract_scontrol_field(line, "State") == "PENDING") {
        launched.is_queued = true;
      } else {
        launched.steps.push_back(
            {job, extract_step_id(line), expand_node_list(extract_scontrol_field(line, "NodeList"))});
      }
    }
  }
  return launched;
}

bool cancel_step(const JobStep& step, Duration timeout) {
  const auto is_step_listed = [&] {
    return std::ranges::any_of(query_job_steps(step.job),
                               [&](auto& entry) { return extract_step_id(entry) == step.step; });
  };
  bool is_cancelled = false;
  for (const Deadline deadline = make_deadline(timeout);; std::this_thread::sleep_for(500ms)) {
    try {
      if (!is_step_listed()) return true;
      if (!is_cancelled) {
        is_cancelled = os::run_helper(make_slurm_command({"scancel", "--signal=KILL", step.format_id()}),
                                      make_deadline(slurm_command_timeout), os::KiB)
                           .value()
                           .succeeded;
        if (!is_step_listed()) return true;
      }
    } catch (const LauncherUnavailableError&) {
      // A busy controller occasionally drops a request.
    }
    if (Clock::now() >= deadline) return false;
  }
}

}  // namespace hangtrap::harness::slurm
