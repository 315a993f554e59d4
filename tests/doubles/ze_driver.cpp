// A Level Zero driver with two GPUs of 32 units of memory. Without relaxed limits, an allocation has at most
// 4 units. A unit is 1 GiB, or DOUBLE_UNIT bytes. It rejects calls that the specification forbids, and its
// device memory is inaccessible to the host.
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "faults.hpp"
#include "spirv_interpreter.hpp"

#define RETURN_ERROR_IF(condition, error) \
  if (condition) return ZE_RESULT_ERROR_##error
#define CALL(...) []([[maybe_unused]] __VA_ARGS__) -> ze_result_t

constexpr ze_result_t success = ZE_RESULT_SUCCESS;

struct _ze_driver_handle_t {};
struct _ze_device_handle_t {
  size_t number;
};
struct _zet_metric_group_handle_t {
  const char* name;
  uint32_t domain;
};
struct _zet_metric_streamer_handle_t {
  ze_context_handle_t context;
};
struct _ze_context_handle_t {
  /// The number of objects that must be destroyed before the context.
  size_t child_count = 0;
  std::vector<zet_metric_group_handle_t> active;
};
struct _ze_command_queue_handle_t {
  ze_context_handle_t context;
  std::vector<std::function<void()>> pending;
};
struct _ze_command_list_handle_t {
  ze_context_handle_t context;
  std::vector<std::function<void()>> commands;
  bool closed = false;
  bool is_capturing = false;
};
struct _ze_event_pool_handle_t {
  ze_context_handle_t context;
};
struct _ze_event_handle_t {
  ze_context_handle_t context;
  std::atomic<bool> is_signalled = false;
};
struct _ze_module_handle_t {
  ze_context_handle_t context;
  doubles::SpirvModule code;
  size_t kernel_count = 0;
};
struct _ze_module_build_log_handle_t {
  std::string text;
};
struct _ze_kernel_handle_t {
  ze_module_handle_t module;
  uint32_t group_size = 0;
  uint64_t argument = 0;
};

