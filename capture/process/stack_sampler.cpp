#include "capture/process/stack_sampler.hpp"

#include <set>
#include <thread>

#include "analysis/redaction/secrets.hpp"
#include "capture/device/aql/aql_queue_sampler.hpp"
#include "capture/process/capture_errors.hpp"
#include "capture/process/crash_frames.hpp"
#include "capture/process/live_environment.hpp"
#include "capture/process/mpi/mpi_sampler.hpp"
#include "capture/process/python_state.hpp"
#include "capture/process/rank_variables.hpp"
#include "capture/process/raw_process_parser.hpp"
#include "capture/process/running_test_reader.hpp"
#include "capture/process/waits/futex_waits.hpp"
#include "capture/process/waits/peer_wait_resolver.hpp"
#include "capture/process/zombie_children.hpp"
#include "capture/system/identity.hpp"
#include "evidence/gpu_names.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/resource_limits.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr int running_thread_sample_count = 16;
constexpr Duration process_sample_timeout = 60s;
constexpr Duration crash_hook_wait_timeout = 2s;

symbolizer::ThreadImage extract_thread_image(RawThread& thread) {
  return {thread.inner_tid,        thread.registers,    thread.stack_start,
          std::move(thread.stack), thread.state == 'R', get_futex_address(thread)};
}

void attach_symbolized_stacks(Process& process, symbolizer::SymbolizedStacks& symbolized,
                              const std::vector<Thread*>& threads) {
  const auto first = static_cast<uint32_t>(process.frames.size());
  std::ranges::move(symbolized.frames, std::back_inserter(process.frames));
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index]->stack = std::move(symbolized.stacks[index].frames);
    for (uint32_t& frame : threads[index]->stack) frame += first;
  }
}

std::vector<CaptureRequest> make_running_thread_requests(const Snapshot& snapshot) {
  std::map<pid_t, std::set<pid_t>> running;
  for (const Sample& sample : snapshot.samples) {
    for (const Process& process : sample.processes) {
      for (const Thread& thread : process.threads) {
        if (thread.state == "R" && !thread.held_in_kernel) running[process.pid].insert(thread.tid);
      }
    }
  }
  std::vector<CaptureRequest> requests;
  requests.reserve(running.size());
  for (const auto& [pid, threads] : running)
    requests.push_back({pid, CaptureDepth::stacks, {threads.begin(), threads.end()}});
  return requests;
}

void assign_ranks(std::vector<Process>& processes, const std::vector<std::optional<RankInfo>>& rank_infos) {
  size_t innermost = SIZE_MAX;
  for (const std::optional<RankInfo>& rank_info : rank_infos)
    innermost = std::min(innermost, rank_info ? rank_info->launcher_index : SIZE_MAX);
  for (size_t index = 0; index < rank_infos.size(); ++index) {
    if (rank_infos[index] && rank_infos[index]->launcher_index == innermost)
      std::tie(processes[index].rank, processes[index].rank_count) =
          std::pair(rank_infos[index]->rank, rank_infos[index]->count);
  }
}

}  // namespace

