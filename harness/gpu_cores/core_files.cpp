#include "harness/gpu_cores/core_files.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "evidence/output_directory.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/elf/symbol_table.hpp"

namespace hangtrap::harness {
namespace {

constexpr uint64_t max_total_core_size = 1024 * os::MiB;
constexpr size_t max_stored_cores_per_finding = 4;
constexpr std::string_view stored_core_prefix = "cuda-";

uint64_t get_core_size(const std::string& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

uint64_t sum_stored_core_sizes(const std::string& directory) {
  uint64_t size = 0;
  for (const std::string& name : os::list_directory(directory)) {
    if (name.starts_with(stored_core_prefix)) size += get_core_size(std::filesystem::path(directory) / name);
  }
  return size;
}

/// A recorded name can be mangled, or lack the return type and the parameters.
bool is_same_kernel(const std::string& recorded_name, const std::string& core_name) {
  const std::string name = symbolizer::demangle_name(recorded_name);
  return !name.empty() && (name == core_name || core_name.starts_with(name + '(') ||
                           core_name.starts_with("void " + name + '('));
}

}  // namespace

std::vector<ProcessGpuCore> read_run_cores(const DumpPathPattern& pattern,
                                           const std::vector<pid_t>& processes, Timestamp run_start_time) {
  std::vector<ProcessGpuCore> cores;
  const auto add_core = [&](const std::string& path, pid_t process) {
    if (std::ranges::count(cores, path, &ProcessGpuCore::path) == 0)
      cores.push_back({path, process, symbolizer::read_gpu_core(path)});
  };
  for (const pid_t process : processes) {
    for (const std::string& path : pattern.find_files(process, run_start_time)) add_core(path, process);
  }
  // A process without the crash hook, such as one on another node, is known only from the name of its core.
  if (pattern.is_owned) {
    for (const std::string& path : pattern.find_files(std::nullopt, run_start_time))
      add_core(path, os::parse_integer<pid_t>(path.substr(path.rfind('-') + 1)).value_or(0));
  }
  std::ranges::stable_sort(cores, {},
                           [](const ProcessGpuCore& core) { return core.find_fault() == nullptr; });
  return cores;
}

StoredGpuCores store_finding_cores(const std::vector<ProcessGpuCore>& cores, const std::string& directory,
                                   const std::string& signature) {
  StoredGpuCores stored;
  uint64_t total_size = sum_stored_core_sizes(directory);
  for (const ProcessGpuCore& core : cores) {
    if (core.content.queues.empty() || stored.dumps.size() == max_stored_cores_per_finding) continue;
    const std::string name =
        fmt::format("{}{}-{}.core", stored_core_prefix, signature, stored.dumps.size() + 1);
    const std::string path = std::filesystem::path(directory) / name;
    // Creating the file decides between the runs of parallel jobs.
    if (!os::FileDescriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) break;
    total_size += get_core_size(core.path);
    if (total_size > max_total_core_size || ::rename(core.path.c_str(), path.c_str()) != 0) {
      ::unlink(path.c_str());
      stored.missing_evidence.push_back({"the file of a GPU core",
                                         "it could not be stored within the campaign's limit of 1 GiB",
                                         core.pid});
      break;
    }
    ::chmod(path.c_str(), 0600);
    stored.dumps.push_back(
        {.description = "NVIDIA GPU core",
         .file = SystemText(fmt::format("{}/{}", OutputDirectory::dumps_subdirectory, name))});
  }
  return stored;
}

void add_core_queues(Snapshot& snapshot, const ProcessGpuCore& core) {
  for (GpuQueue queue : core.content.queues) {
    queue.pid = core.pid;
    const auto is_same_process = [&](const GpuQueue& other) {
      return other.pid == queue.pid && other.api == queue.api;
    };
    const auto recorded = std::ranges::find_if(snapshot.queues, [&](const GpuQueue& other) {
      return is_same_process(other) && other.source != QueueSource::core && other.warps.empty() &&
             (!other.device || other.device == queue.device) && is_same_kernel(other.kernel, queue.kernel) &&
             std::ranges::count(other.commands, CommandState::blocked, &QueueCommand::state) == 0;
    });
    if (recorded != snapshot.queues.end()) {
      recorded->warps = std::move(queue.warps);
      continue;
    }
    for (const GpuQueue& other : snapshot.queues) {
      if (is_same_process(other)) queue.id = std::max(queue.id, other.id + 1);
    }
    snapshot.queues.push_back(std::move(queue));
  }
  for (MissingEvidence entry : core.content.missing_evidence) {
    entry.pid = core.pid;
    add_missing_evidence(snapshot.missing_evidence, std::move(entry));
  }
}

}  // namespace hangtrap::harness
