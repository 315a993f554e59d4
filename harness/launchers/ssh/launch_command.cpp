#include "harness/launchers/ssh/launch_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <span>
#include <stdexcept>

#include "analysis/regex.hpp"
#include "os/concurrency/deadline.hpp"
#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

struct LauncherOption {
  /// Without leading dashes, and with hyphens for underscores.
  std::string name;
  std::string value;
};

/// The options of a launcher that take values. Any other option is assumed to take a number or nothing, so
/// that the program's name is never mistaken for a value.
struct OptionSyntax {
  analysis::Regex single_value_names;
  /// These take "KEY VALUE" or "KEY=VALUE", and yield an option named KEY.
  analysis::Regex key_value_names;
  /// True if ":" ends the program's arguments and starts the options of another program.
  bool has_segments = false;
};

const std::string host_list_options = "H|host|hosts|hostlist";
const std::string host_file_options = "f|hostfile|machinefile|machine|rankfile|rf";

const OptionSyntax& get_mpi_syntax() {
  static const OptionSyntax syntax{
      analysis::Regex(
          host_list_options + '|' + host_file_options +
          "|default-hostfile|x|map-by|rank-by|bind-to|cpu-set|cpu-list|cpu-bind|mem-bind|gpu-bind|"
          "binding|membind|wd|wdir|path|prefix|tmpdir|tune|am|stdin|output|output-filename|display|"
          "report-uri|report-pid|runtime-options|launch-agent|preload-files|ompi-server|xterm|ppr|"
          "launcher|launcher-exec|bootstrap|bootstrap-exec|rmk|iface|localhost|demux|topolib|"
          "envlist|genvlist|prepend-pattern|outfile-pattern|errfile-pattern|configfile|app|pmi"),
      analysis::Regex("g?mca|g?p(rte|mix)mca|omca|g?env"), true};
  return syntax;
}

const OptionSyntax& get_torchrun_syntax() {
  static const OptionSyntax syntax{
      analysis::Regex(
          "nnodes|nproc-per-node|rdzv-.*|master-.*|local-addr|node-rank|monitor-interval|role|r|t|"
          "start-method|log-dir|logs-specs|redirects|tee|.*-filters?|event-log-handler|"
          "numa-binding|signals-to-handle"),
      analysis::Regex("")};
  return syntax;
}

std::string normalize_option_name(std::string_view name) {
  std::string normalized(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  std::ranges::replace(normalized, '_', '-');
  return normalized;
}

std::vector<LauncherOption> parse_launcher_options(std::span<const std::string> words,
                                                   const OptionSyntax& syntax) {
  std::vector<LauncherOption> options;
  size_t index = 0;
  const auto take_word = [&] { return index < words.size() ? std::string_view(words[index++]) : ""; };
  while (index < words.size()) {
    std::string_view word = take_word();
    if (!word.starts_with('-') || word == "--") {
      if (!syntax.has_segments) break;
      while (word != ":" && index < words.size()) word = take_word();
      continue;
    }
    std::string name = normalize_option_name(word);
    const bool is_key_value = syntax.key_value_names.matches_fully(name);
    if (is_key_value) name = normalize_option_name(word = take_word());
    if (word.find('=') != std::string_view::npos) {
      options.push_back({name.substr(0, name.find('=')), std::string(word.substr(word.find('=') + 1))});
    } else if (is_key_value || syntax.single_value_names.matches_fully(name) ||
               (index < words.size() && os::parse_integer<unsigned>(words[index]))) {
      options.push_back({name, std::string(take_word())});
    } else {
      options.push_back({name});
    }
    // A key must not be mistaken for an option of the same name.
    if (is_key_value) options.back().name.insert(0, "key:");
  }
  return options;
}

/// Returns `arguments` from the launcher's name on, or nothing. A launcher can be a script or a Python
/// module.
std::span<const std::string> find_launcher_words(const std::vector<std::string>& arguments) {
  static const analysis::Regex interpreter(R"(python[\d.t]*|(ba|da)?sh|perl)");
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view name = os::get_file_name(arguments[index]);
    if (classify_launcher_name(name) != LaunchKind::none) return std::span(arguments).subspan(index);
    if (index == 0 ? !interpreter.matches_fully(name) : !arguments[index].starts_with('-')) break;
  }
  return {};
}