namespace {

const uint64_t unit_bytes = doubles::get_environment_number("DOUBLE_UNIT", 1 << 30);
_ze_driver_handle_t driver;
_ze_device_handle_t devices[] = {{0}, {1}};
_zet_metric_group_handle_t groups[] = {{"ComputeBasic", 1}, {"MemProfile", 1}, {"EuStallSampling", 100}};

std::recursive_mutex mutex;
using Lock = std::lock_guard<std::recursive_mutex>;
std::map<uint64_t, uint64_t> allocations;
/// Device memory, run-length encoded: maps the start address of each run to its repeated word.
std::map<uint64_t, uint32_t> memory_runs{{0, 0}};

bool is_allocated(const void* memory, size_t size) {
  const Lock lock(mutex);
  const auto address = reinterpret_cast<uint64_t>(memory);
  const auto after = allocations.upper_bound(address);
  return after != allocations.begin() && address + size <= std::prev(after)->first + std::prev(after)->second;
}

void fill_device_memory(uint64_t address, uint64_t size, uint32_t word) {
  const Lock lock(mutex);
  const uint64_t base = std::prev(allocations.upper_bound(address))->first;
  if (doubles::has_fault("wrap")) address = base + (address - base) % (4 * unit_bytes);
  const uint32_t following_word = std::prev(memory_runs.upper_bound(address + size))->second;
  memory_runs.erase(memory_runs.lower_bound(address), memory_runs.upper_bound(address + size));
  memory_runs.insert({{address, word}, {address + size, following_word}});
}

void read_device_memory(uint32_t* to, uint64_t address, uint64_t size) {
  const Lock lock(mutex);
  for (const uint64_t end = address + size; address < end;) {
    const auto next = memory_runs.upper_bound(address);
    const uint64_t length = std::min(next != memory_runs.end() ? next->first : end, end) - address;
    to = std::fill_n(to, length / 4, std::prev(next)->second);
    address += length;
  }
}

template <class Item, class Source, size_t count>
ze_result_t enumerate_handles(Source (&objects)[count], uint32_t* requested_count, Item* items) {
  *requested_count = items != nullptr ? std::min<uint32_t>(*requested_count, count) : count;
  for (uint32_t index = 0; items != nullptr && index < *requested_count; ++index)
    items[index] = &objects[index];
  return success;
}

template <class Object>
ze_result_t create_object(ze_context_handle_t context, Object** handle) {
  const Lock lock(mutex);
  ++context->child_count;
  *handle = new Object{context};
  return success;
}

template <class Object>
ze_result_t destroy_object(Object* handle) {
  const Lock lock(mutex);
  --handle->context->child_count;
  delete handle;
  return success;
}

ze_result_t allocate_memory(ze_context_handle_t context, size_t size, int protection, void** memory) {
  RETURN_ERROR_IF(size == 0, UNSUPPORTED_SIZE);
  const Lock lock(mutex);
  *memory = ::mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  allocations[reinterpret_cast<uint64_t>(*memory)] = size;
  ++context->child_count;
  return success;
}

/// Returns `command` with its waits and its signal. DOUBLE_KERNEL_MILLISECONDS is its duration.
std::function<void()> add_events(ze_event_handle_t signal, const std::vector<ze_event_handle_t>& waits,
                                 const std::function<void()>& command) {
  return [=] {
    while (!std::ranges::all_of(waits, [](ze_event_handle_t event) { return event->is_signalled.load(); }))
      ::usleep(1000);
    if (const auto duration = doubles::get_environment_number("DOUBLE_KERNEL_MILLISECONDS", 0))
      ::usleep(static_cast<useconds_t>(1000 * duration));
    command();
    if (signal != nullptr) signal->is_signalled = true;
  };
}

ze_result_t append_command(ze_command_list_handle_t list, std::function<void()> command) {
  RETURN_ERROR_IF(list->closed, INVALID_ARGUMENT);
  if (!list->is_capturing) list->commands.push_back(std::move(command));
  return success;
}

ze_result_t append_kernel(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                          const ze_group_count_t* count, ze_event_handle_t signal, uint32_t wait_count,
                          ze_event_handle_t* waits) {
  RETURN_ERROR_IF(
      kernel->group_size == 0 || kernel->argument == 0 || kernel->module->context != list->context,
      INVALID_ARGUMENT);
  const auto run_kernel = [kernel, items = count->groupCountX * kernel->group_size] {
    for (uint32_t item = 0; item < items; ++item)
      kernel->module->code.run_work_item(item, kernel->argument, [](uint64_t address, uint32_t word) {
        fill_device_memory(address, 4, word);
      });
  };
  return append_command(list, add_events(signal, {waits, waits + wait_count}, run_kernel));
}

/// The latest immediate command list. Its commands execute when the host waits for them.
ze_command_list_handle_t immediate_list;

ze_result_t execute_immediate_list(ze_command_list_handle_t list) {
  for (const auto& command : std::exchange(list->commands, {})) command();
  return success;
}

/// Fills a slot that the oldest supported header lacks, if the loader's `version` is at least 1.`min_minor`.
template <class Function>
void set_newer_slot(void* table, ze_api_version_t version, unsigned min_minor, size_t index,
                    Function function) {
  if (ZE_MINOR_VERSION(version) >= min_minor)
    static_cast<void**>(table)[index] = reinterpret_cast<void*>(+function);
}

}  // namespace

/// Has the name of the function in which Intel's runtime spins.
namespace NEO {
[[gnu::noinline]] void baseWaitFunction() {
  for (;;) ::sched_yield();
}
}  // namespace NEO

#define TABLE(getter, type) \
  ze_result_t getter##ProcAddrTable([[maybe_unused]] ze_api_version_t version, type##_dditable_t* table)

