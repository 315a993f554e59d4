// Allocates one large pool, above the device's limit for one allocation if necessary, fills all of it, and
// reads all of it back. One driver became unresponsive in about the third process that did this.
//
//   c++ -std=c++17 -g -pthread ze-pool.cpp -lze_loader -ldl

#include "../pool.hpp"
#include "level_zero.hpp"

namespace {

const scenario::Description description{
    "ze-pool", ze::runtime, "allocates one large pool with relaxed limits, and fills and verifies all of it",
    120, scenario::pool_parameters};

bool has_relaxed_limits(ze_driver_handle_t driver) {
  const auto extensions = ZE_LIST(zeDriverGetExtensionProperties, ze_driver_extension_properties_t{}, driver);
  return std::any_of(extensions.begin(), extensions.end(),
                     [](const ze_driver_extension_properties_t& extension) {
                       return std::string(extension.name) == ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME;
                     });
}

uint64_t get_memory_size(ze_device_handle_t device) {
  const auto banks =
      ZE_LIST(zeDeviceGetMemoryProperties,
              ze_device_memory_properties_t{ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES}, device);
  // An allocation goes to the first bank unless it names another.
  return banks.empty() ? 0 : banks.front().totalSize;
}

struct Pool {
  ze_context_handle_t context;
  ze_device_handle_t device;
  ze::Queue queue{context, device};
  uint32_t* host_buffer = ze::allocate_on_host(context, scenario::max_block_size);
  std::vector<char*> chunks{};

  void allocate(uint64_t size) {
    const ze_relaxed_allocation_limits_exp_desc_t relaxed{
        ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, nullptr,
        ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
    const bool is_above_limit = size > ze::get_device_properties(device).maxMemAllocSize;
    scenario::print_line("zeMemAllocDevice: ", size,
                         " bytes, pNext = ", is_above_limit ? "relaxed limits with FLAG_MAX_SIZE" : "null");
    chunks.push_back(static_cast<char*>(
        ze::allocate_on_device(context, device, size, is_above_limit ? &relaxed : nullptr)));
  }

  void free(size_t chunk) const { ZE_CHECKED(zeMemFree, context, chunks[chunk]); }
  void fill(const scenario::Block& block) {
    queue.fill_memory(chunks[block.chunk] + block.offset, block.word, block.size);
  }

  const uint32_t* read(const scenario::Block& block) {
    queue.copy_memory(host_buffer, chunks[block.chunk] + block.offset, block.size);
    return host_buffer;
  }
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 1);
  const ze::Gpus gpus = ze::find_gpus();
  ze_device_handle_t device = gpus.devices.front();
  const ze_device_properties_t properties = ze::get_device_properties(device);
  scenario::print_line("device: ", properties.name);
  ze_context_handle_t context = ze::make_context(gpus.driver);
  {
    Pool pool{context, device};
    scenario::exercise_pool(
        settings, {get_memory_size(device), (properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED) != 0},
        has_relaxed_limits(gpus.driver) ? UINT64_MAX : properties.maxMemAllocSize, pool);
    ZE_CHECKED(zeMemFree, context, pool.host_buffer);
  }
  ZE_CHECKED(zeContextDestroy, context);
  scenario::send_heartbeat("exit", 1);
}
