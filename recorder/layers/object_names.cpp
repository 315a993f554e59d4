#include "recorder/layers/object_names.hpp"

#include <cstring>

#include "recorder/layers/handle_map.hpp"
#include "recorder/layers/queue_tracking.hpp"

namespace hangtrap::probes {
namespace {

constexpr uint64_t library_kernel_bit = uint64_t{1} << 32;
constexpr unsigned generation_shift = 33;

HandleMap<1 << 15> text_offsets;
/// A value has the text's offset, `library_kernel_bit`, and the value of `unload_count` when it was stored.
HandleMap<1 << 16> kernel_names;
std::atomic<uint64_t> unload_count;
std::atomic<uint64_t> known_devices[static_cast<size_t>(Api::hip) + 1][64];

bool is_library_kernel_name(const char* name) {
  static constexpr char patterns[][16] = {"2at6native", "at_cuda_detail", "cublas",     "cudnn",  "nvjet",
                                          "xmma",       "gemm",           "gemv",       "Cijk_",  "_ZN3cub",
                                          "triton_poi", "triton_red",     "triton_per", "_fusion"};
  return std::ranges::any_of(patterns, [&](const char* pattern) { return strstr(name, pattern) != nullptr; });
}

}  // namespace

uint32_t store_text(std::string_view text, uint32_t line) {
  uint64_t hash = line;
  for (const char character : text) hash = mix_key(hash, static_cast<unsigned char>(character) + 1U);
  if (const uint64_t offset = text_offsets.find_value(hash | 1)) return static_cast<uint32_t>(offset);
  QueueTable& table = *get_queue_table();
  const size_t entry_size = sizeof(TextHeader) + (text.size() + 7) / 8 * 8;
  // Offset 0 means that there is no text.
  const uint64_t offset = table.text_size.fetch_add(entry_size) + sizeof(TextHeader);
  if (offset + entry_size > text_capacity) return 0;
  const TextHeader header{static_cast<uint32_t>(text.size()), line};
  memcpy(mempcpy(table.text + offset, &header, sizeof header), text.data(), text.size());
  text_offsets.store_value(hash | 1, offset);
  return static_cast<uint32_t>(offset);
}

[[gnu::noinline]] KernelName store_kernel_name(uint64_t kernel, const char* name) {
  const KernelName stored{name != nullptr ? store_text({name, strnlen(name, max_text_length)}) : 0,
                          name != nullptr && is_library_kernel_name(name)};
  kernel_names.store_value(kernel, stored.text | (stored.is_library_kernel ? library_kernel_bit : 0) |
                                       unload_count << generation_shift);
  return stored;
}

void copy_kernel_name(uint64_t to_kernel, uint64_t from_kernel) {
  kernel_names.store_value(to_kernel, kernel_names.find_value(from_kernel));
}

KernelName find_kernel_name(uint64_t kernel) {
  const uint64_t value = kernel_names.find_value(kernel);
  return {static_cast<uint32_t>(value), (value & library_kernel_bit) != 0,
          value >> generation_shift != unload_count};
}

void mark_kernel_names_stale() {
  ++unload_count;
}

int32_t get_device_number(Api api, uint64_t device) {
  int32_t number = 0;
  for (std::atomic<uint64_t>& known_device : known_devices[static_cast<size_t>(api)]) {
    if (uint64_t found = 0; known_device.compare_exchange_strong(found, device) || found == device)
      return number;
    ++number;
  }
  return -1;
}

}  // namespace hangtrap::probes
