#include "os/process/process_memory.hpp"

namespace hangtrap::os {

std::string ProcessMemory::read_bytes(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  const Result<size_t> byte_count = read_into(address, bytes);
  if (!byte_count) return {};
  bytes.resize(*byte_count);
  return bytes;
}

}  // namespace hangtrap::os