TABLE(zeGetGlobal, ze_global) {
  table->pfnInit = CALL(ze_init_flags_t flags) {
    RETURN_ERROR_IF(doubles::has_fault("start"), UNINITIALIZED);
    RETURN_ERROR_IF(doubles::has_fault("no-metric-source") &&
                        doubles::get_environment_number("ZET_ENABLE_METRICS", 0) == 1,
                    DEPENDENCY_UNAVAILABLE);
    doubles::block_if_gpu_unresponsive();
    return success;
  };
  return success;
}

TABLE(zeGetDriver, ze_driver) {
  table->pfnGet = CALL(uint32_t * count, ze_driver_handle_t * list) {
    if (*count = 1; list != nullptr) *list = &driver;
    return success;
  };
  table->pfnGetExtensionProperties =
      CALL(ze_driver_handle_t owner, uint32_t * count, ze_driver_extension_properties_t * list) {
    if (*count = 1; list != nullptr) *list = {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, 1};
    return success;
  };
  return success;
}

TABLE(zeGetDevice, ze_device) {
  table->pfnGet = CALL(ze_driver_handle_t owner, uint32_t * count, ze_device_handle_t * list) {
    return enumerate_handles(devices, count, list);
  };
  table->pfnGetProperties = CALL(ze_device_handle_t device, ze_device_properties_t * properties) {
    RETURN_ERROR_IF(properties->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, INVALID_ARGUMENT);
    *properties = {properties->stype, properties->pNext, ZE_DEVICE_TYPE_GPU};
    properties->maxMemAllocSize = 4 * unit_bytes;
    std::strcpy(properties->name, "Test GPU");
    return success;
  };
  table->pfnGetMemoryProperties =
      CALL(ze_device_handle_t device, uint32_t * count, ze_device_memory_properties_t * list) {
    if (*count = 1; list != nullptr) list->totalSize = 32 * unit_bytes;
    return success;
  };
  // zeDeviceSynchronize
  set_newer_slot(
      table, version, 14, 22,
      CALL(ze_device_handle_t device) { return execute_immediate_list(immediate_list); });
  // The first group can only copy.
  table->pfnGetCommandQueueGroupProperties =
      CALL(ze_device_handle_t device, uint32_t * count, ze_command_queue_group_properties_t * list) {
    if (*count = 2; list == nullptr) return success;
    list[0].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    list[1].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    return success;
  };
  return success;
}

TABLE(zeGetContext, ze_context) {
  table->pfnCreate =
      CALL(ze_driver_handle_t owner, const ze_context_desc_t* descriptor, ze_context_handle_t* context) {
    RETURN_ERROR_IF(descriptor->stype != ZE_STRUCTURE_TYPE_CONTEXT_DESC, INVALID_ARGUMENT);
    *context = new _ze_context_handle_t;
    return success;
  };
  table->pfnDestroy = CALL(ze_context_handle_t context) {
    RETURN_ERROR_IF(context->child_count != 0, HANDLE_OBJECT_IN_USE);
    delete context;
    return success;
  };
  return success;
}

TABLE(zeGetCommandQueue, ze_command_queue) {
  table->pfnCreate = CALL(ze_context_handle_t context, ze_device_handle_t,
                          const ze_command_queue_desc_t* descriptor, ze_command_queue_handle_t* queue) {
    RETURN_ERROR_IF(descriptor->stype != ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC || descriptor->ordinal != 1,
                    INVALID_ARGUMENT);
    return create_object(context, queue);
  };
  table->pfnDestroy = destroy_object;
  table->pfnExecuteCommandLists = CALL(ze_command_queue_handle_t queue, uint32_t count,
                                       ze_command_list_handle_t * lists, ze_fence_handle_t) {
    RETURN_ERROR_IF(count != 1 || !lists[0]->closed || lists[0]->context != queue->context, INVALID_ARGUMENT);
    queue->pending = lists[0]->commands;
    return success;
  };
  // Commands execute as late as the specification allows.
  table->pfnSynchronize = CALL(ze_command_queue_handle_t queue, uint64_t) {
    for (const auto& command : std::exchange(queue->pending, {})) command();
    return success;
  };
  return success;
}