void StackSampler::add_stacks(Process& process, CapturedProcess& captured, SampleDetail detail,
                              std::vector<MissingEvidence>& missing_evidence) {
  const symbolizer::ProcessImage image{captured.raw.live_thread,
                                       os::parse_maps(captured.raw.memory_info.maps), captured.memory};
  std::vector<symbolizer::ThreadImage> images;
  std::vector<Thread*> threads;
  std::vector<uint64_t> mutexes;
  for (Thread& thread : process.threads) {
    images.push_back(extract_thread_image(captured.raw.threads[threads.size()]));
    threads.push_back(&thread);
    if (thread.lock) mutexes.push_back(to_integer(thread.lock->address));
  }
  symbolizer::SymbolizedStacks symbolized =
      symbolizer_.symbolize_stacks(image, std::move(images), mutexes, detail == SampleDetail::full);
  process.modules = std::move(symbolized.modules);
  if (detail == SampleDetail::full && captures_environment_) {
    const auto variables = read_live_environment(image, symbolizer_);
    if (!variables) {
      add_missing_evidence(missing_evidence, {"the variables that the program set itself",
                                              "reading the process's memory timed out", process.pid});
    } else if (!variables->empty()) {
      process.environment = filter_gpu_variables(*variables);
      private_values_.add_environment(*variables);
      process.test = find_pytest_test(*variables, os::split_at_nul(captured.raw.memory_info.environment));
    }
    if (process.test.empty()) process.test = read_catch2_test(image, symbolized.frames, symbolizer_);
  }
  attach_symbolized_stacks(process, symbolized, threads);

  std::map<pid_t, const char*> truncation_reasons;
  CaptureRequest retry_request{.pid = process.pid, .needs_all_registers = true};
  auto variable = symbolized.variable_names.begin();
  for (size_t index = 0; index < threads.size(); ++index) {
    if (threads[index]->lock) threads[index]->lock->name = *variable++;
    if (symbolized.stacks[index].truncation_reason != nullptr)
      truncation_reasons[threads[index]->tid] = symbolized.stacks[index].truncation_reason;
    if (symbolized.stacks[index].is_uncertain && !threads[index]->state_hash)
      retry_request.only_threads.push_back(threads[index]->tid);
  }
  add_python_state(process, captured.raw, symbolized);
  if (detail == SampleDetail::full && captured.memory && captured.raw.live_thread != 0 &&
      !retry_request.only_threads.empty()) {
    images.clear();
    threads.clear();
    for (CapturedProcess stopped = target_.capture_process(retry_request);
         RawThread & thread : stopped.raw.threads) {
      if (!thread.registers[os::Register::fp]) continue;
      images.push_back(extract_thread_image(thread));
      threads.push_back(&*std::ranges::find(process.threads, thread.tid, &Thread::tid));
    }
    symbolizer::SymbolizedStacks retried = symbolizer_.symbolize_stacks(image, std::move(images), {});
    if (retried.modules.size() == process.modules.size()) {
      for (size_t index = 0; index < threads.size(); ++index)
        truncation_reasons[threads[index]->tid] = retried.stacks[index].truncation_reason;
      attach_symbolized_stacks(process, retried, threads);
    }
  }
  if (detail == SampleDetail::full && captures_environment_)
    resolve_futex_waits(process, captured.raw, image, symbolizer_);
  for (MissingEvidence& missing_item : symbolized.missing_evidence) {
    if (missing_item.location.empty()) missing_item.pid = process.pid;
    add_missing_evidence(missing_evidence, std::move(missing_item));
  }
  for (const auto& [tid, reason] : truncation_reasons) {
    if (reason != nullptr && captured.memory)
      add_missing_evidence(missing_evidence, {"outer frames", reason, process.pid, {tid}});
  }
}

Sample StackSampler::take_sample(const std::vector<CaptureRequest>& requests, SampleDetail detail,
                                 Snapshot& snapshot) {
  Sample sample{get_time_since(started_)};
  std::vector<MissingEvidence> missing_evidence;
  std::vector<std::optional<RankInfo>> rank_infos;
  PeerWaitResolver peer_wait_resolver;
  for (const Deadline deadline = make_deadline(process_sample_timeout); CaptureRequest request : requests) {
    if (Clock::now() > deadline) {
      add_missing_evidence(missing_evidence,
                           {"some processes", "there were too many to read within a minute"});
      break;
    }
    request.may_interrupt = may_interrupt_;
    CapturedProcess captured = target_.capture_process(request);
    add_capture_errors(captured.raw, missing_evidence);
    if (detail == SampleDetail::stacks_only && !captured.raw.is_responsive)
      add_missing_evidence(snapshot.missing_evidence,
                           {"later samples of the threads", "reading /proc timed out", request.pid});
    if (captured.raw.threads.empty()) continue;
    Process& process = sample.processes.emplace_back(parse_raw_process(captured.raw));
    try {
      add_stacks(process, captured, detail, missing_evidence);
    } catch (const std::exception&) {
      // Corrupt memory or a corrupt file must not end the session.
      add_missing_evidence(missing_evidence,
                           {"stacks", "symbolization failed with an internal error", process.pid});
    }
    if (detail == SampleDetail::stacks_only) {
      process.arguments.clear();
      process.environment.clear();
      process.limits.clear();
      continue;
    }
    const std::vector<std::string> environment = os::split_at_nul(captured.raw.memory_info.environment);
    rank_infos.push_back(parse_rank_variables(environment));
    if (captures_environment_) {
      const analysis::KnownSecrets secrets(environment);
      for (ProgramText& word : process.arguments) secrets.mask(word);
      secrets.mask(process.test);
      for (Variable& variable : process.environment) secrets.mask(variable.value);
      private_values_.add_environment(environment);
      peer_wait_resolver.add_process(captured, symbolizer_);
    }
    if (captured.raw.access == MemoryAccess::denied)
      permission_error_ = describe_permission_error(captured.raw);
    collect_identity(snapshot.identity, environment,
                     os::parse_real_uid(captured.raw.status).value_or(::getuid()));
  }
  assign_ranks(sample.processes, rank_infos);
  if (detail == SampleDetail::stacks_only) return sample;
  if (captures_environment_) peer_wait_resolver.resolve_waits(sample.processes, missing_evidence);
  if (!missing_evidence.empty() && os::has_exhausted_address_space())
    add_missing_evidence(missing_evidence, {"some stacks or names", os::address_space_error});
  snapshot.missing_evidence = std::move(missing_evidence);
  for (const Process& process : sample.processes)
    private_values_.find_in(process, snapshot.identity.private_values);
  return sample;
}

