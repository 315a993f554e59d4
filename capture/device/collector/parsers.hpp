#pragma once

#include "capture/device/collector/file_reader.hpp"

// Parsers for the files that were read. Every key in those files is optional.
namespace hangtrap::collector {

/// Describes the machine, including whether this process runs in a container.
Machine parse_machine_info(const Sysroot& root, const std::vector<CollectedFile>& collected_files);

/// Adds the properties of each device and driver, and the GPU usage of the target processes.
void add_device_properties(SystemState& state, const std::vector<CollectedFile>& collected_files);

/// Adds each KFD node's architecture, links and processes to its device. Each additional partition becomes a
/// new device.
void add_kfd_topology(std::vector<Device>& devices, const std::vector<CollectedFile>& collected_files);

/// Returns the GPU packages that dpkg, rpm, pip and conda list. `prefixes` are Python or conda environments.
std::vector<Package> find_packages(const Sysroot& root, const std::vector<std::string>& prefixes,
                                   std::vector<MissingEvidence>& missing_evidence);

}  // namespace hangtrap::collector
