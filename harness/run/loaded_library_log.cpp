#include "harness/run/loaded_library_log.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "probes/library_log.hpp"

namespace hangtrap::harness {

using probes::LibraryLogBuffer;

LoadedLibraryLog::LoadedLibraryLog(const std::string& name)
    : file_(::memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  // Under a lower file size limit it stays empty, and the hook does not map it.
  std::ignore = ::ftruncate(file_.get(), sizeof(LibraryLogBuffer));
  // Truncation would raise SIGBUS in every process that has it mapped.
  ::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
}

std::string LoadedLibraryLog::get_path() const {
  return os::get_descriptor_path(file_.get());
}

std::vector<std::string> LoadedLibraryLog::take_paths() {
  uint64_t size = 0;
  if (::pread(file_.get(), &size, sizeof size, offsetof(LibraryLogBuffer, size)) != sizeof size || size == 0)
    return {};
  const auto text = os::read_at(file_.get(), offsetof(LibraryLogBuffer, paths),
                                std::min<uint64_t>(size, sizeof LibraryLogBuffer::paths));
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sizeof(LibraryLogBuffer));
  std::vector<std::string> paths = os::split_at_nul(text ? *text : "");
  // A process can be killed between reserving its space and writing it.
  std::erase_if(paths, [](const std::string& entry) { return !entry.starts_with('/'); });
  return paths;
}

}  // namespace hangtrap::harness