TABLE(zeGetCommandList, ze_command_list) {
  table->pfnCreate = CALL(ze_context_handle_t context, ze_device_handle_t,
                          const ze_command_list_desc_t* descriptor, ze_command_list_handle_t* list) {
    RETURN_ERROR_IF(
        descriptor->stype != ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC || descriptor->commandQueueGroupOrdinal != 1,
        INVALID_ARGUMENT);
    return create_object(context, list);
  };
  table->pfnDestroy = destroy_object;
  table->pfnClose = CALL(ze_command_list_handle_t list) {
    return list->closed = true, success;
  };
  table->pfnReset = CALL(ze_command_list_handle_t list) {
    return *list = {list->context}, success;
  };
  table->pfnAppendMemoryFill =
      CALL(ze_command_list_handle_t list, void* memory, const void* pattern, size_t pattern_size, size_t size,
           ze_event_handle_t, uint32_t, ze_event_handle_t*) {
    RETURN_ERROR_IF(pattern_size != 4 || size % 4 != 0 || !is_allocated(memory, size), INVALID_ARGUMENT);
    return append_command(list, [=, word = *static_cast<const uint32_t*>(pattern)] {
      fill_device_memory(reinterpret_cast<uint64_t>(memory), size, word);
    });
  };
  table->pfnAppendMemoryCopy = CALL(ze_command_list_handle_t list, void* to, const void* from, size_t size,
                                    ze_event_handle_t, uint32_t, ze_event_handle_t*) {
    RETURN_ERROR_IF(!is_allocated(to, size) || !is_allocated(from, size), INVALID_ARGUMENT);
    return append_command(list, [=] {
      read_device_memory(static_cast<uint32_t*>(to), reinterpret_cast<uint64_t>(from), size);
    });
  };
  table->pfnAppendLaunchKernel = append_kernel;
  table->pfnCreateImmediate = CALL(ze_context_handle_t context, ze_device_handle_t,
                                   const ze_command_queue_desc_t*, ze_command_list_handle_t* list) {
    create_object(context, list);
    return immediate_list = *list, success;
  };
  // HostSynchronize, AppendLaunchKernelWithArguments, and the begin, query and end of a graph capture.
  set_newer_slot(
      table, version, 6, 28,
      CALL(ze_command_list_handle_t list, uint64_t) { return execute_immediate_list(list); });
  set_newer_slot(
      table, version, 14, 37,
      CALL(ze_command_list_handle_t list, ze_kernel_handle_t kernel, ze_group_count_t count,
           ze_group_count_t size, uint64_t * *arguments, void*, ze_event_handle_t signal, uint32_t wait_count,
           ze_event_handle_t* waits) {
        RETURN_ERROR_IF(count.groupCountZ != 1 || size.groupCountZ != 1, INVALID_GROUP_SIZE_DIMENSION);
        kernel->group_size = size.groupCountX;
        kernel->argument = *arguments[0];
        return append_kernel(list, kernel, &count, signal, wait_count, waits);
      });
  set_newer_slot(
      table, version, 17, 45,
      CALL(ze_command_list_handle_t list, void*) { return list->is_capturing = true, success; });
  set_newer_slot(
      table, version, 17, 47, CALL(ze_command_list_handle_t list) {
        constexpr uint32_t query_true = 0x78000022;
        constexpr uint32_t query_false = 0x78000023;
        return static_cast<ze_result_t>(list->is_capturing ? query_true : query_false);
      });
  set_newer_slot(
      table, version, 17, 48, CALL(ze_command_list_handle_t list, void*, void** graph) {
        return *graph = nullptr, list->is_capturing = false, success;
      });
  return success;
}

extern "C" ze_result_t zeGetCommandListExpProcAddrTable(ze_api_version_t version, void* table) {
  // ImmediateAppendCommandListsExp
  set_newer_slot(
      table, version, 9, 1,
      CALL(ze_command_list_handle_t list, uint32_t count, ze_command_list_handle_t * lists,
           ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t * waits) {
        RETURN_ERROR_IF(count != 1 || !lists[0]->closed, INVALID_ARGUMENT);
        return append_command(
            list, add_events(signal, {waits, waits + wait_count}, [commands = lists[0]->commands] {
              for (const auto& command : commands) command();
            }));
      });
  return success;
}