/// Splits the scripts in `arguments` roughly, without expanding anything.
std::vector<std::string> split_shell_words(const std::vector<std::string>& arguments) {
  const std::string line = fmt::format("{}", fmt::join(arguments, " "));
  std::vector<std::string> words;
  boost::split(words, line, boost::is_any_of(" \t\n;&|()'\""));
  std::erase(words, "");
  return words;
}

HostList find_mpi_hosts(const LaunchCommand& command) {
  static const analysis::Regex list_option(host_list_options);
  static const analysis::Regex file_option(host_file_options);
  static const analysis::Regex default_file_option("(key:[op]rte-)?default-hostfile");
  const auto read_file = [&](const std::string& path) {
    return read_host_file(path.starts_with('/') ? path : command.working_directory + '/' + path);
  };
  const std::vector<LauncherOption> options =
      parse_launcher_options(find_launcher_words(command.arguments).subspan(1), get_mpi_syntax());
  HostList hosts;
  for (const auto& [name, value] : options) {
    // Hydra then starts all ranks on this node, whatever their hosts are called.
    if ((name == "launcher" || name == "bootstrap") && value == "fork") return {};
    if (list_option.matches_fully(name)) append_new_hosts(hosts, parse_host_list(value));
  }
  // This can be the first host of a list that Hydra has split, and PBS starts its proxies without a command.
  if (hosts.size() == 1 && std::ranges::count(options, "hosts", &LauncherOption::name) != 0)
    append_new_hosts(hosts, find_batch_hosts(command.environment));
  // A list selects among the hosts of a file, and a file among those of the batch job.
  if (!hosts.empty()) return hosts;
  for (const auto& [name, value] : options) {
    if (file_option.matches_fully(name)) append_new_hosts(hosts, read_file(value));
  }
  if (hosts.empty()) hosts = find_batch_hosts(command.environment);
  for (const auto& [name, value] : options) {
    if (hosts.empty() && default_file_option.matches_fully(name)) hosts = read_file(value);
  }
  for (const char* name : {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile",
                           "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"}) {
    const std::string path = os::find_variable(command.environment, name).value_or("");
    if (hosts.empty() && !path.empty()) hosts = read_file(path);
  }
  return hosts;
}

LaunchHosts find_torchrun_hosts(const LaunchCommand& command) {
  const std::vector<LauncherOption> options =
      parse_launcher_options(find_launcher_words(command.arguments).subspan(1), get_torchrun_syntax());
  const auto get_value = [&](const char* name, const char* variable) {
    const auto option = std::ranges::find(options.rbegin(), options.rend(), name, &LauncherOption::name);
    return option != options.rend() ? option->value
                                    : os::find_variable(command.environment, variable).value_or("");
  };
  // "N" or "MIN:MAX".
  const std::string node_range = get_value("nnodes", "PET_NNODES");
  if (os::parse_integer<size_t>(node_range.substr(node_range.find(':') + 1)).value_or(1) <= 1) return {};
  LaunchHosts launch{find_batch_hosts(command.environment),
                     os::parse_integer<size_t>(node_range.substr(0, node_range.find(':'))).value_or(0)};
  // The endpoint of any other backend is a server, such as etcd, and not a node of the job.
  if (const std::string backend = get_value("rdzv-backend", "PET_RDZV_BACKEND");
      launch.hosts.empty() && (backend.empty() || backend == "static" || backend == "c10d")) {
    const std::string endpoint = get_value("rdzv-endpoint", "PET_RDZV_ENDPOINT");
    launch.hosts = parse_host_list(endpoint.empty() ? get_value("master-addr", "PET_MASTER_ADDR") : endpoint);
  }
  return launch;
}

}  // namespace

