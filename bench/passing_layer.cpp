// An OpenCL layer that only forwards each call and regains control on return: the minimum overhead of any
// recorder.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace {

cl_icd_dispatch dispatch;

struct NoTailCall {
  ~NoTailCall() { std::atomic_signal_fence(std::memory_order_seq_cst); }
};

template <int row, class Result, class... Arguments>
void wrap_entry(Result (*&slot)(Arguments...)) {
  static Result (*next)(Arguments...) = nullptr;
  if (slot == nullptr) return;
  next = std::exchange(slot, [](Arguments... arguments) {
    const NoTailCall tail_call_barrier;
    return next(arguments...);
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" cl_int clGetLayerInfo(cl_layer_info name, size_t, void* value, size_t*) {
  if (name != CL_LAYER_API_VERSION || value == nullptr) return CL_INVALID_VALUE;
  *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

extern "C" cl_int clInitLayer(cl_uint entry_count, const cl_icd_dispatch* next_dispatch,
                              cl_uint* layer_entry_count, const cl_icd_dispatch** layer_dispatch) {
  *layer_entry_count = std::min<cl_uint>(entry_count, sizeof dispatch / sizeof(void*));
  std::memcpy(&dispatch, next_dispatch, *layer_entry_count * sizeof(void*));
#define CALL(name, category, text) wrap_entry<__LINE__>(dispatch.name);
#define EXTENSION(name, category, text)
#include "recorder/apis/opencl.def"
  *layer_dispatch = &dispatch;
  return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