TABLE(zeGetEventPool, ze_event_pool) {
  table->pfnCreate = CALL(ze_context_handle_t context, const ze_event_pool_desc_t*, uint32_t,
                          ze_device_handle_t*, ze_event_pool_handle_t* pool) {
    return create_object(context, pool);
  };
  table->pfnDestroy = destroy_object;
  return success;
}

TABLE(zeGetEvent, ze_event) {
  table->pfnCreate = CALL(ze_event_pool_handle_t pool, const ze_event_desc_t*, ze_event_handle_t* event) {
    return create_object(pool->context, event);
  };
  table->pfnDestroy = destroy_object;
  table->pfnQueryStatus = CALL(ze_event_handle_t event) {
    return event->is_signalled ? success : ZE_RESULT_NOT_READY;
  };
  return success;
}

TABLE(zeGetModule, ze_module) {
  table->pfnCreate =
      CALL(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t* descriptor,
           ze_module_handle_t* module, ze_module_build_log_handle_t* log) {
    RETURN_ERROR_IF(descriptor->stype != ZE_STRUCTURE_TYPE_MODULE_DESC, INVALID_ARGUMENT);
    if (doubles::should_spin(device->number)) NEO::baseWaitFunction();
    doubles::SpirvModule code{std::vector<uint32_t>(descriptor->inputSize / 4)};
    std::memcpy(code.words.data(), descriptor->pInputModule, code.words.size() * 4);
    if (log != nullptr)
      *log = new _ze_module_build_log_handle_t{code.get_entry_point().empty() ? "no entry point" : ""};
    RETURN_ERROR_IF(descriptor->format != ZE_MODULE_FORMAT_IL_SPIRV, INVALID_NATIVE_BINARY);
    RETURN_ERROR_IF(code.get_entry_point().empty(), MODULE_BUILD_FAILURE);
    create_object(context, module);
    (*module)->code = std::move(code);
    return success;
  };
  table->pfnDestroy = CALL(ze_module_handle_t module) {
    RETURN_ERROR_IF(module->kernel_count != 0, HANDLE_OBJECT_IN_USE);
    return destroy_object(module);
  };
  return success;
}

TABLE(zeGetModuleBuildLog, ze_module_build_log) {
  table->pfnDestroy = CALL(ze_module_build_log_handle_t log) {
    return delete log, success;
  };
  table->pfnGetString = CALL(ze_module_build_log_handle_t log, size_t * size, char* text) {
    if (*size = log->text.size() + 1; text != nullptr) std::memcpy(text, log->text.c_str(), *size);
    return success;
  };
  return success;
}

TABLE(zeGetKernel, ze_kernel) {
  table->pfnCreate =
      CALL(ze_module_handle_t module, const ze_kernel_desc_t* descriptor, ze_kernel_handle_t* kernel) {
    RETURN_ERROR_IF(module->code.get_entry_point() != descriptor->pKernelName, INVALID_KERNEL_NAME);
    ++module->kernel_count;
    *kernel = new _ze_kernel_handle_t{module};
    return success;
  };
  table->pfnDestroy = CALL(ze_kernel_handle_t kernel) {
    return --kernel->module->kernel_count, delete kernel, success;
  };
  table->pfnSetGroupSize = CALL(ze_kernel_handle_t kernel, uint32_t size, uint32_t, uint32_t) {
    return kernel->group_size = size, success;
  };
  table->pfnSetArgumentValue =
      CALL(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void* value) {
    RETURN_ERROR_IF(index != 0, INVALID_KERNEL_ARGUMENT_INDEX);
    RETURN_ERROR_IF(size != sizeof(void*), INVALID_KERNEL_ARGUMENT_SIZE);
    std::memcpy(&kernel->argument, value, size);
    return success;
  };
  return success;
}

