#include "os/process/resource_limits.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

constexpr size_t reduced_stack_size = 1 * MiB;
/// A request that failed is not part of the peak. This covers a thread's stack and the mapping of most
/// libraries.
constexpr size_t failed_request_size = 32 * MiB;

rlim_t get_address_space_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur;
}

}  // namespace

void reduce_address_space_use() {
  if (get_address_space_limit() == RLIM_INFINITY) return;
  ::mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, reduced_stack_size);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

bool has_exhausted_address_space() {
  const rlim_t limit = get_address_space_limit();
  if (limit == RLIM_INFINITY) return false;
  const auto status = read_file("/proc/self/status");
  std::string_view peak = status ? find_field_value(*status, "VmPeak").value_or("") : "";
  return parse_integer<uint64_t>(take_until(peak, ' ')).value_or(0) * KiB + failed_request_size > limit;
}

std::string describe_error(const std::exception& error) {
  const auto* system_error = dynamic_cast<const std::system_error*>(&error);
  const int code = system_error != nullptr ? system_error->code().value() : 0;
  const bool is_explained = dynamic_cast<const std::bad_alloc*>(&error) != nullptr
                                ? get_address_space_limit() != RLIM_INFINITY
                                : (code == ENOMEM || code == EAGAIN) && has_exhausted_address_space();
  return is_explained ? std::string(address_space_error) + " (" + error.what() + ')' : error.what();
}

}  // namespace hangtrap::os
