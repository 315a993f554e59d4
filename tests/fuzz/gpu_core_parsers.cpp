// The reader of NVIDIA GPU cores.

#include "symbolizer/cuda/core_reader.hpp"
#include "tests/fuzz/gpu_core_builder.hpp"

namespace hangtrap::fuzz {
namespace {

uint64_t count_core_warps(const symbolizer::GpuCore& core) {
  uint64_t count = 0;
  for (const GpuQueue& queue : core.queues) {
    require_property(queue.warps.size() <= symbolizer::max_warp_group_count, "the group count is bounded");
    require_property(std::ranges::is_partitioned(
                         queue.warps, [](const WarpGroup& group) { return !group.exception.empty(); }),
                     "warps with an exception come first");
    for (const WarpGroup& group : queue.warps) {
      require_property(group.count >= std::max<uint64_t>(group.block_count, 1),
                       "each block of a group has a warp");
      count += group.count;
    }
  }
  return count;
}

bool check_gpu_core(std::string_view bytes) {
  const symbolizer::GpuCore core = symbolizer::parse_gpu_core(bytes);
  require_property(core.queues.size() <= symbolizer::max_core_kernel_count, "the kernel count is bounded");
  require_property(!core.queues.empty() || !core.missing_evidence.empty(), "an empty result has a reason");
  require_property(count_core_warps(core) <= bytes.size() / 8, "each warp has a row in the core");
  return !core.queues.empty();
}

std::string build_seed_core(const std::string& cubin) {
  GpuCoreBuilder builder(cubin, gather_rows_address, 14, gather_rows_address + 0xc0);
  for (uint32_t offset : {0xc0U, 0x160U, 0x230U})
    builder.add_warp(
        offset, {{.address = gather_rows_address + offset, .return_address = gather_rows_address + 0xa0}});
  return builder.build_core();
}

bool check_cubin_in_core(std::string_view bytes) {
  const symbolizer::GpuCore core = symbolizer::parse_gpu_core(build_seed_core(std::string(bytes)));
  require_property(count_core_warps(core) == 4 && core.missing_evidence.empty(),
                   "a damaged cubin loses no warp");
  return !core.queues.front().kernel.empty();
}

}  // namespace

std::vector<FuzzTarget> get_gpu_core_parsers() {
  return {{"gpu-core", check_gpu_core,
           [] {
             return SeedInputs{build_seed_core(""), build_seed_core(read_sample_cubin())};
           }},
          {"cubin", check_cubin_in_core, [] { return SeedInputs{read_sample_cubin()}; }}};
}

}  // namespace hangtrap::fuzz
