#include "harness/launchers/container_clients.hpp"

#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

const std::string container_client_regex = "(docker(-compose)?|podman(-remote)?|nerdctl|crictl|kubectl)";

[[noreturn]] void throw_container_client_error(std::string_view client, std::string_view advice) {
  throw std::runtime_error(
      fmt::format("{} only asks a daemon to start the program, so hangtrap would monitor and terminate the "
                  "wrong process. {}",
                  client, advice));
}

std::string format_container_advice(std::string_view client) {
  const std::string directory = os::get_installation_directory();
  return client == "kubectl" ? fmt::format(
                                   "Run hangtrap inside: kubectl cp {} POD:/tmp/hangtrap && kubectl exec POD "
                                   "-- /tmp/hangtrap/hangtrap run --out /tmp/results -- COMMAND",
                                   directory)
                             : fmt::format(
                                   "Run hangtrap inside: {} run --cap-add SYS_PTRACE -v {}:/hangtrap:ro -v "
                                   "\"$PWD\":/out IMAGE /hangtrap/hangtrap run --out /out/results -- COMMAND",
                                   client.starts_with("podman") ? "podman" : "docker", directory);
}

}  // namespace

void reject_container_client(const std::vector<std::string>& command) {
  static const analysis::Regex client(container_client_regex);
  static const analysis::Regex wrapper(
      "sudo|doas|env|timeout|nice|nohup|time|stdbuf|taskset|numactl|srun|sg|(ba|da|z)?sh");
  static const analysis::Regex client_invocation(R"((^|[\s/;&|(]))" + container_client_regex +
                                                 R"(( [^;&|\n]*)? (run|exec|start|attach|up|debug)\b)");
  if (command.empty()) return;
  std::optional<std::string_view> found = os::get_file_name(command.front());
  const std::string line = fmt::format("{}", fmt::join(command, " "));
  if (!client.matches_fully(*found))
    found = client.find_first(wrapper.matches_fully(*found) ? client_invocation.find_first(line).value_or("")
                                                            : "");
  if (found) throw_container_client_error(*found, format_container_advice(*found));
}

void reject_container_client(pid_t process) {
  static const analysis::Regex client(container_client_regex);
  const auto stat =
      os::run_with_timeout(1s, [process] { return os::read_stat(process); }).value_or(std::nullopt);
  if (stat && client.matches_fully(stat->name))
    throw_container_client_error(
        stat->name,
        "On the machine where it runs, give the program's own process id, which 'docker top CONTAINER' "
        "shows; or run hangtrap inside the container");
}

}  // namespace hangtrap::harness
