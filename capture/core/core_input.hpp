#pragma once

#include <string>

#include "evidence/units.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::capture {

enum class CoreKind { process, nvidia_gpu };

struct CoreInput {
  CoreKind kind = CoreKind::process;
  /// The core itself, or an unlinked temporary file with its decompressed content.
  os::FileDescriptor file;
  /// The modification time of the core.
  Timestamp dump_time;
  /// As recorded by systemd-coredump, or empty.
  std::string host_name;
  /// Decompression ended with an error. `file` has the data before it.
  bool is_damaged = false;
};

/// Opens a core, which can be compressed with zstd, lz4, xz or gzip. Throws std::runtime_error, with a reason
/// that does not name the file, unless it starts like a supported core. Can block on a file system.
CoreInput open_core_input(const std::string& path);

}  // namespace hangtrap::capture