std::vector<CaptureRequest> StackSampler::make_requests_for_all_processes() const {
  std::vector<CaptureRequest> requests;
  for (const pid_t pid : target_.list_processes()) requests.push_back({pid});
  return requests;
}

Snapshot StackSampler::capture_stacks() {
  started_ = Clock::now();
  Snapshot snapshot{.capture_time = get_current_timestamp()};
  const size_t previous_failure_count = os::get_thread_creation_failure_count();
  const size_t previous_timeout_count = get_listing_timeout_count();
  snapshot.samples.push_back(take_sample(make_requests_for_all_processes(), SampleDetail::full, snapshot));
  if (get_listing_timeout_count() != previous_timeout_count)
    add_missing_evidence(
        snapshot.missing_evidence,
        {"some processes", "listing them in /proc timed out, as when a process is stuck in exec"});
  if (os::get_thread_creation_failure_count() != previous_failure_count) {
    // These entries would wrongly report that the process has exited.
    if (snapshot.get_processes().empty()) snapshot.missing_evidence.clear();
    add_missing_evidence(snapshot.missing_evidence, describe_thread_creation_failure());
  }
  if (snapshot.get_processes().empty() && snapshot.missing_evidence.empty())
    snapshot.missing_evidence.push_back({"threads", "the process has exited"});
  return snapshot;
}

Snapshot StackSampler::capture_snapshot(Duration window, bool may_interrupt) {
  may_interrupt_ = may_interrupt;
  captures_environment_ = true;
  Snapshot snapshot = capture_stacks();
  const size_t previous_failure_count = os::get_thread_creation_failure_count();
  const AqlQueueSampler aql_queues(target_, snapshot);
  const MpiSampler mpi_sampler(target_, snapshot, symbolizer_);
  // Loading symbols can use up the whole window, and the samples must still be spaced apart.
  const Deadline end = std::max(started_ + window, make_deadline(window / 2));
  std::this_thread::sleep_for(window / 20);
  snapshot.samples.push_back(
      take_sample(make_requests_for_all_processes(), SampleDetail::stacks_only, snapshot));
  const std::vector<CaptureRequest> running = make_running_thread_requests(snapshot);
  for (int remaining_count = running_thread_sample_count;
       remaining_count > 0 && !running.empty() && Clock::now() < end + 2 * window; --remaining_count) {
    std::this_thread::sleep_for(std::max<Clock::duration>((end - Clock::now()) / (remaining_count + 1),
                                                          window / (4 * running_thread_sample_count)));
    snapshot.running_thread_samples.push_back(take_sample(running, SampleDetail::stacks_only, snapshot));
  }
  std::this_thread::sleep_until(end);
  snapshot.samples.push_back(
      take_sample(make_requests_for_all_processes(), SampleDetail::stacks_only, snapshot));
  if (auto zombies = find_zombie_children(target_, snapshot.get_processes())) {
    snapshot.dead_children = std::move(*zombies);
  } else {
    add_missing_evidence(snapshot.missing_evidence, {"dead child processes", "reading /proc timed out"});
  }
  aql_queues.add_queues(snapshot, symbolizer_);
  mpi_sampler.add_operations(snapshot);
  if (os::get_thread_creation_failure_count() != previous_failure_count)
    add_missing_evidence(snapshot.missing_evidence, describe_thread_creation_failure());
  return snapshot;
}

Snapshot StackSampler::capture_crash(Crash crash) {
  may_interrupt_ = false;
  captures_environment_ = true;
  Snapshot snapshot = capture_stacks();
  for (const Deadline deadline = make_deadline(crash_hook_wait_timeout);
       is_entering_crash_hook(crash, snapshot) && Clock::now() < deadline;) {
    std::this_thread::sleep_for(10ms);
    snapshot = capture_stacks();
  }
  snapshot.crash = locate_original_crash(target_, std::move(crash), snapshot);
  AqlQueueSampler(target_, snapshot).add_queues(snapshot, symbolizer_);
  return snapshot;
}

Snapshot StackSampler::capture_cores(const std::optional<Crash>& crash) {
  captures_environment_ = true;
  Snapshot snapshot = capture_stacks();
  if (crash) snapshot.crash = locate_original_crash(target_, *crash, snapshot);
  AqlQueueSampler(target_, snapshot).add_queues(snapshot, symbolizer_);
  MpiSampler(target_, snapshot, symbolizer_).add_operations(snapshot);
  return snapshot;
}

}  // namespace hangtrap::capture
