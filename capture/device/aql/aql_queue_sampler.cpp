#include "capture/device/aql/aql_queue_sampler.hpp"

#include "capture/device/aql/aql_discovery.hpp"
#include "capture/device/aql/kernel_names.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// For one process.
constexpr Duration aql_read_timeout = 3s;
/// For one read of all processes.
constexpr Duration aql_sample_timeout = 10s;
/// Over a shorter time, as at a crash, a healthy queue can also complete no command.
constexpr Duration min_aql_read_interval = 50ms;

bool has_loaded_rocr(const Process& process) {
  return std::ranges::any_of(process.modules, [](const Module& module) {
    return os::get_file_name(module.path).starts_with("libhsa-runtime64");
  });
}

void add_kernel_names(std::vector<AqlQueueState>& states, const symbolizer::ProcessImage& image,
                      symbolizer::Symbolizer& symbolizer, std::vector<MissingEvidence>& missing_evidence) {
  std::set<uint64_t> kernel_objects;
  for (const AqlQueueState& state : states) {
    for (const auto& [index, address] : state.kernel_objects) kernel_objects.insert(address);
  }
  if (kernel_objects.empty()) return;
  const uint64_t debug_address = symbolizer.find_variables(image, {"_amdgpu_r_debug"})[0];
  const auto names = os::run_with_timeout(aql_read_timeout, [image, debug_address, kernel_objects] {
    const auto resolve_path = [&](const std::string& path) {
      const auto core = symbolizer::get_core_memory(image.memory);
      return core ? core->resolve_path(path) : os::make_proc_path(image.live_thread, "root") + path;
    };
    return find_kernel_names(ResidentMemory(image), debug_address, resolve_path, kernel_objects);
  });
  const char* reason = !names               ? "reading their code objects timed out"
                       : debug_address == 0 ? "this ROCr does not list its code objects"
                                            : "their code objects are unreadable, or internal to ROCr";
  for (AqlQueueState& state : states) {
    for (QueueCommand& command : state.queue.commands) {
      const auto kernel_object = state.kernel_objects.find(command.index);
      if (kernel_object == state.kernel_objects.end()) continue;
      if (names && names->contains(kernel_object->second)) command.kernel = names->at(kernel_object->second);
      if (command.index == state.queue.completed) state.queue.kernel = command.kernel;
      if (command.kernel.empty() && command.state != CommandState::completed)
        add_missing_evidence(missing_evidence, {"the names of some kernels", reason});
    }
  }
}

void set_queue_progress(GpuQueue& queue, const GpuQueue& earlier, Duration interval) {
  if (queue.completed != earlier.completed) {
    queue.is_advancing = true;
  } else if (earlier.completed < earlier.submitted && interval >= min_aql_read_interval) {
    queue.is_advancing = false;
    queue.duration = interval;
  }
}

}  // namespace

AqlQueueSampler::AqlQueueSampler(const CaptureTarget& target, const Snapshot& snapshot) : target_(target) {
  for (const Deadline deadline = make_deadline(aql_sample_timeout);
       const Process& process : snapshot.get_processes()) {
    if (!has_loaded_rocr(process)) continue;
    has_skipped_processes_ = Clock::now() > deadline;
    if (has_skipped_processes_) break;
    first_reads_.push_back(read_process_queues(process.pid, std::nullopt));
  }
}

AqlQueueSampler::ProcessQueues AqlQueueSampler::read_process_queues(
    pid_t pid, std::optional<std::vector<uint64_t>> addresses) const {
  const CapturedProcess captured = target_.capture_process({pid, CaptureDepth::memory_map});
  if (captured.raw.live_thread == 0 && !captured.memory) return {pid};
  if (!captured.memory)
    return {.pid = pid, .missing_evidence = {{"AQL queues", "the process's memory cannot be read"}}};
  ProcessQueues unread{
      .pid = pid,
      .image = {captured.raw.live_thread, os::parse_maps(captured.raw.memory_info.maps), captured.memory}};
  auto read = [queues = std::move(unread), known_addresses = std::move(addresses)]() mutable {
    const ResidentMemory memory(queues.image);
    queues.states = read_aql_queues(
        memory, known_addresses ? *known_addresses : find_aql_queues(memory, queues.missing_evidence));
    queues.read_time = Clock::now();
    // The first read is kept for each process, and must not keep a descriptor open for each.
    if (!known_addresses) queues.image = {};
    return std::move(queues);
  };
  return os::run_with_timeout(aql_read_timeout, std::move(read))
      .value_or(ProcessQueues{.pid = pid, .missing_evidence = {{"AQL queues", "reading them timed out"}}});
}

void AqlQueueSampler::add_queues(Snapshot& snapshot, symbolizer::Symbolizer& symbolizer) const {
  bool has_skipped_processes = has_skipped_processes_;
  for (const Deadline deadline = make_deadline(aql_sample_timeout);
       const ProcessQueues& first : first_reads_) {
    if (Clock::now() > deadline) {
      has_skipped_processes = true;
      break;
    }
    std::vector<uint64_t> addresses(first.states.size());
    std::ranges::transform(first.states, addresses.begin(), &AqlQueueState::address);
    ProcessQueues second = addresses.empty() ? ProcessQueues() : read_process_queues(first.pid, addresses);
    add_kernel_names(second.states, second.image, symbolizer, second.missing_evidence);
    // If the second read failed, the first still shows the indices and packets.
    if (!second.image.memory) second.states = first.states;
    for (AqlQueueState& state : second.states) {
      const GpuQueue& earlier =
          std::ranges::find(first.states, state.address, &AqlQueueState::address)->queue;
      // A core has no live thread, and both reads of it show the same instant.
      if (second.image.memory && second.image.live_thread != 0 && earlier.id == state.queue.id)
        set_queue_progress(state.queue, earlier,
                           std::chrono::floor<Duration>(second.read_time - first.read_time));
      if (state.has_unreadable_packets)
        add_missing_evidence(second.missing_evidence,
                             {"some AQL packets", "their ring is in the driver's memory or not resident"});
      state.queue.pid = first.pid;
      snapshot.queues.push_back(std::move(state.queue));
    }
    std::ranges::copy(first.missing_evidence, std::back_inserter(second.missing_evidence));
    for (MissingEvidence& missing_item : second.missing_evidence) {
      missing_item.pid = first.pid;
      add_missing_evidence(snapshot.missing_evidence, std::move(missing_item));
    }
  }
  if (has_skipped_processes)
    add_missing_evidence(snapshot.missing_evidence,
                         {"the AQL queues of some processes", "there were too many to read within 10 s"});
}

}  // namespace hangtrap::capture
