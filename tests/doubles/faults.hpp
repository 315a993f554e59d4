#pragma once

// The faults that the doubles inject, chosen by DOUBLE_FAULT.

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace doubles {

inline bool has_fault(std::string_view name) {
  const char* fault = std::getenv("DOUBLE_FAULT");
  return fault != nullptr && name == fault;
}

inline unsigned long get_environment_number(const char* variable, unsigned long default_value) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::strtoul(value, nullptr, 10) : default_value;
}

/// The fault "spin" triggers for code on any device but the first, in all runs except every DOUBLE_SPARE-th.
inline bool should_spin(size_t device) {
  return has_fault("spin") && device > 0 &&
         get_environment_number("HANGTRAP_RUN", 1) % get_environment_number("DOUBLE_SPARE", 1000000) != 0;
}

/// Blocks in an ioctl on the file DOUBLE_DRIVER, which never responds. If that is unset, pauses until
/// SIGKILL.
[[noreturn]] inline void block_in_driver() {
  if (const char* driver = std::getenv("DOUBLE_DRIVER")) ::ioctl(::open(driver, O_RDONLY), _IO('K', 0x16));
  for (;;) ::pause();
}

/// The fault "wedge": counts large allocations in the file "large-allocations". From the third on, the GPU is
/// unresponsive.
inline void count_large_allocation() {
  if (!has_fault("wedge")) return;
  const int counter_descriptor = ::open("large-allocations", O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (::write(counter_descriptor, "x", 1) != 1 || ::lseek(counter_descriptor, 0, SEEK_END) >= 3)
    block_in_driver();
}

inline void block_if_gpu_unresponsive() {
  if (has_fault("wedge") && ::lseek(::open("large-allocations", O_RDONLY), 0, SEEK_END) >= 3)
    block_in_driver();
}

}  // namespace doubles
