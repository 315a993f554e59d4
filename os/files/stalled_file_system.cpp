#include "os/files/stalled_file_system.hpp"

#include <cerrno>
#include <string>

#include "os/concurrency/abandonable_work.hpp"
#include "os/process/resource_limits.hpp"

namespace hangtrap::os {

std::error_code make_stalled_file_system_error() {
  static const struct Category : std::error_category {
    const char* name() const noexcept override { return "file system"; }
    std::string message(int) const override {
      // Work with a timeout also has no result if its thread cannot be created.
      return get_thread_creation_failure_count() != 0 && has_exhausted_address_space()
                 ? address_space_error
                 : "a file system is not responding";
    }
    std::error_condition default_error_condition(int) const noexcept override { return std::errc::timed_out; }
  } category;
  return {ETIMEDOUT, category};
}

}  // namespace hangtrap::os
