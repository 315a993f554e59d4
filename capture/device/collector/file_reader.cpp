#include "capture/device/collector/file_reader.hpp"

#include <atomic>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <numeric>

#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

constexpr Duration file_read_timeout = 700ms;
/// xe's first read waits for the worker that captures the dump.
constexpr Duration dump_header_timeout = 3s;

bool path_contains(const AllowedFile& entry, std::string_view text) {
  return entry.path.find(text) != std::string_view::npos;
}

void add_gpu_patterns(const AllowedFile& entry, const Gpu& gpu, const CollectionTargets& targets,
                      std::vector<CollectedFile>& patterns) {
  if (path_contains(entry, "{fd}")) {
    for (const OpenDevice& open_device : targets.open_devices) {
      // If sysfs does not list a GPU's render node, any DRM node can belong to it.
      const bool belongs_to_gpu = std::ranges::count(gpu.nodes, open_device.device) != 0 ||
                                  (gpu.nodes.size() < 2 && open_device.device.starts_with("/dev/dri/"));
      if (!belongs_to_gpu || std::ranges::count(targets.processes, open_device.pid) == 0) continue;
      const std::string path = fmt::format(fmt::runtime(entry.path), fmt::arg("pid", open_device.pid),
                                           fmt::arg("fd", open_device.descriptor));
      patterns.push_back({&entry, {path}, gpu.pci, open_device.pid});
    }
  } else if (!gpu.card.empty() || (!path_contains(entry, "{card}") && !path_contains(entry, "{debug}"))) {
    const std::string minor = gpu.card.substr(std::min(gpu.card.size(), std::string_view("card").size()));
    patterns.push_back({&entry,
                        {fmt::format(fmt::runtime(entry.path), fmt::arg("dev", gpu.directory),
                                     fmt::arg("pci", gpu.pci), fmt::arg("card", "/sys/class/drm/" + gpu.card),
                                     fmt::arg("debug", "/sys/kernel/debug/dri/" + minor))},
                        gpu.pci});
  }
}

/// Returns the allow-list's paths with placeholders substituted and wildcards not yet expanded.
std::vector<CollectedFile> list_path_patterns(const CollectionTargets& targets, bool selects_dumps) {
  std::vector<CollectedFile> patterns;
  for (const AllowedFile& entry : get_allow_list()) {
    if ((entry.category == FileCategory::dump) != selects_dumps) continue;
    const auto provides_file = [&](const Gpu& gpu) {
      return entry.driver.empty() || entry.driver == gpu.driver;
    };
    if (!path_contains(entry, "{")) {
      if (entry.driver.empty() || std::ranges::any_of(targets.gpus, provides_file))
        patterns.push_back({&entry, {std::string(entry.path)}});
    } else if (path_contains(entry, "{pid}") && !path_contains(entry, "{fd}")) {
      // The directory with the same number would be that of another process.
      if (targets.is_in_pid_namespace) continue;
      for (const pid_t pid : targets.processes) {
        patterns.push_back({&entry, {fmt::format(fmt::runtime(entry.path), fmt::arg("pid", pid))}, {}, pid});
      }
    } else {
      for (const Gpu& gpu : targets.gpus) {
        if (provides_file(gpu) && (entry.risk < ReadRisk::wakes_gpu || gpu.power_state == PowerState::active))
          add_gpu_patterns(entry, gpu, targets, patterns);
      }
    }
  }
  return patterns;
}

/// ROCr and recorded sysfs trees use the directory that KFD's class entry links to.
std::string resolve_kfd_path(const Sysroot& root, std::string path) {
  if (path.starts_with("/sys/class/kfd/") && !root.has_path("/sys/class/kfd/kfd"))
    boost::replace_first(path, "/class/", "/devices/virtual/");
  return path;
}

struct ExpandedPattern {
  std::vector<CollectedFile> files;
  std::error_code error;
};

