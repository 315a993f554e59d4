#include "os/process/live_process_memory.hpp"

#include <sys/uio.h>

namespace hangtrap::os {

Result<size_t> DirectProcessMemory::read_into(uint64_t address, std::span<char> buffer) const {
  const iovec local{buffer.data(), buffer.size()};
  const iovec remote{reinterpret_cast<void*>(address), buffer.size()};
  const ssize_t byte_count = ::process_vm_readv(thread_, &local, 1, &remote, 1, 0);
  if (byte_count < 0) return get_last_error();
  return static_cast<size_t>(byte_count);
}

Result<size_t> ProcfsProcessMemory::read_into(uint64_t address, std::span<char> buffer) const {
  for (;;) {
    const ssize_t byte_count =
        ::pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(address));
    if (byte_count >= 0) return static_cast<size_t>(byte_count);
    if (errno != EINTR) return get_last_error();
  }
}

}  // namespace hangtrap::os
