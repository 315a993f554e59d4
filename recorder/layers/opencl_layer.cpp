// The recorder as a layer of the OpenCL loader.
#include <algorithm>
#include <cstdlib>

#include "recorder/layers/opencl_extensions.hpp"
#include "recorder/layers/opencl_tracking.hpp"

namespace {

using namespace hangtrap::probes;

static_assert(sizeof(cl_image_desc) == find_structure_by_name("cl_image_desc")->get_field_offset(10));

cl_icd_dispatch dispatch;
bool is_initialized = false;

/// ocl-icd truncates OPENCL_LAYERS in place, so child processes would otherwise get only the first layer.
void restore_layer_list() {
  const char* full_list = getenv(layers_variable);
  const char* truncated_list = getenv("OPENCL_LAYERS");
  if (full_list != nullptr && truncated_list != nullptr &&
      strncmp(full_list, truncated_list, strlen(truncated_list)) == 0 &&
      full_list[strlen(truncated_list)] == ':')
    setenv("OPENCL_LAYERS", full_list, 1);
}

cl_int initialize_layer(cl_uint entry_count, const cl_icd_dispatch* next_dispatch, cl_uint* layer_entry_count,
                        const cl_icd_dispatch** layer_dispatch) {
  if (next_dispatch == nullptr || layer_entry_count == nullptr || layer_dispatch == nullptr)
    return CL_INVALID_VALUE;
  // A second loader in the same process has different layers, and is not recorded.
  if (std::exchange(is_initialized, true)) {
    post_notice(RecorderNotice::second_opencl_loader);
    return CL_INVALID_VALUE;
  }
  *layer_entry_count = std::min<cl_uint>(entry_count, sizeof dispatch / sizeof(void*));
  dispatch = {};
  memcpy(&dispatch, next_dispatch, *layer_entry_count * sizeof(void*));
  lower_dispatch = dispatch;
  intercept_extension_lookups(dispatch);
#define CALL(name, category, text) wrap_and_track_slot<OpenclCallTracker, CallId::name>(dispatch.name);
#define EXTENSION(name, category, text)
#include "recorder/apis/opencl.def"
  *layer_dispatch = &dispatch;
  restore_layer_list();
  post_notice(RecorderNotice::opencl_layer_initialized);
  return CL_SUCCESS;
}

__attribute__((constructor)) void report_layer_loaded() {
  post_notice(RecorderNotice::opencl_layer_loaded);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
HANGTRAP_EXPORT cl_int clGetLayerInfo(cl_layer_info name, size_t capacity, void* value, size_t* size) {
  constexpr cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (value != nullptr && capacity < sizeof version))
    return CL_INVALID_VALUE;
  if (value != nullptr) memcpy(value, &version, sizeof version);
  if (size != nullptr) *size = sizeof version;
  return CL_SUCCESS;
}

HANGTRAP_EXPORT cl_int clInitLayer(cl_uint entry_count, const cl_icd_dispatch* next_dispatch,
                                   cl_uint* layer_entry_count, const cl_icd_dispatch** layer_dispatch) {
  return initialize_layer(entry_count, next_dispatch, layer_entry_count, layer_dispatch);
}

/// Khronos' loader from 2026.05.29 and ocl-icd from 2.3.5 look up only this function.
HANGTRAP_EXPORT cl_int clInitLayerWithProperties(cl_uint entry_count, const cl_icd_dispatch* next_dispatch,
                                                 cl_uint* layer_entry_count,
                                                 const cl_icd_dispatch** layer_dispatch,
                                                 const cl_properties*) {
  return initialize_layer(entry_count, next_dispatch, layer_entry_count, layer_dispatch);
}

/// These loaders call it when they are unloaded, and a program can then load them again.
HANGTRAP_EXPORT cl_int clDeinitLayer() {
  is_initialized = false;
  return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