ExpandedPattern expand_pattern(const Sysroot& root, const CollectedFile& pattern) {
  ExpandedPattern expanded;
  for (GlobMatch& match : root.expand_glob(resolve_kfd_path(root, pattern.match.path), &expanded.error))
    expanded.files.push_back({pattern.entry, std::move(match), pattern.pci, pattern.pid});
  return expanded;
}

SystemText get_evidence_name(const AllowedFile& entry) {
  if (entry.category == FileCategory::topology) return "KFD topology";
  if (path_contains(entry, "/parameters/")) return "module parameters";
  if (path_contains(entry, "/fw_version/")) return "firmware versions";
  const std::string name = boost::replace_all_copy(std::string(entry.label), "{} ", "");
  return SystemText(os::trim_whitespace(name, " {}"));
}

std::string describe_read_error(const AllowedFile& entry, std::error_code error) {
  if (error == std::errc::permission_denied)
    return ::geteuid() != 0 ? "needs root" : "permission denied even for root, as in a container";
  const bool is_refused = error == std::errc::operation_not_permitted;
  if (is_refused && path_contains(entry, "{debug}")) return "refused, as under kernel lockdown";
  if (is_refused && entry.category == FileCategory::topology) return "a GPU is hidden by the device cgroup";
  // amdgpu returns EPERM in Linux 6.12, and EBUSY in later versions.
  if (entry.driver == "amdgpu" && (is_refused || error == std::errc::device_or_resource_busy))
    return "refused, as during a GPU reset or a suspend";
  return error.message();
}

void report_read_error(const CollectedFile& file, std::error_code error,
                       std::vector<MissingEvidence>& missing_evidence) {
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return;
  // Drivers return these errors for a value that the chip does not support.
  if (file.entry->category != FileCategory::dump &&
      (error == std::errc::invalid_argument || error == std::errc::operation_not_supported))
    return;
  add_missing_evidence(missing_evidence, {.item = get_evidence_name(*file.entry),
                                          .reason = SystemText(describe_read_error(*file.entry, error)),
                                          .location = error == std::errc::permission_denied ? "" : file.pci});
}

