#pragma once

#include "capture/device/collector/allow_list.hpp"
#include "capture/device/collector/gpu_discovery.hpp"

namespace hangtrap::collector {

struct CollectedFile {
  const AllowedFile* entry = nullptr;
  GlobMatch match;
  /// The GPU or the process that the file describes.
  std::string pci;
  pid_t pid = 0;
  std::string content;

  std::string get_label() const;
};

struct CollectionTargets {
  std::vector<Gpu> gpus;
  std::vector<pid_t> processes;
  std::vector<OpenDevice> open_devices;
  /// The ids in `processes` are not those of the host, by which KFD names its directories.
  bool is_in_pid_namespace = false;
};

/// Reads the allow-listed files of `targets`, other than dumps, whose risk is at most `max_risk`, lowest risk
/// first. A file that does not exist is not reported in `missing_evidence`.
std::vector<CollectedFile> read_allowed_files(const Sysroot& root, const CollectionTargets& targets,
                                              ReadRisk max_risk,
                                              std::vector<MissingEvidence>& missing_evidence);

/// Like `read_allowed_files`, for the first `dump_header_size` bytes of each dump.
std::vector<CollectedFile> read_dump_headers(const Sysroot& root, const CollectionTargets& targets,
                                             ReadRisk max_risk,
                                             std::vector<MissingEvidence>& missing_evidence);

}  // namespace hangtrap::collector
