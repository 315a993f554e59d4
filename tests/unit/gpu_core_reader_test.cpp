#include "os/text_fields.hpp"
#include "symbolizer/cuda/core_reader.hpp"
#include "tests/fuzz/gpu_core_builder.hpp"
#include "tests/support/gpu_cores.hpp"

namespace hangtrap::test {
namespace {

using fuzz::gather_rows_address;
using fuzz::GpuCoreBuilder;
using fuzz::validate_rows_address;
using SizeList = std::vector<uint64_t>;

constexpr uint64_t polling_address = gather_rows_address + 0x1f0;
constexpr uint64_t after_barrier_address = gather_rows_address + 0x160;

/// Returns a line such as "3 gather_rows core_kernels.cu:27 barrier" for each group of the core's only
/// kernel.
StringList list_warp_groups(const symbolizer::GpuCore& core) {
  REQUIRE(core.queues.size() == 1);
  StringList lines;
  for (const WarpGroup& group : core.queues[0].warps) {
    lines.push_back(fmt::format(
        "{} {} {}:{}{}{}{}", group.count, group.function.substr(0, group.function.find('(')),
        os::get_file_name(group.file), group.line.value_or(0), group.is_at_barrier ? " barrier" : "",
        group.exception.empty() ? "" : " ", group.exception));
  }
  return lines;
}

TEST_CASE("gpu core: a real core gives the kernel, its shape, and the lines of its warps") {
  const symbolizer::GpuCore core = symbolizer::read_gpu_core(unpack_sample_core("stuck"));
  CHECK(list_warp_groups(core) ==
        StringList{"1 poll_mailbox core_kernels.cu:21", "3 gather_rows core_kernels.cu:27 barrier"});
  const GpuQueue& queue = core.queues[0];
  CHECK(queue.kernel == "gather_rows(int*, unsigned long long)");
  CHECK(queue.commands.at(0).grid == SizeList{12, 1, 1});
  CHECK(queue.commands.at(0).block == SizeList{128, 1, 1});
  CHECK(queue.warps[0].first_block == SizeList{5, 0, 0});
  CHECK(core.missing_evidence.empty());
}

TEST_CASE("gpu core: a real core of a fault gives the faulting line") {
  CHECK(list_warp_groups(symbolizer::read_gpu_core(unpack_sample_core("assert"))) ==
        StringList{"1 check_index core_kernels.cu:40 failed assertion"});
  CHECK(list_warp_groups(symbolizer::read_gpu_core(unpack_sample_core("trap"))) ==
        StringList{"2 trap_in_block core_kernels.cu:49 trap"});
}

TEST_CASE("gpu core: an inlined callee is named, unless it is the toolkit's") {
  GpuCoreBuilder builder(fuzz::read_sample_cubin(), gather_rows_address);
  builder.add_warp(0, {{.address = gather_rows_address + 0x230}});
  // In atomicAdd, which is inlined into every kernel of the module.
  builder.add_warp(0, {{.address = gather_rows_address + 0xb0}});
  builder.add_warp(0, {{.address = validate_rows_address + 0x1b0}});
  CHECK(list_warp_groups(symbolizer::parse_gpu_core(builder.build_core())) ==
        StringList{"1 has_expired core_kernels.cu:15", "1 gather_rows core_kernels.cu:28",
                   "1 validate_rows core_kernels.cu:45"});
}

TEST_CASE("gpu core: a divergent warp is where its faulting or executable lane is") {
  GpuCoreBuilder builder(fuzz::read_sample_cubin(), gather_rows_address);
  builder.add_warp(0, {{.address = gather_rows_address + 0xb0, .state = 9}, {.address = polling_address}});
  builder.add_warp(1, {{.address = polling_address}, {.address = after_barrier_address, .exception = 14}},
                   gather_rows_address + 0xd0);
  // In code without lines, which the kernel called.
  builder.add_warp(2, {{.address = 0x1000, .return_address = gather_rows_address + 0xa0}});
  CHECK(list_warp_groups(symbolizer::parse_gpu_core(builder.build_core())) ==
        StringList{"1 gather_rows core_kernels.cu:28 illegal address", "1 poll_mailbox core_kernels.cu:21",
                   "1 gather_rows core_kernels.cu:26"});
}

TEST_CASE("gpu core: a fault is found after its warp has exited") {
  const uint64_t listed_kernel = GENERATE(0UL, uint64_t{validate_rows_address});
  const symbolizer::GpuCore core = symbolizer::parse_gpu_core(
      GpuCoreBuilder(fuzz::read_sample_cubin(), listed_kernel, 6, validate_rows_address + 0x1d0)
          .build_core());
  CHECK(list_warp_groups(core) == StringList{"1 validate_rows core_kernels.cu:45 misaligned address"});
  CHECK(core.queues[0].kernel == "validate_rows(int*, unsigned int)");
  CHECK(core.queues[0].device == 3U);
}

TEST_CASE("gpu core: without a line table, warps have a function and an offset") {
  std::string cubin = fuzz::read_sample_cubin();
  cubin[cubin.find(".debug_line") + 1] = 'x';
  GpuCoreBuilder builder(cubin, gather_rows_address);
  builder.add_warp(0, {{.address = polling_address}});
  const symbolizer::GpuCore core = symbolizer::parse_gpu_core(builder.build_core());
  CHECK(list_warp_groups(core) == StringList{"1 poll_mailbox :0"});
  CHECK(core.queues[0].warps[0].offset == Address{0x70});
}

TEST_CASE("gpu core: a core with more sections than e_shnum can count is read whole") {
  GpuCoreBuilder builder(fuzz::read_sample_cubin(), gather_rows_address);
  // In the first 250 blocks every warp has arrived at the barrier, so none waits.
  for (uint32_t warp = 0; warp < 2048; ++warp)
    builder.add_warp(
        warp / 8, {32, {.address = warp % 8 == 0 && warp >= 2000 ? polling_address : after_barrier_address}});
  const symbolizer::GpuCore core = symbolizer::parse_gpu_core(builder.build_core());
  CHECK(list_warp_groups(core) == StringList{"2000 gather_rows core_kernels.cu:28",
                                             "6 poll_mailbox core_kernels.cu:21",
                                             "42 gather_rows core_kernels.cu:27 barrier"});
  CHECK(core.queues[0].warps[1].first_block == SizeList{250, 1, 0});
  CHECK(core.queues[0].warps[2].block_count == 6);
}

TEST_CASE("gpu core: a truncated core gives what it holds, and says so") {
  const std::string whole = read_file_or_empty(unpack_sample_core("stuck"));
  const symbolizer::GpuCore core =
      symbolizer::parse_gpu_core(whole.substr(0, whole.size() - 250 * sizeof(Elf64_Shdr) - 1));
  CHECK(list_warp_groups(core) ==
        StringList{"1 poll_mailbox core_kernels.cu:21", "1 gather_rows core_kernels.cu:27 barrier"});
  CHECK_THAT(core.missing_evidence.at(0).reason, Contains("truncated"));
  CHECK_THAT(symbolizer::parse_gpu_core(whole.substr(0, 1000)).missing_evidence.at(0).reason,
             Contains("truncated"));
  CHECK_THAT(symbolizer::read_gpu_core("absent").missing_evidence.at(0).reason, Contains("unreadable"));
}

TEST_CASE("gpu core: a core of an idle GPU says so") {
  CHECK_THAT(symbolizer::parse_gpu_core(GpuCoreBuilder("", 0).build_core()).missing_evidence.at(0).reason,
             Contains("no kernel was running"));
}

}  // namespace
}  // namespace hangtrap::test
