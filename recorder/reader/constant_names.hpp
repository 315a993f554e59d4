#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The names of the APIs' constants, from the headers that hangtrap was built with, and from
// recorder/apis/stream_statuses.def.
namespace hangtrap::recorder {

/// Returns an empty string if no constant whose name starts with `prefix` has `value`.
std::string find_constant_name(std::string_view prefix, int64_t value);

/// Returns, for example, "CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR". Unnamed bits are shown in hexadecimal.
std::string format_flag_names(std::string_view prefix, uint64_t flags);

}  // namespace hangtrap::recorder
