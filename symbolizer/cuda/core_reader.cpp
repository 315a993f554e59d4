#include "symbolizer/cuda/core_reader.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <set>

#include "evidence/gpu_apis.hpp"
#include "os/files/file_io.hpp"
#include "symbolizer/cuda/section_table.hpp"
#include "symbolizer/cuda/warp_locator.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr const char* gpu_warps_item = "the state of GPU warps";

/// Calls `use` with the content of the file, which is empty if it cannot be mapped. A core that includes the
/// GPU's memory is too large to read.
template <class Use>
auto use_mapped_file(const std::string& path, Use use) {
  const auto file = os::open_regular_file(path);
  struct stat status {};
  if (!file || ::fstat(file->get(), &status) != 0) return use(std::string_view());
  const auto size = static_cast<size_t>(status.st_size);
  void* const memory = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->get(), 0);
  if (memory == MAP_FAILED) return use(std::string_view());
  const std::shared_ptr<void> mapping(memory, [size](void* start) { ::munmap(start, size); });
  return use(std::string_view(static_cast<const char*>(memory), size));
}

/// Groups the warps of one kernel by location and state.
class WarpGrouper {
 public:
  void add_warp(const WarpGroup& location, const Dimensions& block) {
    auto& [group, blocks] = groups_[{location.file, location.line, location.function, location.offset,
                                     location.is_at_barrier, location.exception}];
    if (blocks.empty()) group = location;
    ++group.count;
    blocks.insert({block[2], block[1], block[0]});
  }

  std::vector<WarpGroup> list_groups() const {
    std::vector<WarpGroup> groups;
    for (const auto& [key, members] : groups_) {
      WarpGroup& group = groups.emplace_back(members.group);
      group.first_block.assign(members.blocks.begin()->rbegin(), members.blocks.begin()->rend());
      group.block_count = members.blocks.size();
    }
    std::ranges::stable_sort(groups, {}, [](const WarpGroup& group) {
      return std::tuple(group.exception.empty(), group.is_at_barrier, ~group.count);
    });
    return groups;
  }

 private:
  using Key =
      std::tuple<std::string, std::optional<int>, std::string, std::optional<Address>, bool, std::string>;
  struct Members {
    WarpGroup group;
    /// As (z, y, x), which sorts blocks in the order of their linear index.
    std::set<Dimensions> blocks;
  };
  std::map<Key, Members> groups_;
};

GpuQueue make_core_queue(const CoreGrid& grid, DeviceCode& code) {
  QueueCommand launch{.command = "kernel",
                      .state = CommandState::running,
                      .kernel = code.find_function(grid.entry_address).name};
  if (grid.grid_size != Dimensions{}) {
    launch.grid.assign(grid.grid_size.begin(), grid.grid_size.end());
    launch.block.assign(grid.block_size.begin(), grid.block_size.end());
  }
  if (grid.host_thread != 0) launch.thread = static_cast<pid_t>(grid.host_thread);
  return {.api = SystemText(std::string_view(cuda_descriptor.name)),
          .source = QueueSource::core,
          .device = grid.device,
          .command = launch.command,
          .kernel = launch.kernel,
          .commands = {launch}};
}

/// Builds one queue for each kernel of a core.
class CoreQueueBuilder {
 public:
  explicit CoreQueueBuilder(const CoreTables& tables) : code_(tables.cubins), locator_(code_, tables.warps) {
    for (const CoreGrid& grid : tables.grids) kernels_[{grid.device, grid.id}].grid = grid;
    std::set<uint32_t> devices_with_faulting_warps;
    for (const CoreWarp& warp : tables.warps) {
      Kernel& kernel = kernels_[{warp.device, warp.grid_id}];
      kernel.grid.device = warp.device;
      kernel.warps.add_warp(locator_.locate_warp(warp), warp.block);
      if (warp.exception != 0) devices_with_faulting_warps.insert(warp.device);
    }
    for (const CoreFault& fault : tables.faults) {
      if (devices_with_faulting_warps.insert(fault.device).second) add_fault_of_exited_warp(fault);
    }
  }

  std::vector<GpuQueue> build_queues() {
    std::vector<GpuQueue> queues;
    for (const auto& [key, kernel] : kernels_) {
      GpuQueue& queue = queues.emplace_back(make_core_queue(kernel.grid, code_));
      queue.warps = kernel.warps.list_groups();
      if (kernel.exited_warp) queue.warps.insert(queue.warps.begin(), *kernel.exited_warp);
    }
    std::ranges::stable_sort(queues, {},
                             [](const GpuQueue& queue) { return find_faulting_warps(queue) == nullptr; });
    return queues;
  }

 private:
  struct Kernel {
    CoreGrid grid;
    WarpGrouper warps;
    std::optional<WarpGroup> exited_warp;
  };
  /// A device and a grid id.
  using KernelKey = std::pair<uint32_t, uint64_t>;

  void add_fault_of_exited_warp(const CoreFault& fault) {
    const std::optional<uint64_t> entry_address = code_.find_section_start(fault.address.value_or(0));
    std::vector<KernelKey> candidates;
    for (auto entry = kernels_.lower_bound({fault.device, 0});
         entry != kernels_.end() && entry->first.first == fault.device; ++entry) {
      if (!entry_address || entry->second.grid.entry_address == entry_address)
        candidates.push_back(entry->first);
    }
    // The core does not list a grid whose warps have all exited.
    const bool is_listed = candidates.size() == 1;
    Kernel& kernel = kernels_[is_listed ? candidates.front() : KernelKey{fault.device, UINT64_MAX}];
    if (!is_listed) kernel.grid = {.device = fault.device, .entry_address = entry_address.value_or(0)};
    kernel.exited_warp = locator_.locate_warp(
        {.address = fault.address.value_or(0), .is_fault_address = true, .exception = fault.exception});
    kernel.exited_warp->count = 1;
  }

  DeviceCode code_;
  WarpLocator locator_;
  std::map<KernelKey, Kernel> kernels_;
};

}  // namespace

GpuCore parse_gpu_core(std::string_view core) {
  const std::optional<CoreTables> tables = parse_core_tables(core);
  if (!tables)
    return {.missing_evidence = {{gpu_warps_item, "the GPU core is unreadable or has an unknown format"}}};
  GpuCore result{.queues = CoreQueueBuilder(*tables).build_queues()};
  if (!tables->is_intact) {
    result.missing_evidence.push_back({gpu_warps_item, "the GPU core is truncated or damaged"});
  } else if (result.queues.empty()) {
    result.missing_evidence.push_back({gpu_warps_item, "the GPU core shows that no kernel was running"});
  }
  const auto truncate_list = [&](auto& list, size_t max_size) {
    if (list.size() <= max_size) return;
    list.resize(max_size);
    add_missing_evidence(
        result.missing_evidence,
        {"some GPU warps", "only the most relevant kernels and locations of a GPU core are listed"});
  };
  truncate_list(result.queues, max_core_kernel_count);
  for (GpuQueue& queue : result.queues) truncate_list(queue.warps, max_warp_group_count);
  return result;
}

GpuCore read_gpu_core(const std::string& path) {
  return use_mapped_file(path, parse_gpu_core);
}

bool is_gpu_core_complete(const std::string& path) {
  return use_mapped_file(path, [](std::string_view core) { return SectionTable(core).is_complete(); });
}

const WarpGroup* find_faulting_warps(const GpuQueue& queue) {
  return !queue.warps.empty() && !queue.warps.front().exception.empty() ? &queue.warps.front() : nullptr;
}

}  // namespace hangtrap::symbolizer
