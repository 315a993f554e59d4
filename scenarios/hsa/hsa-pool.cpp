// Allocates one large pool on the first GPU, or without one on the CPU agent, fills all of it, and reads all
// of it back.
//
//   c++ -std=c++17 -g -pthread hsa-pool.cpp -I/opt/rocm/include -L/opt/rocm/lib -lhsa-runtime64

#include "../pool.hpp"
#include "hsa.hpp"

namespace {

const scenario::Description description{"hsa-pool", hsa::runtime,
                                        "allocates one large pool, and fills and verifies all of it", 120,
                                        scenario::pool_parameters};

struct Pool {
  hsa_agent_t agent;
  hsa_amd_memory_pool_t memory;
  uint32_t* host_buffer;
  std::vector<uint32_t*> chunks;

  void allocate(uint64_t size) { chunks.push_back(hsa::allocate(memory, size)); }
  void free(size_t chunk) const { HSA_CHECKED(hsa_amd_memory_pool_free, chunks[chunk]); }

  void fill(const scenario::Block& block) const {
    hsa::fill_memory(agent, chunks[block.chunk] + block.offset / 4, block.word, block.size / 4);
  }

  const uint32_t* read(const scenario::Block& block) const {
    HSA_CHECKED(hsa_memory_copy, host_buffer, chunks[block.chunk] + block.offset / 4, block.size);
    return host_buffer;
  }
};

/// ROCm 6.1 added this attribute, so older headers do not declare it and older runtimes reject it.
bool has_apu_flag(hsa_agent_t agent) {
  // Not a constant, since older headers give hsa_agent_info_t a range that excludes AMD's attributes.
  int memory_properties_attribute = 0xA114;
  constexpr int apu_bit_index = 1;
  uint8_t flags[8] = {};
  return hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(memory_properties_attribute), flags) ==
             HSA_STATUS_SUCCESS &&
         (flags[0] >> apu_bit_index & 1) != 0;
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 1);
  const hsa::Session session;
  const hsa_agent_t agent = session.gpus.empty() ? session.cpus[0] : session.gpus[0];
  scenario::print_line("agent: ", hsa::get_agent_name(agent));
  Pool pool{
      agent, hsa::find_local_pool(agent), hsa::allocate_shared(session, agent, scenario::max_block_size), {}};
  const auto size = hsa::get_info<size_t>(pool.memory, HSA_AMD_MEMORY_POOL_INFO_SIZE);
  // An APU's pool is host memory, which an older runtime shows only by its size or profile.
  const auto host_pool_size =
      hsa::get_info<size_t>(hsa::find_local_pool(session.cpus[0]), HSA_AMD_MEMORY_POOL_INFO_SIZE);
  const bool is_host_memory = has_apu_flag(agent) || size == host_pool_size ||
                              hsa::get_info<hsa_profile_t>(agent, HSA_AGENT_INFO_PROFILE) == HSA_PROFILE_FULL;
  scenario::exercise_pool(settings, {size, is_host_memory}, UINT64_MAX, pool);
  HSA_CHECKED(hsa_amd_memory_pool_free, pool.host_buffer);
  scenario::send_heartbeat("shut down", 1);
}
