#pragma once

// The runtime-independent part of the *-pool scenarios.

#include "scenario.hpp"

namespace scenario {

constexpr uint64_t MiB = 1 << 20;

inline const std::vector<Parameter> pool_parameters{
    {"size", "auto", size_value_type, "pool size; auto is half of GPU memory, or 256m for host memory"},
    {"chunks", "1", count_type, "number of allocations in the pool"},
    {"release",
     "free",
     {"choice", "free|exit", "free or exit"},
     "free the pool, or exit without freeing it"}};

struct Capacity {
  uint64_t total = 0;
  /// A CPU device or an integrated GPU.
  bool is_host_memory = false;
};

inline uint64_t get_available_host_memory() {
  const std::string meminfo = read_file("/proc/meminfo");
  const size_t line = meminfo.find("MemAvailable:");
  return line != std::string::npos ? std::stoull(meminfo.substr(meminfo.find(' ', line))) * 1024 : UINT64_MAX;
}

/// Returns the size of one buffer. Skips the run if `buffer_count` buffers of that size do not fit.
inline uint64_t choose_buffer_size(const Settings& settings, Capacity capacity, uint64_t gpu_default_size,
                                   size_t buffer_count = 1) {
  const uint64_t available_size =
      capacity.is_host_memory ? std::min(capacity.total, get_available_host_memory()) : capacity.total;
  const uint64_t default_size =
      capacity.is_host_memory ? std::min({gpu_default_size, 256 * MiB, available_size / 4 / buffer_count})
                              : gpu_default_size;
  const uint64_t size =
      settings.get_size("size", capacity.total, std::min(default_size, available_size / 2 / buffer_count));
  if (size > available_size / buffer_count)
    skip("needs ", size / MiB * buffer_count, " MiB, but only ", available_size / MiB, " MiB are available");
  return size;
}

struct Block {
  size_t chunk;
  uint64_t offset;
  uint64_t size;
  /// The fill pattern. It is unique to the block, so an offset that wraps at 4 GiB overwrites a block that is
  /// verified later.
  uint32_t word;
};

constexpr uint64_t max_block_size = 32 * MiB;

inline std::vector<Block> split_into_blocks(const std::vector<uint64_t>& chunks) {
  std::vector<Block> blocks;
  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    for (uint64_t offset = 0; offset < chunks[chunk]; offset += max_block_size) {
      // The process id ensures that stale memory from an earlier run fails verification.
      const auto word =
          static_cast<uint32_t>(blocks.size() + 1) * 2654435761U + static_cast<uint32_t>(getpid());
      blocks.push_back({chunk, offset, std::min(max_block_size, chunks[chunk] - offset), word});
    }
  }
  return blocks;
}

/// `device` has allocate(size), fill(block), read(block) and free(chunk).
template <class Device>
void exercise_pool(const Settings& settings, Capacity capacity, uint64_t max_allocation_size,
                   Device& device) {
  settings.exit_if_check_only();
  const uint64_t size = choose_buffer_size(settings, capacity, capacity.total / 2);
  const uint64_t max_chunk_size =
      std::min((size / 4 + settings.get_count("chunks") - 1) / settings.get_count("chunks"),
               max_allocation_size / 4) *
      4;
  std::vector<uint64_t> chunks;
  for (uint64_t remaining = size; remaining > 0; remaining -= chunks.back())
    chunks.push_back(std::min(remaining, max_chunk_size));
  print_line("pool: ", size, " bytes in ", chunks.size(), " allocation(s)");

  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    send_heartbeat("allocate", chunk + 1);
    device.allocate(chunks[chunk]);
  }
  const std::vector<Block> blocks = split_into_blocks(chunks);
  for (size_t index = 0; index < blocks.size(); ++index) {
    send_heartbeat("fill", index + 1);
    device.fill(blocks[index]);
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    send_heartbeat("verify", index + 1);
    const Block& block = blocks[index];
    const uint32_t* words = device.read(block);
    const uint32_t* end = words + block.size / 4;
    const uint32_t* mismatch = std::find_if(words, end, [&](uint32_t word) { return word != block.word; });
    if (mismatch != end)
      fail("wrong data at byte ", block.offset + static_cast<uint64_t>(mismatch - words) * 4,
           " of allocation ", block.chunk + 1);
  }
  if (settings["release"] == "exit") {
    send_heartbeat("exit", 1);
    std::exit(0);
  }
  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    send_heartbeat("free", chunk + 1);
    device.free(chunk);
  }
}

}  // namespace scenario
