#pragma once

#include <level_zero/ze_api.h>

#include "../scenario.hpp"

namespace ze {

inline std::string get_status_name(ze_result_t status) {
#define NAME(code) \
  { code, #code }
  static const std::map<long, std::string> names{NAME(ZE_RESULT_SUCCESS),
                                                 NAME(ZE_RESULT_NOT_READY),
                                                 NAME(ZE_RESULT_ERROR_DEVICE_LOST),
                                                 NAME(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY),
                                                 NAME(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY),
                                                 NAME(ZE_RESULT_ERROR_MODULE_BUILD_FAILURE),
                                                 NAME(ZE_RESULT_ERROR_MODULE_LINK_FAILURE),
                                                 NAME(ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET),
                                                 NAME(ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE),
                                                 NAME(ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS),
                                                 NAME(ZE_RESULT_ERROR_NOT_AVAILABLE),
                                                 NAME(ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE),
                                                 NAME(ZE_RESULT_WARNING_DROPPED_DATA),
                                                 NAME(ZE_RESULT_ERROR_UNINITIALIZED),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_VERSION),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE),
                                                 NAME(ZE_RESULT_ERROR_INVALID_ARGUMENT),
                                                 NAME(ZE_RESULT_ERROR_INVALID_NULL_HANDLE),
                                                 NAME(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE),
                                                 NAME(ZE_RESULT_ERROR_INVALID_NULL_POINTER),
                                                 NAME(ZE_RESULT_ERROR_INVALID_SIZE),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_SIZE),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT),
                                                 NAME(ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT),
                                                 NAME(ZE_RESULT_ERROR_INVALID_ENUMERATION),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION),
                                                 NAME(ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT),
                                                 NAME(ZE_RESULT_ERROR_INVALID_NATIVE_BINARY),
                                                 NAME(ZE_RESULT_ERROR_INVALID_GLOBAL_NAME),
                                                 NAME(ZE_RESULT_ERROR_INVALID_KERNEL_NAME),
                                                 NAME(ZE_RESULT_ERROR_INVALID_FUNCTION_NAME),
                                                 NAME(ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION),
                                                 NAME(ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION),
                                                 NAME(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX),
                                                 NAME(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE),
                                                 NAME(ZE_RESULT_ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE),
                                                 NAME(ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED),
                                                 NAME(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE),
                                                 NAME(ZE_RESULT_ERROR_OVERLAPPING_REGIONS),
                                                 NAME(ZE_RESULT_WARNING_ACTION_REQUIRED),
                                                 NAME(ZE_RESULT_ERROR_UNKNOWN)};
#undef NAME
  const auto known = names.find(status);
  return scenario::concatenate(known != names.end() ? known->second : "an unknown status", " (", "0x",
                               std::hex, static_cast<unsigned>(status), ')');
}

inline void check_status(ze_result_t status, const std::string& call) {
  if (status != ZE_RESULT_SUCCESS) scenario::fail(call, " returned ", get_status_name(status));
}

#define ZE_CHECKED(function, ...) ze::check_status(function(__VA_ARGS__), #function)

}  // namespace ze
