#pragma once

#include <sys/resource.h>

#include "os/process/procfs.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// Allows cores, and keeps them small: gcore stores each thread's whole stack.
inline StringList allow_cores(const StringList& command) {
  return StringList{"sh", "-c", R"sh(ulimit -c "$(ulimit -Hc)"; ulimit -s 512; exec "$@")sh", "sh"} + command;
}

inline void require_kernel_cores() {
  rlimit limit{};
  ::getrlimit(RLIMIT_CORE, &limit);
  const std::string pattern = read_file_or_empty("/proc/sys/kernel/core_pattern");
  if (!pattern.starts_with("core") || pattern.find('/') != std::string::npos ||
      limit.rlim_max != RLIM_INFINITY)
    skip_test("the kernel does not write cores into the working directory");
}

/// Waits for `target` to die, and renames its core to `name`, which must not start with "core".
inline std::string collect_kernel_core(ChildProcess& target, const std::string& name) {
  target.wait_for_exit();
  run_shell("mv core* " + name);
  return name;
}

/// `writer` is "kernel", which terminates `target`, "gcore" or "hangtrap". Returns `name`.
inline std::string dump_core(ChildProcess& target, const std::string& writer,
                             const std::string& name = "dump") {
  const std::string pid = target.get_pid_string();
  if (writer == "kernel") {
    require_kernel_cores();
    ::kill(target.get_pid(), SIGABRT);
    return collect_kernel_core(target, name);
  }
  run_shell(writer == "gcore" ? "gdb -nx -batch -readnever -p " + pid + " -ex 'gcore " + name + "'"
                              : hangtrap_program + " attach --save-core --out saved " + pid +
                                    "; mv saved/cores/core." + pid + ' ' + name + "; rm -r saved");
  return name;
}

inline json read_core_stacks(const StringList& arguments) {
  return run_hangtrap(StringList{"stacks", "--json", "--core"} + arguments).parse_json();
}

/// The output directory is "diagnosed".
inline json diagnose_core_files(const StringList& arguments) {
  std::filesystem::remove_all("diagnosed");
  return run_hangtrap(StringList{"attach", "--json", "--out", "diagnosed", "--core"} + arguments)
      .parse_json();
}

/// Waits until `count` threads of `target` are blocked in a futex call, and no thread runs.
inline void wait_for_futex_waits(const ChildProcess& target, size_t count) {
  wait_until([&] {
    size_t waiting_count = 0;
    for (const auto& task :
         std::filesystem::directory_iterator(os::make_proc_path(target.get_pid(), "task"))) {
      const std::string call = read_file_or_empty(task.path() / "syscall");
      if (call.starts_with("running")) return false;
      waiting_count += call.starts_with("202 ") ? 1 : 0;
    }
    return waiting_count >= count;
  });
}

/// Returns the distinct consecutive program counters of each thread, by thread id.
inline std::map<pid_t, std::vector<uint64_t>> list_frame_addresses(const json& stacks) {
  std::map<pid_t, std::vector<uint64_t>> addresses;
  for (const json& thread : stacks.at("processes").at(0).at("threads")) {
    std::vector<uint64_t>& list = addresses[thread["tid"]];
    for (const json& frame : thread["frames"]) {
      const uint64_t address = std::stoull(frame["pc"].get<std::string>(), nullptr, 16);
      if (frame.value("origin", "") != "inferred" && (list.empty() || list.back() != address))
        list.push_back(address);
    }
  }
  return addresses;
}

/// The same for gdb. It omits the frames of tail calls, which gdb derives from debug information.
inline std::map<pid_t, std::vector<uint64_t>> list_gdb_frame_addresses(const std::string& program,
                                                                       const std::string& core) {
  write_file("frames.py", R"(
import json
gdb.execute("set backtrace past-main on")
threads = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, addresses = gdb.newest_frame(), threads.setdefault(thread.ptid[1], [])
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME and addresses[-1:] != [frame.pc()]:
            addresses.append(frame.pc())
        frame = frame.older()
with open("frames.json", "w") as file:
    json.dump(list(threads.items()), file)
)");
  run_shell("rm -f frames.json; gdb -nx -batch -x frames.py " + program + ' ' + core);
  return json::parse(read_file_or_empty("frames.json")).get<std::map<pid_t, std::vector<uint64_t>>>();
}

}  // namespace hangtrap::test
