#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "../scenario.hpp"

namespace hsa {

inline std::string get_status_name(hsa_status_t status) {
#define NAME(code) \
  { code, #code }
  static const std::map<long, std::string> names{NAME(HSA_STATUS_SUCCESS),
                                                 NAME(HSA_STATUS_INFO_BREAK),
                                                 NAME(HSA_STATUS_ERROR),
                                                 NAME(HSA_STATUS_ERROR_INVALID_ARGUMENT),
                                                 NAME(HSA_STATUS_ERROR_INVALID_QUEUE_CREATION),
                                                 NAME(HSA_STATUS_ERROR_INVALID_ALLOCATION),
                                                 NAME(HSA_STATUS_ERROR_INVALID_AGENT),
                                                 NAME(HSA_STATUS_ERROR_INVALID_REGION),
                                                 NAME(HSA_STATUS_ERROR_INVALID_SIGNAL),
                                                 NAME(HSA_STATUS_ERROR_INVALID_QUEUE),
                                                 NAME(HSA_STATUS_ERROR_OUT_OF_RESOURCES),
                                                 NAME(HSA_STATUS_ERROR_INVALID_PACKET_FORMAT),
                                                 NAME(HSA_STATUS_ERROR_RESOURCE_FREE),
                                                 NAME(HSA_STATUS_ERROR_NOT_INITIALIZED),
                                                 NAME(HSA_STATUS_ERROR_REFCOUNT_OVERFLOW),
                                                 NAME(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS),
                                                 NAME(HSA_STATUS_ERROR_INVALID_INDEX),
                                                 NAME(HSA_STATUS_ERROR_INVALID_ISA),
                                                 NAME(HSA_STATUS_ERROR_INVALID_ISA_NAME),
                                                 NAME(HSA_STATUS_ERROR_INVALID_CODE_OBJECT),
                                                 NAME(HSA_STATUS_ERROR_INVALID_EXECUTABLE),
                                                 NAME(HSA_STATUS_ERROR_FROZEN_EXECUTABLE),
                                                 NAME(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME),
                                                 NAME(HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED),
                                                 NAME(HSA_STATUS_ERROR_VARIABLE_UNDEFINED),
                                                 NAME(HSA_STATUS_ERROR_EXCEPTION),
                                                 NAME(HSA_STATUS_ERROR_INVALID_CODE_SYMBOL),
                                                 NAME(HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL),
                                                 NAME(HSA_STATUS_ERROR_INVALID_FILE),
                                                 NAME(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER),
                                                 NAME(HSA_STATUS_ERROR_INVALID_CACHE),
                                                 NAME(HSA_STATUS_ERROR_INVALID_WAVEFRONT),
                                                 NAME(HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP),
                                                 NAME(HSA_STATUS_ERROR_INVALID_RUNTIME_STATE),
                                                 NAME(HSA_STATUS_ERROR_FATAL),
                                                 NAME(HSA_STATUS_ERROR_INVALID_MEMORY_POOL),
                                                 NAME(HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION),
                                                 NAME(HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION),
                                                 NAME(HSA_STATUS_ERROR_MEMORY_FAULT)};
#undef NAME
  const auto known = names.find(status);
  return scenario::concatenate(known != names.end() ? known->second : "an unknown status", " (", "0x",
                               std::hex, static_cast<unsigned>(status), ')');
}

inline void check_status(hsa_status_t status, const std::string& call) {
  if (status != HSA_STATUS_SUCCESS) scenario::fail(call, " returned ", get_status_name(status));
}

#define HSA_CHECKED(function, ...) hsa::check_status(function(__VA_ARGS__), #function)

}  // namespace hsa