LaunchKind classify_launcher_name(std::string_view name) {
  static const std::pair<analysis::Regex, LaunchKind> kinds[] = {
      {analysis::Regex(R"(mpi(run|exec)(\.(openmpi|mpich|hydra|real))?|[op]rterun|oshrun)"), LaunchKind::mpi},
      {analysis::Regex(R"(torchrun|torch\.distributed\.(run|launch))"), LaunchKind::torchrun},
      {analysis::Regex("ssh|pdsh|clush"), LaunchKind::remote_shell},
      {analysis::Regex("pbsdsh|pbs_tmrsh"), LaunchKind::batch_shell},
      {analysis::Regex("blaunch|jsrun|aprun|flux|flux-job"), LaunchKind::task_launcher}};
  for (const auto& [pattern, kind] : kinds) {
    if (pattern.matches_fully(name)) return kind;
  }
  return LaunchKind::none;
}

LaunchKind LaunchCommand::get_kind() const {
  const std::span<const std::string> words = find_launcher_words(arguments);
  return words.empty() ? LaunchKind::none : classify_launcher_name(os::get_file_name(words.front()));
}

LaunchHosts find_launch_hosts(const LaunchCommand& command) {
  switch (command.get_kind()) {
    case LaunchKind::none:
      return {};
    case LaunchKind::mpi:
      return {find_mpi_hosts(command)};
    case LaunchKind::torchrun:
      return find_torchrun_hosts(command);
    default:
      return {find_batch_hosts(command.environment)};
  }
}

std::optional<std::string> find_hydra_proxy_host(const LaunchCommand& command) {
  static const analysis::Regex proxy(R"("?(.*/)?hydra_(pmi|bstrap)_proxy"?)");
  const std::span<const std::string> words = find_launcher_words(command.arguments);
  if (command.get_kind() == LaunchKind::mpi) return std::nullopt;
  for (size_t index = 2; index < words.size(); ++index) {
    if (proxy.matches_fully(words[index]) && is_valid_host(words[index - 1])) return words[index - 1];
  }
  return std::nullopt;
}

HostList find_batch_hosts(const std::vector<std::string>& environment) {
  static const analysis::Regex slot_count(R"(\s+\d+(\s|$))");
  const auto get_value = [&](const char* name) { return os::find_variable(environment, name).value_or(""); };
  if (const std::string path = get_value("PBS_NODEFILE"); !path.empty()) return read_host_file(path);
  // "HOST COUNT HOST COUNT...". LSF omits LSB_HOSTS, which has a word for each slot, in a large job.
  if (const std::string pairs = get_value("LSB_MCPU_HOSTS"); !pairs.empty())
    return parse_host_list(slot_count.replace_all(pairs, " "));
  if (const std::string path = get_value("LSB_DJOB_HOSTFILE"); !path.empty()) return read_host_file(path);
  return parse_host_list(get_value("LSB_HOSTS"));
}

HostList list_mentioned_hosts(const std::vector<LaunchCommand>& commands) {
  HostList hosts;
  // Each file is read with a timeout, but a campaign can have a thousand commands.
  const Deadline deadline = make_deadline(10s);
  const auto add_hosts = [&](const auto& find_hosts) {
    try {
      if (Clock::now() < deadline) append_new_hosts(hosts, find_hosts());
    } catch (const std::runtime_error&) {
      // The launcher reports its own invalid input.
    }
  };
  for (const LaunchCommand& command : commands) {
    add_hosts([&] { return find_batch_hosts(command.environment); });
    const std::vector<std::string> words = split_shell_words(command.arguments);
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (classify_launcher_name(os::get_file_name(*word)) == LaunchKind::none) continue;
      add_hosts([&] {
        return find_launch_hosts({{word, words.end()}, command.environment, command.working_directory}).hosts;
      });
    }
  }
  return hosts;
}

}  // namespace hangtrap::harness::ssh
