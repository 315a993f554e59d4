#pragma once

// Allocates one large pool, fills all of it on the device, and reads all of it back.

#include "capacity.hpp"

namespace gpu {

inline scenario::Description describe_pool_scenario(const char* name, const scenario::Runtime& runtime) {
  return {name, runtime, "allocates one large pool, and fills and verifies all of it", 120,
          scenario::pool_parameters};
}

struct Pool {
  const Api& api;
  Handle stream;
  uint32_t* host_buffer;
  std::vector<char*> chunks;

  void allocate(uint64_t size) {
    chunks.push_back(static_cast<char*>(create_object(api.allocate_memory, size)));
  }
  void free(size_t chunk) const { api.free_memory(chunks[chunk]); }

  void fill(const scenario::Block& block) const {
    api.fill_words(chunks[block.chunk] + block.offset, block.word, block.size / 4, stream);
    api.synchronize_stream(stream);
  }

  const uint32_t* read(const scenario::Block& block) const {
    api.copy_to_host(host_buffer, chunks[block.chunk] + block.offset, block.size, stream);
    api.synchronize_stream(stream);
    return host_buffer;
  }
};

template <class VendorApi>
void run_pool_scenario(const scenario::Settings& settings) {
  scenario::send_heartbeat("start", 1);
  const VendorApi api;
  const int device = find_devices(api).front();
  print_device_names(api, {device});
  settings.exit_if_check_only();
  const Context context = api.open_context(device, true);
  Pool pool{api, make_stream(api), make_pinned_buffer(api, scenario::max_block_size), {}};
  scenario::exercise_pool(settings, get_capacity(api, device), UINT64_MAX, pool);
  api.free_pinned(pool.host_buffer);
  api.destroy_stream(pool.stream);
  api.close_context(context);
  scenario::send_heartbeat("exit", 1);
}

}  // namespace gpu
