#pragma once

#include <span>
#include <string_view>

#include "os/files/file_io.hpp"

namespace hangtrap::collector {

/// The side effects of reading a file. Files are read in this order.
enum class ReadRisk {
  cached,
  /// The read takes a driver lock, and can block.
  takes_lock,
  /// The read accesses the hardware, and would resume a suspended GPU.
  wakes_gpu,
  /// The read also waits uninterruptibly for locks that a hung process can hold.
  blocks_uninterruptibly,
};

/// One page, which is the most that sysfs returns for one read.
constexpr size_t dump_header_size = 4 * os::KiB;

enum class FileCategory { machine, driver, device, process, topology, dump };

struct AllowedFile {
  /// The kernel driver that provides the file; empty for any driver.
  std::string_view driver;
  /// {dev} is a GPU's PCI directory, {card} its DRM directory, {debug} its debugfs directory, {pci} its
  /// address, {pid} a target process and {fd} one of its DRM descriptors. A * matches within one path
  /// component.
  std::string_view path;
  ReadRisk risk;
  size_t max_size;
  FileCategory category;
  /// Each {} is replaced by a path component that a * matched.
  std::string_view label;
  /// Only the first `max_size` bytes are needed, so a longer file is not reported as truncated.
  bool needs_only_start = false;
};

/// The only driver files that are ever opened.
std::span<const AllowedFile> get_allow_list();

}  // namespace hangtrap::collector
