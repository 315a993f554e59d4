#include "reports/text/child_command_text.hpp"

#include <fmt/format.h>

#include "evidence/quoting.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_child_command_count = 3;
constexpr size_t max_child_command_length = 400;

/// Omits the arguments that exceed `max_child_command_length`.
std::string format_child_command(const CommandLine& arguments) {
  std::string command;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string word = quote_for_shell(arguments[index]);
    if (command.size() + word.size() > max_child_command_length)
      return fmt::format("{} ... ({} more)", command, arguments.size() - index);
    command += ' ' + word;
  }
  return command;
}

}  // namespace

std::vector<std::string> describe_child_commands(const Snapshot& snapshot) {
  std::vector<std::string> lines;
  for (const Process& process : snapshot.get_processes()) {
    const bool is_root_cause = snapshot.is_on_first_node(process) &&
                               std::ranges::count(snapshot.diagnosis.value().root_cause_threads, process.pid,
                                                  &ThreadLocation::pid) != 0;
    if (is_root_cause && lines.size() < max_child_command_count && !process.arguments.empty() &&
        process.arguments != snapshot.get_processes().front().arguments)
      lines.push_back(
          fmt::format("Command of process {}:{}", process.pid, format_child_command(process.arguments)));
  }
  return lines;
}

}  // namespace hangtrap::reports
