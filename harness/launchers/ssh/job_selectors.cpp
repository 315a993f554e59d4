#include "harness/launchers/ssh/job_selectors.hpp"

#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "capture/process/rank_variables.hpp"
#include "harness/launchers/ssh/ssh_sessions.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/environment.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"
#include "probes/crash_notice.hpp"

namespace hangtrap::harness::ssh {
namespace {

std::string quote_variable(std::string_view name, std::string_view value) {
  return fmt::format("{}={}", name, analysis::Regex::quote(value));
}

/// Returns the patterns for those of `names` that are set. Returns none unless the first is set.
std::vector<std::string> quote_variables(const std::vector<std::string>& environment,
                                         std::initializer_list<const char*> names) {
  std::vector<std::string> patterns;
  for (const char* name : names) {
    const std::string value = os::find_variable(environment, name).value_or("");
    if (value.empty() && patterns.empty()) break;
    if (!value.empty()) patterns.push_back(quote_variable(name, value));
  }
  return patterns;
}

bool is_inherited_from_parent(const LocalProcess& process, const char* variable) {
  const std::vector<LocalProcess> parents = read_local_processes({process.parent});
  return !parents.empty() && os::find_variable(parents.front().command.environment, variable) ==
                                 os::find_variable(process.command.environment, variable);
}

class SelectorCollector {
 public:
  /// The ids that launchers give to their daemons and ranks.
  void add_launcher_ids(const LocalProcess& process) {
    const std::vector<std::string>& environment = process.command.environment;
    add_exclusive_variables(environment, {"OMPI_MCA_orte_hnp_uri", "PMIX_NAMESPACE"});
    // Other PMIx servers use short numbers, which are not unique.
    if (os::find_variable(environment, "PMIX_NAMESPACE").value_or("").find('@') != std::string::npos)
      add_exclusive_variables(environment, {"PMIX_NAMESPACE"});
    add_exclusive_variables(environment, {"PALS_APID"});
    add_exclusive_variables(environment, {"FLUX_JOB_ID", "FLUX_KVS_NAMESPACE", "FLUX_JOB_SIZE"});

    const std::vector<std::string>& arguments = process.command.arguments;
    if (arguments.empty()) return;
    // Open MPI 5 names its namespace after its own process.
    if (os::get_file_name(arguments.front()) == "prterun") {
      const std::string host = os::get_host_name();
      add_selector({{fmt::format(R"(PMIX_NAMESPACE=\w+-{}(\..*)?-{}@\d+)",
                                 analysis::Regex::quote(host.substr(0, host.find('.'))), process.pid)},
                    "",
                    true});
    }
    // The command line of a daemon is also in that of the ssh that starts it.
    static const analysis::Regex open_mpi_uri(R"(orte_hnp_uri "?[^\s"]+)");
    static const analysis::Regex hydra_address(R"(hydra_pmi_proxy"? --control-port \S+)");
    const std::string line = fmt::format("{}", fmt::join(arguments, " "));
    const auto get_last_word = [](std::string_view text) {
      return text.substr(text.find_last_of(" \"") + 1);
    };
    if (const auto option = open_mpi_uri.find_first(line))
      add_selector({{quote_variable("OMPI_MCA_orte_hnp_uri", get_last_word(*option))}, "", true});
    if (const auto option = hydra_address.find_first(line)) {
      add_selector({{},
                    fmt::format(R"((\S*/)?hydra_pmi_proxy --control-port {} .*)",
                                analysis::Regex::quote(get_last_word(*option))),
                    true});
    }
  }

  /// PyTorch's ranks share a rendezvous address. Those on other nodes can have been started independently.
  void add_rendezvous_address(const std::vector<std::string>& environment) {
    static const analysis::Regex ambiguous_address(R"(|localhost|127\..*|::1|0\.0\.0\.0)");
    if (!os::find_variable(environment, "LOCAL_RANK") || !os::find_variable(environment, "MASTER_PORT") ||
        ambiguous_address.matches_fully(os::find_variable(environment, "MASTER_ADDR").value_or("")))
      return;
    ProcessSelector selector{
        quote_variables(environment, {"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"})};
    selector.variable_patterns.emplace_back(R"(RANK=\d+)");
    add_selector(std::move(selector));
  }

  /// Selects every task of the batch job, which can include those of other launchers.
  void add_batch_job(const std::vector<std::string>& environment) {
    for (std::vector<std::string> patterns : {quote_variables(environment, {"PBS_JOBID"}),
                                              quote_variables(environment, {"LSB_JOBID", "LSB_JOBINDEX"})}) {
      if (patterns.empty()) continue;
      // The batch script is not a task. Its PBS_TASKNUM is 1, padded with zeros by some versions.
      patterns.push_back(fmt::format(R"(({})=\d+|PBS_TASKNUM=0*([2-9A-F]|[1-9A-F][0-9A-F]+))",
                                     fmt::join(capture::list_rank_variables(), "|")));
      add_selector({std::move(patterns)});
    }
  }

  void add_exclusive_variables(const std::vector<std::string>& environment,
                               std::initializer_list<const char*> names) {
    std::vector<std::string> patterns = quote_variables(environment, names);
    if (!patterns.empty() && !os::matches_current_environment(environment, *names.begin()))
      add_selector({std::move(patterns), "", true});
  }

  void add_selector(ProcessSelector selector) {
    if (std::ranges::count(selectors_, selector) == 0) selectors_.push_back(std::move(selector));
  }

  bool is_empty() const { return selectors_.empty(); }
  std::vector<ProcessSelector> take_selectors() { return std::move(selectors_); }

 private:
  std::vector<ProcessSelector> selectors_;
};

}  // namespace

std::vector<LocalProcess> read_local_processes(const std::vector<pid_t>& pids) {
  auto results = os::map_with_timeout(pids.size(), {1s, 4, 256}, [pids](size_t index) {
    const pid_t thread = os::find_live_thread(pids[index]);
    const os::TaskStat stat = os::read_stat(pids[index]).value_or(os::TaskStat{});
    return LocalProcess{
        pids[index],
        stat.parent,
        stat.get_start_time_since_boot(),
        {os::split_at_nul(os::read_proc_entry(thread, "cmdline")),
         os::split_at_nul(os::read_proc_entry(thread, "environ")), os::make_proc_path(thread, "cwd")}};
  });
  std::vector<LocalProcess> processes;
  for (std::optional<LocalProcess>& result : results) {
    if (result && !result->command.arguments.empty()) processes.push_back(std::move(*result));
  }
  return processes;
}

ProcessSelection derive_process_selection(const std::vector<LocalProcess>& processes) {
  ProcessSelection selection;
  SelectorCollector collector;
  std::vector<pid_t> ssh_clients;
  for (const LocalProcess& process : processes) {
    selection.start_time = std::min(selection.start_time.value_or(Duration::max()), process.start_time);
    collector.add_launcher_ids(process);
    collector.add_rendezvous_address(process.command.environment);
    if (process.command.get_kind() == LaunchKind::remote_shell) ssh_clients.push_back(process.pid);
  }
  // `run` and `watch` give their command a random name, which most launchers pass on with the environment.
  if (!processes.empty() && !is_inherited_from_parent(processes.front(), probes::crash_socket_variable))
    collector.add_exclusive_variables(processes.front().command.environment, {probes::crash_socket_variable});
  if (const std::string pattern = make_ssh_session_pattern(ssh_clients); !pattern.empty())
    collector.add_selector({{pattern}, "", true});
  const bool has_own_id = !collector.is_empty();
  for (const LocalProcess& process : processes) {
    if (!has_own_id || process.command.get_kind() == LaunchKind::batch_shell)
      collector.add_batch_job(process.command.environment);
  }
  selection.selectors = collector.take_selectors();
  return selection;
}

std::vector<ProcessSelector> make_batch_job_selectors(const std::string& id) {
  if (!analysis::Regex(R"([^\s\x00-\x1f-][^\s\x00-\x1f]*)").matches_fully(id))
    throw std::runtime_error("--job: '" + id + "' is not a job id, such as 123, 123.server or 123[4]");
  // PBS appends the server's name, and LSF has a separate variable for an array's index.
  std::vector<ProcessSelector> selectors{{{quote_variable("PBS_JOBID", id) + R"((\..*)?)"}},
                                         {{quote_variable("(LSB_JOBID|FLUX_JOB_ID|SLURM_JOB_ID)", id)}}};
  if (analysis::Regex(R"(\d+\[\d+\])").matches_fully(id)) {
    std::string_view index = std::string_view(id).substr(0, id.size() - 1);
    const std::string_view array_id = os::take_until(index, '[');
    selectors.push_back({{quote_variable("LSB_JOBID", array_id), quote_variable("LSB_JOBINDEX", index)}});
  }
  return selectors;
}

}  // namespace hangtrap::harness::ssh