TABLE(zeGetMem, ze_mem) {
  table->pfnAllocHost = CALL(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* descriptor,
                             size_t size, size_t, void** memory) {
    RETURN_ERROR_IF(descriptor->stype != ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, INVALID_ARGUMENT);
    return allocate_memory(context, size, PROT_READ | PROT_WRITE, memory);
  };
  table->pfnAllocDevice = CALL(ze_context_handle_t context, const ze_device_mem_alloc_desc_t* descriptor,
                               size_t size, size_t, ze_device_handle_t, void** memory) {
    const auto* relaxed = static_cast<const ze_relaxed_allocation_limits_exp_desc_t*>(descriptor->pNext);
    RETURN_ERROR_IF(descriptor->stype != ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, INVALID_ARGUMENT);
    RETURN_ERROR_IF(
        relaxed != nullptr && (relaxed->stype != ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC ||
                               relaxed->flags != ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE),
        INVALID_ARGUMENT);
    RETURN_ERROR_IF(size > (relaxed != nullptr ? 32 : 4) * unit_bytes, UNSUPPORTED_SIZE);
    if (size > 4 * unit_bytes) doubles::count_large_allocation();
    return allocate_memory(context, size, PROT_NONE, memory);
  };
  table->pfnFree = CALL(ze_context_handle_t context, void* memory) {
    const Lock lock(mutex);
    const auto allocation = allocations.extract(reinterpret_cast<uint64_t>(memory));
    RETURN_ERROR_IF(!allocation, INVALID_ARGUMENT);
    ::munmap(memory, allocation.mapped());
    return --context->child_count, success;
  };
  return success;
}

TABLE(zetGetMetricGroup, zet_metric_group) {
  table->pfnGet = CALL(zet_device_handle_t device, uint32_t * count, zet_metric_group_handle_t * list) {
    RETURN_ERROR_IF(doubles::get_environment_number("ZET_ENABLE_METRICS", 0) != 1, UNSUPPORTED_FEATURE);
    RETURN_ERROR_IF(doubles::has_fault("no-metric-groups"), UNKNOWN);
    RETURN_ERROR_IF(doubles::has_fault("no-metric-scopes"), DEPENDENCY_UNAVAILABLE);
    return enumerate_handles(groups, count, list);
  };
  table->pfnGetProperties =
      CALL(zet_metric_group_handle_t group, zet_metric_group_properties_t * properties) {
    std::strcpy(properties->name, group->name);
    properties->domain = group->domain;
    properties->samplingType = ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_TIME_BASED;
    return success;
  };
  return success;
}

TABLE(zetGetContext, zet_context) {
  table->pfnActivateMetricGroups = CALL(zet_context_handle_t context, zet_device_handle_t, uint32_t count,
                                        zet_metric_group_handle_t * list) {
    std::set<uint32_t> domains;
    for (uint32_t index = 0; index < count; ++index) domains.insert(list[index]->domain);
    RETURN_ERROR_IF(domains.size() != count, INVALID_ARGUMENT);
    RETURN_ERROR_IF(count > 1 && doubles::has_fault("domains"), UNSUPPORTED_FEATURE);
    RETURN_ERROR_IF(context->child_count != 0, HANDLE_OBJECT_IN_USE);
    context->active.assign(list, list + count);
    return success;
  };
  return success;
}

TABLE(zetGetMetricStreamer, zet_metric_streamer) {
  table->pfnOpen =
      CALL(zet_context_handle_t context, zet_device_handle_t, zet_metric_group_handle_t group,
           zet_metric_streamer_desc_t*, ze_event_handle_t, zet_metric_streamer_handle_t * streamer) {
    RETURN_ERROR_IF(std::ranges::count(context->active, group) == 0, NOT_AVAILABLE);
    return create_object(context, streamer);
  };
  table->pfnReadData = CALL(zet_metric_streamer_handle_t streamer, uint32_t, size_t * size, uint8_t*) {
    return *size = 0, success;
  };
  table->pfnClose = destroy_object;
  return success;
}
