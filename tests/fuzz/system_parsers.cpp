// Parsers for text from the kernel, drivers, Slurm and the monitored program.

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "analysis/diagnosis/failure_message.hpp"
#include "capture/device/collector/parsers.hpp"
#include "capture/process/rank_variables.hpp"
#include "capture/process/zombie_children.hpp"
#include "capture/system/kernel_log_formats.hpp"
#include "capture/system/kernel_log_limit.hpp"
#include "capture/system/kernel_log_reader.hpp"
#include "capture/system/library_info_cache.hpp"
#include "evidence/quoting.hpp"
#include "harness/launchers/slurm/job_gpus.hpp"
#include "harness/launchers/slurm/slurm_commands.hpp"
#include "harness/run/output_matcher.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/elf/fortran_names.hpp"
#include "tests/fuzz/parser_properties.hpp"
#include "tests/support/shipped_rules.hpp"
#include "watchdog/progress/heartbeat.hpp"
#include "watchdog/progress/output_classifier.hpp"

namespace hangtrap::fuzz {
namespace {

const analysis::Rules& get_cached_rules() {
  static const analysis::Rules shipped = test::load_shipped_rules();
  return shipped;
}

bool check_stat(std::string_view bytes) {
  const auto with_fuzzed_name =
      os::parse_stat(fmt::format("7 ({}) D 3 7 7 0 -1 64 0 0 0 0 5 5 0 0 20 0 1 0 99 0\n", bytes));
  require_property(with_fuzzed_name && with_fuzzed_name->name == bytes && with_fuzzed_name->state == 'D' &&
                       with_fuzzed_name->parent == 3 && with_fuzzed_name->start_ticks == 99,
                   "a task's name can be any bytes");
  const auto stat = os::parse_stat(bytes);
  require_property(!stat || has_substring(bytes, fmt::format("({}) {} ", stat->name, stat->state)),
                   "name and state are in the text");
  return stat.has_value();
}

bool check_exit_status(std::string_view bytes) {
  const std::string fields = fmt::format("{}", fmt::join(std::vector<int>(48), " "));
  require_property(capture::parse_exit_status(fmt::format("7 ({}) Z {} 9\n", bytes, fields)) == 9,
                   "the exit status does not depend on the task's name");
  return capture::parse_exit_status(bytes).has_value();
}

bool check_fortran_name(std::string_view bytes) {
  const auto name = symbolizer::demangle_fortran_name(bytes);
  if (!name || symbolizer::is_fortran_main_program(*name)) return name.has_value();
  const std::string_view first_identifier = std::string_view(*name).substr(0, name->find_first_of(": "));
  require_property(!first_identifier.empty() && has_substring(bytes, first_identifier),
                   "a demangled name starts with an identifier of the symbol");
  return true;
}

bool check_syscall(std::string_view bytes) {
  const auto blocked = os::parse_syscall(bytes);
  if (!blocked) return false;
  const std::string call =
      blocked->call ? fmt::format("{} {:#x}", blocked->call->number, fmt::join(blocked->call->arguments, " "))
                    : "-1";
  require_property(os::parse_syscall(fmt::format("{} {:#x} {:#x}\n", call, blocked->stack_pointer,
                                                 blocked->program_counter)) == blocked,
                   "a system call line round-trips");
  return true;
}

bool check_maps(std::string_view bytes) {
  const std::vector<os::Mapping> maps = os::parse_maps(bytes);
  uint64_t previous_end = 0;
  for (const os::Mapping& mapping : maps) {
    require_property(previous_end <= mapping.start && mapping.start < mapping.end,
                     "mappings ascend and do not overlap");
    require_property(os::find_mapping(maps, mapping.start) == &mapping &&
                         os::find_mapping(maps, mapping.end - 1) == &mapping &&
                         os::find_mapping(maps, mapping.end) != &mapping,
                     "a mapping is found by its own addresses alone");
    require_property(has_substring(bytes, mapping.path) && !has_substring(mapping.path, "\n"),
                     "a path is part of one line");
    previous_end = mapping.end;
  }
  return !maps.empty();
}

bool check_task_files(std::string_view bytes) {
  const std::vector<std::string> strings = os::split_at_nul(bytes);
  require_property(fmt::format("{}", fmt::join(strings, "\0"s)) ==
                       bytes.substr(0, bytes.size() - (bytes.ends_with('\0') ? 1 : 0)),
                   "a command line is split without loss");
  const std::vector<std::string> functions = os::parse_kernel_stack(bytes);
  for (const std::string& function : functions)
    require_property(has_substring(bytes, function) && function.find_first_of("+\n") == std::string::npos,
                     "a kernel frame is a bare name");
  const auto id = os::parse_namespace_pid(bytes);
  require_property(
      !id || (has_substring(bytes, "NSpid") && has_substring(bytes, std::to_string(std::abs(int64_t{*id})))),
      "an id is in the text");
  const auto rank_info = capture::parse_rank_variables(strings);
  require_property(
      !rank_info || (rank_info->rank <= 10'000'000 && has_substring(bytes, std::to_string(rank_info->rank))),
      "a rank is in the text");
  return id || rank_info || !functions.empty();
}

/// Files are separated by form feeds. The first line of each has its allow-list label, then '|' and the names
/// that its wildcards matched.
std::vector<collector::CollectedFile> parse_readings(std::string_view bytes) {
  std::vector<collector::CollectedFile> readings;
  while (!bytes.empty()) {
    std::string_view content = os::take_until(bytes, '\f');
    std::string_view names = os::take_until(content, '\n');
    const auto entry = std::ranges::find(collector::get_allow_list(), os::take_until(names, '|'),
                                         &collector::AllowedFile::label);
    if (entry == collector::get_allow_list().end()) continue;
    collector::CollectedFile& reading = readings.emplace_back(collector::CollectedFile{
        &*entry, {}, "0000:63:00.0", 7, std::string(content.substr(0, entry->max_size))});
    for (auto wildcard_count = std::ranges::count(entry->path, '*'); wildcard_count > 0; --wildcard_count)
      reading.match.names.emplace_back(os::take_until(names, '|'));
  }
  return readings;
}

bool check_driver_files(std::string_view bytes) {
  const std::vector<collector::CollectedFile> readings = parse_readings(bytes);
  SystemState state{.devices = {{"amdgpu", "0000:63:00.0"}}};
  collector::add_device_properties(state, readings);
  const Device& device = state.devices.at(0);
  require_property(state.devices.size() == 1 && has_substring(bytes, device.name),
                   "properties add no device and no name that is not in the input");
  require_property(!device.memory_used || has_substring(bytes, std::to_string(*device.memory_used)),
                   "a size is in the text");
  for (const Setting& fact : device.properties) {
    require_property(
        !fact.name.starts_with("process ") || !has_substring('\n' + fact.value, "\ndrm-client-name:"),
        "drm-client-name is omitted");
  }
  const Machine machine = collector::parse_machine_info({"scratch/nothing", {}}, readings);
  require_property(has_substring(bytes, machine.os) && has_substring(bytes, machine.cpu),
                   "system and processor are named in the text");
  const auto boot = collector::parse_machine_info(
      {"scratch/nothing", {}},
      parse_readings(fmt::format("boot parameters\n{} password=zanzibar", bytes.substr(0, 200))));
  require_property(has_substring(bytes, "zanzibar") || has_substring(bytes, "\f") ||
                       !has_substring(boot.properties.at(0).value, "zanzibar"),
                   "a password in the boot parameters is redacted");
  return !device.properties.empty() || !state.drivers.empty() || !machine.properties.empty();
}

bool check_kfd_topology(std::string_view bytes) {
  const std::vector<collector::CollectedFile> readings = parse_readings(bytes);
  std::vector<Device> devices{{"amdgpu", "0000:63:00.0"}};
  collector::add_kfd_topology(devices, readings);
  require_property(devices.size() <= readings.size() + 1 && devices[0].pci == "0000:63:00.0",
                   "each further GPU has a file");
  for (const Device& device : devices) {
    require_property(device.kfd_node || &device == devices.data(), "a further GPU is a node");
    require_property(std::ranges::count(devices, device.kfd_node, &Device::kfd_node) == 1,
                     "a node is one GPU");
    require_property(device.isa.empty() || device.isa.starts_with("gfx"), "an architecture is AMD's");
    for (const GpuProcess& holder : device.processes)
      require_property(holder.memory_bytes > 0U, "a holder holds memory");
  }
  return devices.back().kfd_node.has_value();
}

/// A device's uevent, pci.ids and dpkg's status, separated by form feeds.
bool check_inventory(std::string_view bytes) {
  const std::string_view uevent = os::take_until(bytes, '\f');
  const std::string_view pci_ids = os::take_until(bytes, '\f');
  write_scratch_file("machine/sys/class/drm/card0/device/uevent", uevent);
  write_scratch_file("machine/var/lib/dpkg/status", bytes);
  const collector::Sysroot root{"scratch/machine", make_deadline(1h)};
  std::vector<MissingEvidence> missing_evidence;
  const std::vector<collector::Gpu> gpus = collector::find_gpus(root, missing_evidence);
  require_property(gpus.size() <= 1, "one card is one GPU");
  for (const collector::Gpu& gpu : gpus) {
    require_property(has_substring(uevent, gpu.pci) && has_substring(uevent, gpu.driver),
                     "address and driver are in the text");
    const std::string name = collector::get_gpu_name(gpu, pci_ids);
    require_property(name.size() == gpu.ids.size() || has_substring(pci_ids, name),
                     "a name is the ids, or from the list");
  }
  const std::vector<Package> packages = collector::find_packages(root, {}, missing_evidence);
  for (const Package& package : packages)
    require_property(has_substring(bytes, package.name) && has_substring(bytes, package.version),
                     "a package is in the list");
  return !gpus.empty() || !packages.empty();
}

bool check_kernel_log(std::string_view bytes) {
  write_scratch_file("machine/dev/kmsg", bytes);
  std::vector<KernelLogLine> lines;
  capture::KernelLogReader("scratch/machine", get_cached_rules()).read_new_lines(lines, 1ms);
  require_property(lines.size() <= capture::max_kernel_log_line_count, "the line count is limited");
  for (const KernelLogLine& line : lines) {
    require_property(
        has_substring(bytes, line.text.substr(0, line.text.find(' '))) && !has_substring(line.text, "\n"),
        "a line is one record of the log");
    require_property(line.event.empty() == line.matched_text.empty(),
                     "a known line has a gist, and no other");
    require_property(has_substring(line.text, line.matched_text.substr(0, line.matched_text.find(" ... "))) &&
                         has_substring(line.text, line.pci.substr(0, 10)),
                     "gist and address are in the line");
  }
  return std::ranges::any_of(lines, [](const KernelLogLine& line) { return !line.event.empty(); });
}

bool check_boot_log(std::string_view bytes) {
  bool has_level = false;
  for (const auto& records : {capture::parse_journal_export(bytes), capture::parse_pstore_log(bytes)}) {
    for (const capture::KernelLogRecord& record : records) {
      require_property(
          !record.text.empty() && record.text.size() <= bytes.size() && !has_substring(record.text, "\n"),
          "a record is one line of text from the log");
      require_property(record.level.value_or(0) <= 7, "a level is a syslog level");
      has_level = has_level || record.level;
    }
  }
  return has_level;
}

/// `bytes` is the output of squeue, "scontrol show hostnames" and "scontrol show step", separated by form
/// feeds.
bool check_slurm(std::string_view bytes) {
  std::string_view rest = bytes;
  for (const char* output_name : {"jobs", "hostnames", "steps"})
    write_scratch_file("slurm/"s + output_name, os::take_until(rest, '\f'));
  for (const auto& [command, script] :
       {std::pair("squeue", "exec /bin/cat scratch/slurm/jobs"),
        std::pair(
            "scontrol",
            "[ $1 = show ] && exec /bin/cat scratch/slurm/hostnames; exec /bin/cat scratch/slurm/steps")})
    ::chmod(write_scratch_file("slurm/"s + command, "#!/bin/sh\n"s + script).c_str(), 0700);
  const std::string path = std::getenv("PATH");
  ::setenv("PATH", std::filesystem::absolute("scratch/slurm").c_str(), 1);
  const auto job_step = try_parse([] { return harness::slurm::resolve_job_step("123.0"); });
  ::setenv("PATH", path.c_str(), 1);
  if (!job_step) return false;
  require_property(has_substring(bytes, job_step->job + " RUNNING") && job_step->step == "0",
                   "the job runs, and the step is that asked for");
  for (const std::string& node : job_step->nodes)
    require_property(has_substring(bytes, node) && !has_substring(node, "\n"), "a node is in the list");
  return true;
}

bool check_slurm_job_gpus(std::string_view bytes) {
  std::vector<std::string> lines;
  for (std::string_view rest = bytes; !rest.empty();) lines.emplace_back(os::take_until(rest, '\n'));
  const auto gpu_count = harness::slurm::parse_min_gpus_per_node(lines, "123");
  if (!gpu_count) return false;
  require_property(has_substring(bytes, "JobId=123 "), "the record is that of the job");
  require_property(*gpu_count == 0 || has_substring(bytes, "(IDX"), "a GPU count is from an allocation");
  lines.insert(lines.end(), {"JobId=123 ", "Nodes=n9 GRES="});
  require_property(harness::slurm::parse_min_gpus_per_node(lines, "123") == 0U,
                   "a node without GPUs is the minimum");
  return *gpu_count != 0;
}

bool check_heartbeat(std::string_view bytes) {
  const watchdog::Heartbeat heartbeat = watchdog::parse_heartbeat(bytes);
  require_property(heartbeat.phase.name.size() <= 100 && has_substring(bytes, heartbeat.phase.name),
                   "a phase is a short part of the line");
  require_property(
      !heartbeat.phase.iteration || has_substring(bytes, std::to_string(*heartbeat.phase.iteration)),
      "an iteration is in the line");
  require_property(!heartbeat.timeout || (has_substring(bytes, "within=") && *heartbeat.timeout > 0ms),
                   "a within value is positive and is in the line");
  const watchdog::Heartbeat full = watchdog::parse_heartbeat(fmt::format("{} 17 within=2s", bytes));
  require_property(full.phase.iteration == 17U && full.timeout == 2s, "a phase can have any name");
  return heartbeat.phase.iteration || heartbeat.timeout;
}

bool check_output(std::string_view bytes) {
  const std::string escaped = escape_unprintable(bytes);
  require_property(
      is_terminal_safe(escaped) && !has_substring(escaped, "\n") && escape_unprintable(escaped) == escaped,
      "escaping is terminal-safe and idempotent");
  require_property(is_terminal_safe(escape_unprintable_lines(bytes) + quote_for_shell(bytes)),
                   "escaped lines and shell words are terminal-safe");
  const analysis::FailureMessage message = analysis::extract_failure_message(bytes);
  require_property(message.text.size() <= 2000 && has_substring(bytes, message.text) &&
                       !has_substring(message.text, "\n") && has_substring(bytes, message.exception_type),
                   "a failure's message is part of one line");
  for (const StatusText& error : analysis::extract_runtime_errors(bytes, get_cached_rules()))
    require_property(has_substring(bytes, error), "a runtime's error is in the output");

  static const std::vector<analysis::Regex> choices[] = {
      {analysis::Regex("(?i)error|fail"), analysis::Regex("^b.$")}, {analysis::Regex(R"(\Ac)")}};
  const std::vector<analysis::Regex>& patterns = choices[bytes.size() % 2];
  const auto match_in_chunks = [&](size_t size) {
    harness::OutputMatcher matcher(patterns);
    for (size_t offset = 0; offset < bytes.size(); offset += size)
      matcher.scan_output(bytes.substr(offset, size));
    Run run;
    matcher.apply_matches(run);
    std::string match_text;
    for (const OutputMatch& match : run.matches)
      match_text += fmt::format("{} {} {}\n", match.test, match.line, match.count);
    return match_text;
  };
  require_property(match_in_chunks(1) == match_in_chunks(bytes.size()),
                   "matches do not depend on the chunk size");

  watchdog::OutputClassifier reader(get_cached_rules(), {});
  const std::string line = escaped.substr(0, 1000) + '\n';
  reader.classify_output(line);
  require_property(reader.classify_output(line) != watchdog::OutputProgress::new_line,
                   "a line is new only once");
  reader.classify_output(bytes);
  return !message.text.empty();
}

bool check_test_runner_output(std::string_view bytes) {
  const auto describe_in_chunks = [&](size_t size) {
    const std::vector<analysis::Regex> patterns;
    harness::OutputMatcher matcher(patterns);
    for (size_t offset = 0; offset < bytes.size(); offset += size)
      matcher.scan_output(bytes.substr(offset, size));
    const auto failure = matcher.get_failure_scanner().find_failure();
    if (!failure) return matcher.get_failure_scanner().get_running_test();
    require_property(failure->test.size() <= analysis::max_reported_text_length &&
                         !has_substring(failure->test + failure->message, "\n"),
                     "a test's name and message are bounded single lines");
    return analysis::compute_failure_signature(*failure) + failure->message;
  };
  analysis::extract_torchrun_message(bytes);
  const std::string description = describe_in_chunks(bytes.size());
  require_property(description == describe_in_chunks(1), "a failure does not depend on the chunk size");
  return !description.empty();
}

SeedInputs make_test_runner_seeds() {
  const std::string googletest =
      "[ RUN      ] a.b\na.cpp:4: Failure\nExpected:\n  1\n[  FAILED  ] a.b (0 ms)\n";
  const std::string dashes = std::string(79, '-') + '\n';
  const std::string traceback =
      "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\nKeyError: 1\n";
  return {googletest,
          "Test project /a\n  Start 1: a\n1: [ RUN      ] a.b\n1/1 Test #1: a ...***Failed 0.1 sec\n" +
              googletest,
          dashes + "a: b\n  c\n" + dashes + "a.cpp:1\n" + std::string(79, '.') +
              "\na.cpp:2: FAILED:\n  CHECK( x )\n\n",
          "===== FAILURES =====\n___ b[1] ___\nE   assert 0\na.py:2: AssertionError\n" + std::string(5, '=') +
              " short test summary info =====\nFAILED a.py::b[1] - assert 0\n1 failed in 0.1s\n",
          "+++++ Timeout +++++\n  File \"/_pytest/a.py\", line 1, in f\n  File \"a.py\", line 2, in b\n",
          std::string(70, '=') + "\nFAIL: b (a.A.b)\n" + traceback,
          traceback + "During handling of the above exception\n" + traceback + "Original " + traceback};
}

}  // namespace

std::vector<FuzzTarget> get_system_parsers() {
  return {
      {"proc-stat", check_stat,
       [] {
         return SeedInputs{"41 (a) b\n(c) S 1 41 41 0 -1 4194368 9 8 0 0 12 3 4 5 20 0 2 0 8123 1 2\n"};
       }},
      {"proc-exit-status", check_exit_status,
       [] { return SeedInputs{fmt::format("7 (worker) Z {}\n", fmt::join(std::vector<int>(49, 9), " "))}; }},
      {"fortran-name", check_fortran_name,
       [] {
         return SeedInputs{"__mesh_MOD_refine._omp_fn.0", "mesh_mp_refine_", "_QMmeshFrefinePsplit"};
       }},
      {"proc-syscall", check_syscall,
       [] {
         return SeedInputs{"16 0x29 0xc0184b0c 0x7f0 0x0 0x0 0x0 0x7ffa88 0x7f0807\n", "-1 0x10 0x20\n"};
       }},
      {"proc-maps", check_maps,
       [] {
         return SeedInputs{
             "1000-2000 r-xp 00000000 fe:00 12    /opt/my app (deleted)\n2000-5000 rw-p 00000000 00:00 0 \n"
             "7f00-8f00 r-xs 00100000 00:05 9     /dev/kfd\n9000-a000 r-xp 00000000 00:00 0 [vdso]\n"};
       }},
      {"proc-task", check_task_files,
       [] {
         return SeedInputs{"Name:\tapp\nTgid:\t41\nNSpid:\t41\t7\n",
                           "[<0>] kfd_wait_on_events+0x1f/0x40 [amdgpu]\n[<0>] do_syscall_64+0x5b/0x80\n",
                           "RANK=3\0WORLD_SIZE=8\0LOCAL_RANK=1\0PMI_RANK=2\0"s};
       }},
      {"driver-files", check_driver_files,
       [] {
         return SeedInputs{
             "fences\n--- ring 0 (gfx) ---\nLast signaled fence 0x0000000a\nLast emitted 0x0000000c\n"
             "\fmemory used\n10485760\n\fproduct\nRadeon\n\famdgpu.{}|lockup_timeout\n10000\n",
             "DRM client\npos:\t0\ndrm-pdev:\t0000:63:00.0\ndrm-client-id:\t4\ndrm-client-name:\tmine\n"
             "drm-memory-vram:\t12 KiB\n\fengines\nrcs0\n\tAwake? 1\n\tactive 3:4 app[7]\n",
             "information\nModel: \t H100\nDevice Minor: \t 0\n\fNVIDIA version\n580.1 (me@builder)\n",
             "os-release\nPRETTY_NAME=\"Linux 1\"\n\fmeminfo\nMemTotal: 16 kB\n\fcpuinfo\nmodel name\t: Z\n"
             "\fkernel taint\n12289\n\fboot parameters\nro iommu=pt ip=10.0.0.1 a=\"b c\" -- single\n"};
       }},
      {"kfd-topology", check_kfd_topology,
       [] {
         return SeedInputs{
             "properties|0\ncpu_cores_count 8\nsimd_count 0\n"
             "\fproperties|1\nsimd_count 80\ngfx_target_version 90010\nlocation_id 25344\ndomain 0\n"
             "\fproperties|2\nsimd_count 80\nlocation_id 25345\nvendor_id 4098\n\fname|2\ngfx942\n"
             "\fgpu_id|1\n13261\n\fmemory|1\nsize_in_bytes 4096\n\flink|1|0\ntype 11\nnode_to 2\n"
             "\fuser|41|vram_13261\n8192\n"};
       }},
      {"inventory", check_inventory,
       [] {
         return SeedInputs{
             "DRIVER=amdgpu\nPCI_CLASS=30000\nPCI_ID=1002:73DF\nPCI_SLOT_NAME=0000:63:00.0\n"
             "\f#\n1002  AMD\n# note\n\t73df  Navi 22\n\t\t1 2  Board\n8086  Intel\n"
             "\fPackage: libhsa-runtime64-1\nStatus: install ok installed\nVersion: 5.2\n\nPackage: zsh\n"};
       },
       300},
      {"kernel-log", check_kernel_log,
       [] {
         return SeedInputs{
             "3,7,5000,-;amdgpu 0000:63:00.0: ring gfx timeout, signaled seq=1, emitted seq=3\n "
             "SUBSYSTEM=pci\n"
             "6,8,100,-;an old line\n4,9,6000,c;NVRM: Xid (PCI:0000:c5:00): 31, pid=7, name=app, Ch "
             "00000008\n",
             "i915 0000:00:02.0: [drm] GPU HANG: ecode 12:1:85dffffb, in app [7]\n",
             "3,1,7000,-;xe 0000:18:00.0: \\x0a\\x09Faulted Address: 0x10\n3,2,7000,-;xe 0000:18:00.0: no "
             "rule\n"};
       },
       1000},
      {"boot-log", check_boot_log,
       [] {
         using namespace std::string_literals;
         return SeedInputs{
             "PRIORITY=3\nMESSAGE=first\n\nPRIORITY=4\nMESSAGE\n\x07\0\0\0\0\0\0\0one\ntwo\n\n"s,
             "Panic#1 Part1\n<3>[  9.100000][ T12] amdgpu: GPU reset begin!\n"};
       },
       1000},
      {"slurm", check_slurm,
       [] {
         return SeedInputs{
             "squeue: a warning\n123 RUNNING n[1-2]\n\fn1\nn2\n\fStepId=123.batch NodeList=n1\n"
             "StepId=123.0 State=RUNNING NodeList=n[1-2] SrunHost:Pid=n1:41\n"};
       },
       60},
      {"slurm-job-gpus", check_slurm_job_gpus,
       [] {
         return SeedInputs{
             "JobId=123 JobName=a\nNodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,2),gpu:1(IDX:3)\n"
             "TresPerJob=gres:gpu:6\n"};
       }},
      {"test-runner-output", check_test_runner_output, make_test_runner_seeds},
      {"heartbeat", check_heartbeat,
       [] {
         return SeedInputs{"all reduce 17 within=1m30s\r", "3"};
       }},
      {"output", check_output, [] {
         return SeedInputs{
             "[ RUN      ] a.b\n\x1b[31mError\x1b[0m: CL_OUT_OF_RESOURCES at 12:10:05\r\n[  FAILED  ] a.b\n",
             "terminate called after throwing an instance of 'std::x<int>'\n  what():  \xc3\xa9 \"no\"\n",
             "libc++abi: terminating due to uncaught exception of type Oops: a: b\n", "a\nb1\nc2\n",
             "a\nb1\r\nd\n"};
       }}};
}

}  // namespace hangtrap::fuzz