/// Returns `access(file)` for each of `files`, and reports those for which it blocked or never started.
template <class Access>
auto access_files(const Sysroot& root, const std::vector<CollectedFile>& files, Access access,
                  Duration timeout, std::vector<MissingEvidence>& missing_evidence) {
  const auto has_started = std::make_shared<std::vector<std::atomic<bool>>>(files.size());
  std::vector<size_t> indexes(files.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  auto results = root.map_with_timeout(
      std::move(indexes),
      [=](size_t index) {
        (*has_started)[index] = true;
        return access(files[index]);
      },
      timeout);
  for (size_t index = 0; index < files.size(); ++index) {
    if (results[index]) continue;
    add_missing_evidence(missing_evidence,
                         (*has_started)[index]
                             ? MissingEvidence{.item = get_evidence_name(*files[index].entry),
                                               .reason = "the read timed out",
                                               .location = files[index].match.path}
                             : MissingEvidence{"some driver and machine files",
                                               "they were skipped, because earlier reads timed out"});
  }
  return results;
}

std::vector<CollectedFile> read_patterns(const Sysroot& root, std::vector<CollectedFile> patterns,
                                         ReadRisk max_risk, Duration read_timeout,
                                         std::vector<MissingEvidence>& missing_evidence) {
  std::erase_if(patterns, [&](const CollectedFile& pattern) { return pattern.entry->risk > max_risk; });
  const auto expanded = access_files(
      root, patterns, [root](const CollectedFile& pattern) { return expand_pattern(root, pattern); },
      file_read_timeout, missing_evidence);
  std::map<ReadRisk, std::vector<CollectedFile>> files_by_risk;
  for (size_t index = 0; index < patterns.size(); ++index) {
    if (!expanded[index]) continue;
    if (expanded[index]->error) report_read_error(patterns[index], expanded[index]->error, missing_evidence);
    std::ranges::copy(expanded[index]->files, std::back_inserter(files_by_risk[patterns[index].entry->risk]));
  }

  const auto read = [root](const CollectedFile& file) {
    return root.read_file(file.match.path, file.entry->max_size + (file.entry->needs_only_start ? 0 : 1));
  };
  std::vector<CollectedFile> collected_files;
  for (auto& [risk, files] : files_by_risk) {
    auto contents = access_files(root, files, read, read_timeout, missing_evidence);
    for (size_t index = 0; index < files.size(); ++index) {
      if (!contents[index]) continue;
      if (!*contents[index]) {
        report_read_error(files[index], contents[index]->error(), missing_evidence);
        continue;
      }
      CollectedFile& file = collected_files.emplace_back(std::move(files[index]));
      file.content = std::move(**contents[index]);
      if (file.content.size() <= file.entry->max_size) continue;
      file.content.resize(file.entry->max_size);
      add_missing_evidence(missing_evidence,
                           {.item = SystemText("the end of " + get_evidence_name(*file.entry)),
                            .reason = SystemText(fmt::format("the file is larger than {} KiB",
                                                             file.entry->max_size / os::KiB)),
                            .location = file.pci});
    }
  }
  return collected_files;
}

void report_suspended_gpus(const std::vector<Gpu>& gpus, std::vector<MissingEvidence>& missing_evidence) {
  for (const Gpu& gpu : gpus) {
    if (gpu.power_state == PowerState::active) continue;
    add_missing_evidence(missing_evidence,
                         {.item = "load, clocks and power",
                          .reason = gpu.power_state == PowerState::suspended
                                        ? "the GPU is suspended, and a read would wake it"
                                        : "reading the GPU's power state timed out, and a read could wake it",
                          .location = gpu.pci});
  }
}

/// Reports the KFD directories that must exist because a target process has /dev/kfd open.
void report_missing_kfd_directories(const Sysroot& root, const CollectionTargets& targets,
                                    std::vector<MissingEvidence>& missing_evidence) {
  constexpr const char* item = "KFD queues, evictions and faults";
  const auto is_absent = [&](const std::string& name) {
    return root
        .call_with_timeout(
            [root, name] { return !root.has_path(resolve_kfd_path(root, "/sys/class/kfd/kfd/" + name)); })
        .value_or(false);
  };
  // A forked child inherits the descriptor without having a directory, so no single process is checked.
  if (std::ranges::any_of(targets.open_devices, [&](const OpenDevice& open_device) {
        return open_device.device == "/dev/kfd" &&
               std::ranges::count(targets.processes, open_device.pid) != 0;
      })) {
    if (is_absent("topology")) {
      add_missing_evidence(missing_evidence, {"KFD topology, queues, evictions and faults",
                                              "/sys/class/kfd is not visible; a container needs its /sys"});
    } else if (targets.is_in_pid_namespace) {
      add_missing_evidence(missing_evidence,
                           {item,
                            "KFD lists processes by their ids on the host, and hangtrap is in another PID "
                            "namespace; run it on the host, or start the container with --pid=host"});
    } else if (is_absent("proc")) {
      add_missing_evidence(missing_evidence, {item, "this kernel's KFD does not list its processes"});
    }
  }
}

}  // namespace

std::string CollectedFile::get_label() const {
  std::string text(entry->label);
  for (const std::string& name : match.names) boost::replace_first(text, "{}", name);
  return text;
}

std::vector<CollectedFile> read_allowed_files(const Sysroot& root, const CollectionTargets& targets,
                                              ReadRisk max_risk,
                                              std::vector<MissingEvidence>& missing_evidence) {
  report_suspended_gpus(targets.gpus, missing_evidence);
  report_missing_kfd_directories(root, targets, missing_evidence);
  return read_patterns(root, list_path_patterns(targets, false), max_risk, file_read_timeout,
                       missing_evidence);
}

std::vector<CollectedFile> read_dump_headers(const Sysroot& root, const CollectionTargets& targets,
                                             ReadRisk max_risk,
                                             std::vector<MissingEvidence>& missing_evidence) {
  return read_patterns(root, list_path_patterns(targets, true), max_risk, dump_header_timeout,
                       missing_evidence);
}

}  // namespace hangtrap::collector
