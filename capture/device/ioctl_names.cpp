#include "capture/device/ioctl_names.hpp"

#include <fmt/core.h>

#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

struct IoctlFamily {
  std::string_view device;
  std::string_view driver;
  /// 0 where requests are plain integers.
  char magic;
  std::string_view prefix;
  /// "NUMBER=NAME" with a hexadecimal number; a name alone has the next number. Argument sizes are omitted,
  /// because the structures grow between kernel versions.
  std::string_view names;
};

constexpr IoctlFamily ioctl_families[] = {
    {"/dev/kfd", "", 'K', "AMDKFD_IOC_",
     "1=GET_VERSION CREATE_QUEUE DESTROY_QUEUE SET_MEMORY_POLICY GET_CLOCK_COUNTERS GET_PROCESS_APERTURES "
     "UPDATE_QUEUE CREATE_EVENT DESTROY_EVENT SET_EVENT RESET_EVENT WAIT_EVENTS 11=SET_SCRATCH_BACKING_VA "
     "GET_TILE_CONFIG SET_TRAP_HANDLER GET_PROCESS_APERTURES_NEW ACQUIRE_VM ALLOC_MEMORY_OF_GPU "
     "FREE_MEMORY_OF_GPU "
     "MAP_MEMORY_TO_GPU UNMAP_MEMORY_FROM_GPU SET_CU_MASK GET_QUEUE_WAVE_STATE GET_DMABUF_INFO IMPORT_DMABUF "
     "ALLOC_QUEUE_GWS SMI_EVENTS SVM SET_XNACK_MODE CRIU_OP AVAILABLE_MEMORY EXPORT_DMABUF RUNTIME_ENABLE "
     "DBG_TRAP"},
    {"/dev/dri/", "", 'd', "DRM_IOCTL_",
     "0=VERSION 9=GEM_CLOSE GEM_FLINK GEM_OPEN GET_CAP 2d=PRIME_HANDLE_TO_FD PRIME_FD_TO_HANDLE "
     "bf=SYNCOBJ_CREATE "
     "SYNCOBJ_DESTROY SYNCOBJ_HANDLE_TO_FD SYNCOBJ_FD_TO_HANDLE SYNCOBJ_WAIT SYNCOBJ_RESET SYNCOBJ_SIGNAL "
     "ca=SYNCOBJ_TIMELINE_WAIT SYNCOBJ_QUERY SYNCOBJ_TRANSFER SYNCOBJ_TIMELINE_SIGNAL"},
    {"/dev/dri/", "amdgpu", 'd', "DRM_IOCTL_AMDGPU_",
     "40=GEM_CREATE GEM_MMAP CTX BO_LIST CS INFO GEM_METADATA GEM_WAIT_IDLE GEM_VA WAIT_CS 50=GEM_OP "
     "GEM_USERPTR "
     "WAIT_FENCES VM FENCE_TO_HANDLE SCHED"},
    {"/dev/dri/", "i915", 'd', "DRM_IOCTL_I915_",
     "46=GETPARAM 57=GEM_BUSY GEM_THROTTLE 5b=GEM_CREATE GEM_PREAD GEM_PWRITE GEM_MMAP GEM_SET_DOMAIN "
     "64=GEM_MMAP_OFFSET 69=GEM_EXECBUFFER2 6c=GEM_WAIT GEM_CONTEXT_CREATE GEM_CONTEXT_DESTROY 71=REG_READ "
     "GET_RESET_STATS GEM_USERPTR GEM_CONTEXT_GETPARAM GEM_CONTEXT_SETPARAM PERF_OPEN 79=QUERY GEM_VM_CREATE "
     "GEM_VM_DESTROY GEM_CREATE_EXT 9a=GEM_WAIT_USER_FENCE 9d=GEM_VM_BIND"},
    {"/dev/dri/", "xe", 'd', "DRM_IOCTL_XE_",
     "40=DEVICE_QUERY GEM_CREATE GEM_MMAP_OFFSET VM_CREATE VM_DESTROY VM_BIND EXEC_QUEUE_CREATE "
     "EXEC_QUEUE_DESTROY "
     "EXEC_QUEUE_GET_PROPERTY EXEC WAIT_USER_FENCE OBSERVATION"},
    {"/dev/nvidia-uvm", "", 0, "UVM_",
     "1b=REGISTER_CHANNEL UNREGISTER_CHANNEL 21=MAP_EXTERNAL_ALLOCATION FREE 25=REGISTER_GPU UNREGISTER_GPU "
     "33=MIGRATE 30000001=INITIALIZE"},
    {"/dev/nvidia", "", 'F', "NV_ESC_",
     "27=RM_ALLOC_MEMORY RM_ALLOC_OBJECT RM_FREE RM_CONTROL RM_ALLOC 41=RM_IDLE_CHANNELS "
     "4a=RM_VID_HEAP_CONTROL "
     "4e=RM_MAP_MEMORY RM_UNMAP_MEMORY c8=CARD_INFO REGISTER_FD d2=CHECK_VERSION_STR IOCTL_XFER_CMD "
     "da=WAIT_OPEN_COMPLETE"},
};

std::string_view find_ioctl_name(std::string_view names, uint32_t request_number) {
  for (uint32_t number = 0; !names.empty(); ++number) {
    std::string_view name = os::take_until(names, ' ');
    if (name.find('=') != std::string_view::npos)
      number = os::parse_integer<uint32_t>(os::take_until(name, '='), 16).value();
    if (number == request_number) return name;
  }
  return {};
}

}  // namespace

std::string get_ioctl_name(uint64_t request, std::string_view device, std::string_view drm_driver) {
  const auto code = static_cast<uint32_t>(request);
  for (const IoctlFamily& family : ioctl_families) {
    if (!device.starts_with(family.device) || (!family.driver.empty() && family.driver != drm_driver))
      continue;
    if (family.magic != 0 && static_cast<char>(code >> 8) != family.magic) continue;
    const std::string_view name = find_ioctl_name(family.names, family.magic != 0 ? code & 0xff : code);
    if (!name.empty()) return fmt::format("{}{}", family.prefix, name);
  }
  return fmt::format("{:#x}", code);
}

std::string get_drm_driver(std::string_view device) {
  if (!device.starts_with("/dev/dri/")) return {};
  const auto driver =
      os::read_link(fmt::format("/sys/class/drm/{}/device/driver", os::get_file_name(device)));
  return driver ? std::string(os::get_file_name(*driver)) : std::string();
}

}  // namespace hangtrap::capture
