#include "os/process/procfs.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "os/files/file_io.hpp"
#include "os/process/task_flags.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {

std::string make_proc_path(pid_t id, std::string_view entry) {
  return ("/proc/" + std::to_string(id) + '/').append(entry);
}

std::string get_descriptor_path(int descriptor) {
  return make_proc_path(::getpid(), "fd/" + std::to_string(descriptor));
}

Result<std::string> read_descriptor_target(pid_t task, int descriptor) {
  return read_link(make_proc_path(task, "fd/" + std::to_string(descriptor)));
}

std::string read_boot_id(const std::string& sysroot) {
  for (const std::string& root : {sysroot, std::string()}) {
    const auto file = open_regular_file(root + "/proc/sys/kernel/random/boot_id");
    if (const auto text = file ? read_at(file->get(), 0, 64) : file.error())
      return std::string(trim_whitespace(*text));
  }
  return "";
}

std::optional<TaskStat> parse_stat(std::string_view text) {
  // The name can contain spaces, parentheses and newlines.
  const size_t open = text.find('(');
  const size_t close = text.rfind(") ");
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) return std::nullopt;
  std::string_view rest = text.substr(close + 2);
  std::array<std::string_view, 23> field;  // numbered as in proc(5)
  for (size_t index = 3; index < field.size(); ++index) field[index] = take_until(rest, ' ');
  const auto number = [&](size_t index) { return parse_integer<uint64_t>(field[index]).value_or(0); };
  if (field[3].size() != 1 || field[22].empty()) return std::nullopt;

  constexpr uint64_t exiting_flag = 0x4;
  constexpr uint64_t nanoseconds_per_tick = 10'000'000;
  return TaskStat{
      .name = std::string(text.substr(open + 1, close - open - 1)),
      .state = field[3][0],
      .parent = static_cast<pid_t>(number(4)),
      .start_ticks = number(22),
      .cpu_time = std::chrono::nanoseconds((number(14) + number(15)) * nanoseconds_per_tick),
      .system_time = std::chrono::nanoseconds(number(15) * nanoseconds_per_tick),
      .child_fault_count = number(11),
      .child_cpu_time = std::chrono::nanoseconds((number(16) + number(17)) * nanoseconds_per_tick),
      .forked_without_exec = (number(9) & fork_without_exec_flag) != 0,
      .exiting = (number(9) & exiting_flag) != 0};
}

std::optional<TaskStat> read_stat(pid_t id) {
  const auto text = read_file(make_proc_path(id, "task/" + std::to_string(id) + "/stat"));
  return text ? parse_stat(*text) : std::nullopt;
}

std::chrono::milliseconds get_time_since_boot() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::seconds(time.tv_sec) +
                                                       std::chrono::nanoseconds(time.tv_nsec));
}

std::optional<BlockedThreadState> parse_syscall(std::string_view text) {
  text = trim_whitespace(text);
  const auto number = parse_integer<long>(take_until(text, ' '));
  if (!number) return std::nullopt;
  bool complete = true;
  const auto next = [&] {
    const auto value = parse_integer<uint64_t>(take_until(text, ' '), 16);
    complete = complete && value;
    return value.value_or(0);
  };
  BlockedThreadState blocked;
  if (*number >= 0) {
    blocked.call = SystemCall{*number};
    for (uint64_t& argument : blocked.call->arguments) argument = next();
  }
  blocked.stack_pointer = next();
  blocked.program_counter = next();
  return complete ? std::optional(blocked) : std::nullopt;
}

std::vector<Mapping> parse_maps(std::string_view text) {
  std::vector<Mapping> maps;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    const auto start = parse_integer<uint64_t>(take_until(line, '-'), 16);
    const auto end = parse_integer<uint64_t>(take_until(line, ' '), 16);
    const std::string_view access = take_until(line, ' ');
    const auto offset = parse_integer<uint64_t>(take_until(line, ' '), 16);
    take_until(line, ' ');
    const auto inode = parse_integer<uint64_t>(take_until(line, ' '));
    if (!start || !end || !offset || !inode || access.size() != 4 || *end <= *start) continue;
    // A map that changes while it is read can repeat a range; the later line is the newer.
    while (!maps.empty() && maps.back().end > *start) maps.pop_back();

    const bool deleted = remove_deleted_suffix(line);
    maps.push_back({*start, *end, *offset, *inode, access[0] == 'r', access[2] == 'x', deleted,
                    std::string(trim_whitespace(line, " "))});
  }
  return maps;
}

const Mapping* find_mapping(const std::vector<Mapping>& maps, uint64_t address) {
  const auto found = std::ranges::upper_bound(maps, address, {}, &Mapping::end);
  return found != maps.end() && found->start <= address ? &*found : nullptr;
}

std::vector<std::string> parse_kernel_stack(std::string_view text) {
  std::vector<std::string> functions;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');  // "[<0>] function+0x1f/0x40 [module]"
    take_until(line, ' ');
    if (!line.empty()) functions.emplace_back(take_until(line, '+'));
  }
  return functions;
}

std::vector<std::string> split_at_nul(std::string_view text) {
  std::vector<std::string> strings;
  while (!text.empty()) strings.emplace_back(take_until(text, '\0'));
  return strings;
}

std::optional<pid_t> parse_namespace_pid(std::string_view status) {
  const std::string_view ids = find_field_value(status, "NSpid").value_or("");
  return parse_integer<pid_t>(ids.substr(ids.rfind('\t') + 1));
}

bool is_signal_in_mask(std::string_view status, std::string_view mask_name, int signal) {
  return (parse_integer<uint64_t>(find_field_value(status, mask_name).value_or(""), 16).value_or(0) >>
              (signal - 1) &
          1) != 0;
}

std::optional<uid_t> parse_real_uid(std::string_view status) {
  std::string_view users = find_field_value(status, "Uid").value_or("");
  return parse_integer<uid_t>(take_until(users, '\t'));
}

bool remove_deleted_suffix(std::string_view& path) {
  constexpr std::string_view suffix = " (deleted)";
  if (!path.ends_with(suffix)) return false;
  path.remove_suffix(suffix.size());
  return true;
}

std::string read_proc_entry(pid_t id, std::string_view entry) {
  auto text = read_file(make_proc_path(id, entry));
  return text ? std::move(*text) : std::string();
}

std::string get_host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

}  // namespace hangtrap::os
