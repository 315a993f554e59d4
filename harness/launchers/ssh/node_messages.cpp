#include "harness/launchers/ssh/node_messages.hpp"

#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

constexpr std::string_view message_header = "hangtrap node message ";
constexpr std::string_view end_field_name = "end";
constexpr std::string_view file_field_prefix = "file:";

class MessageWriter {
 public:
  template <class Value>
  void add_field(std::string_view name, const Value& value) {
    const std::string content = fmt::format("{}", value);
    bytes_.append(fmt::format("{} {}\n", name, content.size())).append(content);
  }

  void add_processes(const std::set<ProcessId>& processes) {
    for (const ProcessId& process : processes)
      add_field("process", fmt::format("{} {}", process.pid, process.start_ticks));
  }

  std::string finish_message() {
    add_field(end_field_name, "");
    return std::move(bytes_);
  }

 private:
  std::string bytes_ = fmt::format("\n{}{}\n", message_header, HANGTRAP_VERSION);
};

struct MessageFields {
  std::vector<std::pair<std::string_view, std::string_view>> fields;
  bool is_complete = false;
};

MessageFields split_message(std::string_view bytes) {
  const size_t header_start = bytes.find(message_header);
  if (header_start == std::string_view::npos) throw std::runtime_error("the message has no header");
  bytes.remove_prefix(header_start + message_header.size());
  if (os::take_until(bytes, '\n') != HANGTRAP_VERSION)
    throw VersionMismatchError("the message is from another version of hangtrap than " HANGTRAP_VERSION);
  MessageFields message;
  while (!message.is_complete && bytes.find('\n') != std::string_view::npos) {
    std::string_view line = os::take_until(bytes, '\n');
    const std::string_view name = os::take_until(line, ' ');
    const auto size = os::parse_integer<size_t>(line);
    if (!size || *size > bytes.size()) break;
    message.is_complete = name == end_field_name;
    message.fields.emplace_back(name, bytes.substr(0, *size));
    bytes.remove_prefix(*size);
  }
  return message;
}

template <class Number>
Number parse_field_number(std::string_view text) {
  const auto number = os::parse_integer<Number>(text);
  if (!number) throw std::runtime_error("a numeric field of the message is invalid");
  return *number;
}

Duration parse_field_duration(std::string_view text) {
  constexpr uint64_t max_milliseconds = uint64_t{1} << 42;
  return Duration(std::min(parse_field_number<uint64_t>(text), max_milliseconds));
}

ProcessId parse_process_field(std::string_view text) {
  const auto pid = parse_field_number<pid_t>(os::take_until(text, ' '));
  return {pid, parse_field_number<uint64_t>(text)};
}

}  // namespace

std::string read_machine_id() {
  const auto pid_namespace = os::read_link("/proc/self/ns/pid");
  return fmt::format("{} {} {}", os::read_boot_id(""), os::get_host_name(),
                     pid_namespace ? *pid_namespace : "");
}

std::string encode_request(const NodeRequest& request) {
  MessageWriter writer;
  if (request.action == NodeAction::terminate) writer.add_field("terminate", "");
  writer.add_field("node", request.node_name);
  writer.add_field("machine", read_machine_id());
  for (const ProcessSelector& selector : request.selection.selectors) {
    writer.add_field(selector.is_exclusive ? "exclusive-selector" : "selector", selector.command_pattern);
    for (const std::string& pattern : selector.variable_patterns) writer.add_field("variable", pattern);
  }
  if (const auto& start_time = request.selection.start_time)
    writer.add_field("age", std::max(os::get_time_since_boot() - *start_time, Duration()).count());
  for (const pid_t pid : request.selection.excluded_processes) writer.add_field("excluded", pid);
  writer.add_field("window", request.options.sampling_window.count());
  writer.add_field("sysroot", request.options.sysroot);
  if (request.options.use_debuginfod) writer.add_field("debuginfod", request.debuginfod_urls);
  for (const std::string& text : request.rule_texts) writer.add_field("rules", text);
  writer.add_processes(request.known_processes);
  writer.add_field("grace-period", request.grace_period.count());
  writer.add_field("exit-timeout", request.exit_timeout.count());
  return writer.finish_message();
}

NodeRequest decode_request(std::string_view bytes) {
  const MessageFields message = split_message(bytes);
  // A selector that lacks one of its conditions would select too much.
  if (!message.is_complete) throw std::runtime_error("the request is incomplete");
  NodeRequest request;
  std::vector<ProcessSelector>& selectors = request.selection.selectors;
  bool is_same_machine = false;
  for (const auto& [name, content] : message.fields) {
    if (name == "terminate") request.action = NodeAction::terminate;
    if (name == "node") request.node_name = content;
    if (name == "machine") is_same_machine = content == read_machine_id();
    if (name == "selector" || name == "exclusive-selector")
      selectors.push_back({{}, std::string(content), name == "exclusive-selector"});
    if (name == "variable" && !selectors.empty()) selectors.back().variable_patterns.emplace_back(content);
    if (name == "age")
      request.selection.start_time = os::get_time_since_boot() - parse_field_duration(content);
    if (name == "excluded" && is_same_machine)
      request.selection.excluded_processes.push_back(parse_field_number<pid_t>(content));
    if (name == "window") request.options.sampling_window = parse_field_duration(content);
    if (name == "sysroot") request.options.sysroot = content;
    if (name == "debuginfod") {
      request.options.use_debuginfod = true;
      request.debuginfod_urls = content;
    }
    if (name == "rules") request.rule_texts.emplace_back(content);
    if (name == "process") request.known_processes.insert(parse_process_field(content));
    if (name == "grace-period") request.grace_period = parse_field_duration(content);
    if (name == "exit-timeout") request.exit_timeout = parse_field_duration(content);
  }
  return request;
}

std::string encode_response(const NodeResponse& response) {
  MessageWriter writer;
  writer.add_field("machine", response.machine_id);
  writer.add_processes(response.owned_processes);
  if (response.has_survivors) writer.add_field("survivors", "");
  for (const NamedFile& file : response.files)
    writer.add_field(std::string(file_field_prefix) + file.name, file.content);
  return writer.finish_message();
}

NodeResponse decode_response(std::string_view bytes) {
  static const analysis::Regex file_name(R"(snapshot\.json|node\.json|mpi-progress|dumps/\w+\.txt)");
  const MessageFields message = split_message(bytes);
  NodeResponse response{.is_complete = message.is_complete};
  for (const auto& [name, content] : message.fields) {
    if (name == "machine") response.machine_id = content;
    if (name == "process") response.owned_processes.insert(parse_process_field(content));
    if (name == "survivors") response.has_survivors = true;
    if (!name.starts_with(file_field_prefix)) continue;
    const std::string_view path = name.substr(file_field_prefix.size());
    if (!file_name.matches_fully(path)) throw std::runtime_error("the response has an unexpected file");
    response.files.push_back({std::string(path), std::string(content)});
  }
  return response;
}

}  // namespace hangtrap::harness::ssh
