#include "recorder/reader/call_log.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <bitset>
#include <random>
#include <set>

#include "os/concurrency/deadline.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/probe_libraries.hpp"
#include "os/process/procfs.hpp"
#include "recorder/reader/recording_gaps.hpp"

namespace hangtrap::recorder {
namespace {

/// At two million calls per second, a thread buffer wraps around in about max_read_interval.
constexpr Duration min_read_interval = 2ms;
constexpr Duration max_read_interval = 10ms;

probes::TraceBuffer* map_trace_buffer(int file) {
  // Sealed, so that the program cannot truncate the mapped memory.
  const bool has_size = ::ftruncate(file, sizeof(probes::TraceBuffer)) == 0 &&
                        ::fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
  void* memory =
      has_size ? ::mmap(nullptr, sizeof(probes::TraceBuffer), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
               : MAP_FAILED;
  if (memory == MAP_FAILED)
    throw std::runtime_error(
        "--record needs 800 MiB of address space and of file size (see ulimit -v and -f): " +
        os::get_last_error().message());
  auto* trace_buffer = static_cast<probes::TraceBuffer*>(memory);
  if (struct stat namespace_status{}; ::stat(probes::pid_namespace_file, &namespace_status) == 0)
    trace_buffer->header.pid_namespace = namespace_status.st_ino;
  return trace_buffer;
}

/// Saves the program the page faults in its first thread buffer and in any that has filled a block.
void prefault_pages(int file, const probes::TraceBufferHeader& header,
                    std::bitset<probes::max_thread_buffer_count>& prefaulted) {
  constexpr size_t size = sizeof(probes::ThreadBufferWords);
  for (size_t index = 0; index < probes::max_thread_buffer_count && header.owners[index] != 0; ++index) {
    if (prefaulted[index] || (index != 0 && header.thread_buffers[index].position < probes::block_length))
      continue;
    // MAP_POPULATE costs half as much as touching each page, and older kernels lack MADV_POPULATE_READ.
    const auto offset = static_cast<off_t>(offsetof(probes::TraceBuffer, words) + index * size);
    void* pages = ::mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, offset);
    if (pages != MAP_FAILED) ::munmap(pages, size);
    prefaulted[index] = true;
  }
}

/// Maps the id that each process and thread of `snapshot` has in its own PID namespace to its id in the
/// snapshot. Omits an id that occurs in several namespaces.
std::map<pid_t, pid_t> map_recorded_ids(const Snapshot& snapshot, bool has_foreign_ids) {
  std::map<pid_t, std::set<pid_t>> outer_ids;
  const auto add_id = [&](pid_t id) {
    const auto status = has_foreign_ids ? os::read_proc_entry(id, "status") : std::string();
    outer_ids[os::parse_namespace_pid(status).value_or(id)].insert(id);
  };
  for (const Process& process : snapshot.get_processes()) {
    if (!snapshot.is_on_first_node(process)) continue;
    add_id(process.pid);
    for (const Thread& thread : process.threads) add_id(thread.tid);
  }
  std::map<pid_t, pid_t> unique_ids;
  for (const auto& [inner_id, ids] : outer_ids) {
    if (ids.size() == 1) unique_ids[inner_id] = *ids.begin();
  }
  return unique_ids;
}

void translate_namespace_thread_ids(Recording& recording, const Snapshot& snapshot) {
  const std::map<pid_t, pid_t> outer_ids = map_recorded_ids(snapshot, true);
  for (GpuCall& call : recording.calls) {
    if (const auto outer_id = outer_ids.find(call.tid); outer_id != outer_ids.end())
      call.tid = outer_id->second;
  }
}

}  // namespace

void CallLog::Unmap::operator()(probes::TraceBuffer* trace_buffer) const {
  ::munmap(trace_buffer, sizeof *trace_buffer);
}

CallLog::CallLog(std::shared_ptr<KernelDurations> kernel_durations)
    : file_(::memfd_create("calls", MFD_CLOEXEC | MFD_ALLOW_SEALING)),
      trace_buffer_(map_trace_buffer(file_.get())),
      key_(trace_buffer_->header.key = uint64_t{std::random_device()()} << 31 | std::random_device()()),
      reader_(*trace_buffer_),
      queue_monitor_(*trace_buffer_, std::move(kernel_durations)),
      reader_thread_([this](const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        std::bitset<probes::max_thread_buffer_count> prefaulted;
        for (Duration interval = max_read_interval; !stop.stop_requested();) {
          stop_condition_.wait_for(lock, stop, interval, [] { return false; });
          prefault_pages(file_.get(), trace_buffer_->header, prefaulted);
          queue_monitor_.sample_queues();
          interval = reader_.read_new_entries() > 0.2 ? min_read_interval
                                                      : std::min(max_read_interval, interval + 1ms);
        }
      }) {}

void CallLog::configure_environment(std::vector<std::string>& environment) const {
  os::set_variable(environment, probes::trace_buffer_variable,
                   fmt::format("{}:{}", key_, os::get_descriptor_path(file_.get())));
  os::preload_probe(environment, "record");
  os::preload_probe(environment, "mpi");
  os::set_variable(environment, "ZE_ENABLE_TRACING_LAYER", "1");
  if (const auto tool = os::find_probe("hsa")) {
    os::append_to_variable(environment, "HSA_TOOLS_LIB", *tool, ' ');
    // Otherwise ROCr ignores HSA_TOOLS_LIB in a process that has a rocprofiler-sdk tool.
    constexpr const char* legacy_tools_variable = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
    if (!os::find_variable(environment, legacy_tools_variable))
      os::set_variable(environment, legacy_tools_variable, "1");
  }
  const auto layer = os::find_probe("opencl");
  if (!layer) return;
  // The last layer is called first, so it sees the calls as the program makes them.
  os::append_to_variable(environment, "OPENCL_LAYERS", *layer, ':');
  os::set_variable(environment, probes::layers_variable, *os::find_variable(environment, "OPENCL_LAYERS"));
}

uint64_t CallLog::get_progress_count() const {
  uint64_t sum = queue_monitor_.get_progress_count();
  for (size_t index = 0; index < probes::max_thread_buffer_count && trace_buffer_->header.owners[index] != 0;
       ++index)
    sum +=
        std::atomic_ref(trace_buffer_->header.thread_buffers[index].progress).load(std::memory_order_relaxed);
  return sum;
}

void CallLog::set_final_state(const Snapshot* snapshot, const std::vector<std::string>& libraries) {
  const std::lock_guard lock(mutex_);
  if (snapshot != nullptr) final_snapshot_ = *snapshot;
  final_libraries_ = libraries;
}

void CallLog::add_recorder_gaps(Recording& recording, const Snapshot* snapshot) const {
  RecorderState state{trace_buffer_->header.notices};
  for (const GpuCall& call : recording.calls) {
    if (std::ranges::count(state.apis_with_calls, call.api) == 0) state.apis_with_calls.push_back(call.api);
  }
  if (snapshot == nullptr && final_snapshot_) snapshot = &*final_snapshot_;
  std::vector<MissingEvidence> gaps = snapshot != nullptr ? find_unloaded_recorders(*snapshot, state)
                                                          : find_unloaded_recorders(final_libraries_, state);
  for (MissingEvidence& gap : list_reported_gaps(state.notices)) add_missing_evidence(gaps, std::move(gap));
  if (recording.call_count == 0 && gaps.empty())
    gaps.push_back({"GPU calls",
                    "none was recorded: the program has not called CUDA, HIP, OpenCL, Level Zero or HSA, or "
                    "did so on another node or in a process that could not be inspected"});
  std::ranges::move(gaps, std::back_inserter(recording.missing_evidence));
}

Recording CallLog::read_recording(const Snapshot* snapshot) {
  const std::lock_guard lock(mutex_);
  Recording recording = reader_.build_recording();
  if (snapshot != nullptr && trace_buffer_->header.has_foreign_ids)
    translate_namespace_thread_ids(recording, *snapshot);
  add_recorder_gaps(recording, snapshot);
  return recording;
}

void CallLog::add_queues(Snapshot& snapshot, const SiteResolver& find_source_location) const {
  if (trace_buffer_->queue_table.used_slot_count == 0) return;
  const std::map<pid_t, pid_t> outer_ids = map_recorded_ids(snapshot, trace_buffer_->header.has_foreign_ids);
  const auto translate_id = [&](pid_t id) {
    const auto outer_id = outer_ids.find(id);
    return outer_id != outer_ids.end() ? std::optional(outer_id->second) : std::nullopt;
  };
  std::ranges::move(queue_monitor_.read_queues({translate_id, find_source_location}),
                    std::back_inserter(snapshot.queues));
  if (trace_buffer_->queue_table.has_unrecorded_queues)
    add_missing_evidence(
        snapshot.missing_evidence,
        {"the state of some GPU queues", "the run had more than 512 queues or 256 command lists at once"});
}

void CallLog::store_code(const Recording& recording, const OutputDirectory& output_directory) const {
  std::set<uint64_t> referenced_hashes;
  for (const GpuCall& call : recording.calls) {
    for_each_operand(call, [&](const Operand& operand) {
      if (operand.kind == OperandKind::code) referenced_hashes.insert(operand.get_number());
    });
  }
  for (const probes::CodeSlot& code : trace_buffer_->header.code_slots) {
    const uint64_t size = code.size;
    const uint64_t offset = code.offset;
    if (size == 0 || size > probes::code_capacity || offset > probes::code_capacity - size ||
        !referenced_hashes.contains(code.hash))
      continue;
    const std::string path = output_directory.get_code_path(code.hash);
    if (::access(path.c_str(), F_OK) == 0) continue;
    ::mkdir(output_directory.get_code_directory().c_str(), 0700);
    os::replace_file(path, {trace_buffer_->code + offset, size});
  }
}

}  // namespace hangtrap::recorder
