#include <catch2/catch.hpp>

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/statistics/campaign_statistics.hpp"
#include "reports/bundle/bundle_parts.hpp"
#include "reports/bundle/zip.hpp"
#include "reports/text/finding_text.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::analysis {
namespace {

enum ModuleIndex : uint32_t { program, libc, rocr, opencl, unknown, hip };

struct TestProcessBuilder {
  Process process{.pid = 1,
                  .name = "app",
                  .executable = "/opt/app",
                  .modules = {{"/opt/app"},
                              {"/lib/libc.so.6"},
                              {"/opt/rocm/libhsa-runtime64.so.1"},
                              {"/lib/libOpenCL.so.1"},
                              {"/lib/libunknown.so"},
                              {"/opt/rocm/libamdhip64.so.7"}}};

  void add_thread(Thread thread, const std::vector<std::pair<ModuleIndex, std::string>>& frames) {
    for (const auto& [module, function] : frames) {
      thread.stack.push_back(static_cast<uint32_t>(process.frames.size()));
      const Address start{std::hash<std::string>()(function) % 4096};
      process.frames.push_back(
          {.pc = start,
           .module = module,
           .offset = start,
           .function_offset = start,
           .function = function,
           .symbol_source = module == rocr ? SymbolSource::symbol_table : SymbolSource::exported});
    }
    process.threads.push_back(thread);
  }
};

TEST_CASE(
    "diagnosis: a ROCr build hang is attributed to the spinning thread, not to the event loop in ioctl") {
  TestProcessBuilder builder;
  builder.add_thread({.tid = 1, .state = "S", .call = BlockingCall{"futex"}},
                     {{libc, "pthread_cond_wait"}, {program, "main"}});
  builder.add_thread(
      {.tid = 2, .state = "S", .call = BlockingCall{"ioctl", "AMDKFD_IOC_WAIT_EVENTS", "/dev/kfd"}},
      {{libc, "ioctl"}, {rocr, "core::Runtime::AsyncEventsLoop(void*)"}});
  builder.add_thread({.tid = 3, .state = "R", .call = BlockingCall{"sched_yield"}},
                     {{libc, "sched_yield"},
                      {rocr, "AqlQueue::ExecutePM4(unsigned int*, unsigned long)"},
                      {rocr, "GpuAgent::InvalidateCodeCaches()"},
                      {opencl, "clBuildProgram"},
                      {program, "build()"}});
  Snapshot snapshot{
      .samples = {{0ms, {builder.process}}, {50ms, {builder.process}}, {500ms, {builder.process}}},
      .no_progress_duration = 41s};
  snapshot.diagnosis = diagnose_snapshot(snapshot, test::load_shipped_rules());

  CHECK(reports::format_summary(snapshot) ==
        "spinning in AqlQueue::ExecutePM4 (libhsa-runtime64) below clBuildProgram, called from build, for 41 "
        "s");
  CHECK(snapshot.diagnosis->threads == std::vector<pid_t>{3, 1});
  CHECK(snapshot.diagnosis->idle_threads.at(0).threads == std::vector<pid_t>{2});
  CHECK(snapshot.diagnosis->known_hangs.size() == 1);
}

TEST_CASE("diagnosis: ROCr's event loop is idle only while it runs no handler") {
  const std::string loop_function = GENERATE("core::Runtime::AsyncEventsLoop(void*)", "");
  const BlockingCall event_wait{"ioctl", "AMDKFD_IOC_WAIT_EVENTS", "/dev/kfd"};
  const auto diagnose_with = [&](const BlockingCall& call,
                                 std::vector<std::pair<ModuleIndex, std::string>> frames) {
    TestProcessBuilder builder;
    builder.add_thread({.tid = 1, .state = "S", .call = BlockingCall{"futex"}},
                       {{libc, "sem_wait"}, {hip, "hipStreamSynchronize"}, {program, "main"}});
    frames.emplace_back(rocr, loop_function);
    builder.add_thread({.tid = 2, .state = "S", .call = call}, frames);
    return diagnose_snapshot({.samples = {{0ms, {builder.process}}, {500ms, {builder.process}}}},
                             test::load_shipped_rules());
  };
  CHECK(diagnose_with(event_wait, {{libc, "ioctl"}}).idle_threads.size() == 1);
  for (const Diagnosis& diagnosis : {diagnose_with({"futex"}, {{libc, "sem_wait"}, {hip, ""}}),
                                     diagnose_with(event_wait, {{libc, "ioctl"}, {rocr, ""}, {hip, ""}})}) {
    CHECK(diagnosis.idle_threads.empty());
    CHECK(diagnosis.candidates.at(0).tid == 2);
  }
  CHECK(diagnose_with({"futex"}, {{libc, "sem_wait"}, {program, "callback"}, {hip, ""}})
            .root_cause_threads.at(0)
            .tid == 2);
}

TEST_CASE("diagnosis: a wait for an event in a stripped ROCr is a known hang, also in its destructor") {
  for (const char* function : {"", "hsa_signal_wait_scacquire"}) {
    TestProcessBuilder builder;
    builder.add_thread(
        {.tid = 1, .state = "S", .call = BlockingCall{"ioctl", "AMDKFD_IOC_WAIT_EVENTS", "/dev/kfd"}},
        {{libc, "ioctl"}, {rocr, function}, {libc, "exit"}, {program, "_start"}});
    builder.add_thread({.tid = 2, .state = "S", .call = BlockingCall{"futex"}},
                       {{libc, "sem_wait"}, {program, "log"}});
    const Diagnosis diagnosis = diagnose_snapshot(
        {.samples = {{0ms, {builder.process}}, {500ms, {builder.process}}}}, test::load_shipped_rules());
    CHECK(diagnosis.root_cause_threads.at(0).tid == 1);
    CHECK(diagnosis.known_hangs.size() == 1);
  }
}

TEST_CASE("diagnosis: a spin in a runtime is still a spin if one sample has different inner frames") {
  using Frames = std::vector<std::pair<ModuleIndex, std::string>>;
  const auto diagnose_with = [](const Frames& outlier_frames, size_t outlier_index) {
    const Frames usual_frames{
        {libc, "sched_yield"}, {opencl, "clFinish"}, {program, "wait"}, {program, "main"}};
    Snapshot snapshot;
    for (size_t sample_index = 0; sample_index < 12; ++sample_index) {
      TestProcessBuilder builder;
      builder.add_thread({.tid = 1, .state = "R"},
                         sample_index == outlier_index ? outlier_frames : usual_frames);
      snapshot.samples.push_back({40ms * sample_index, {builder.process}});
    }
    return diagnose_snapshot(snapshot, test::load_shipped_rules());
  };
  const size_t outlier_index = GENERATE(0U, 5U);
  CHECK(diagnose_with({{unknown, "poll_events"}, {opencl, "clFinish"}, {program, "wait"}, {program, "main"}},
                      outlier_index)
            .kind == HangKind::spin);
  CHECK(diagnose_with({}, 5).kind == HangKind::spin);
  CHECK(diagnose_with({{opencl, "clFinish"}, {program, "other"}, {program, "main"}}, outlier_index)
            .has_tag(HangTag::moving));
}

TEST_CASE("diagnosis: bursts of work are distinguished from polling on a loaded machine") {
  const auto diagnose_with = [](std::chrono::microseconds cpu_per_sample, unsigned wakeups_per_sample) {
    Snapshot snapshot;
    for (unsigned sample_index = 0; sample_index < 3; ++sample_index) {
      TestProcessBuilder builder;
      builder.add_thread({.tid = 1,
                          .state = "S",
                          .call = BlockingCall{.name = "nanosleep", .has_timeout = true},
                          .cpu_time = cpu_per_sample * sample_index,
                          .run_queue_time = 100ms * sample_index,
                          .wakeup_count = uint64_t{wakeups_per_sample} * sample_index},
                         {{libc, "usleep"}, {program, "main"}});
      snapshot.samples.push_back({250ms * sample_index, {builder.process}});
    }
    return diagnose_snapshot(snapshot, test::load_shipped_rules());
  };
  CHECK(diagnose_with(20ms, 10).is_working());
  CHECK(diagnose_with(20ms, 200).has_tag(HangTag::polling));
  CHECK(diagnose_with(2ms, 2).has_tag(HangTag::polling));
}

TEST_CASE("diagnosis: a thread that runs in the kernel and never returns is uninterruptible") {
  TestProcessBuilder builder;
  builder.add_thread({.tid = 1, .state = "R", .held_in_kernel = true}, {});
  const Diagnosis diagnosis = diagnose_snapshot(
      {.samples = {{0ms, {builder.process}}, {500ms, {builder.process}}}}, test::load_shipped_rules());
  CHECK(diagnosis.kind == HangKind::uninterruptible);
}

TEST_CASE("rate: the confidence interval is the Clopper-Pearson interval") {
  CHECK(FailureRate{3, 20}.get_confidence_interval().first == Approx(0.0321).margin(1e-4));
  CHECK(FailureRate{3, 20}.get_confidence_interval().second == Approx(0.3789).margin(1e-4));
  CHECK(FailureRate{0, 200}.get_confidence_interval().first == 0);
  CHECK(FailureRate{5, 5}.get_confidence_interval().second == 1);
}

TEST_CASE("diagnosis: a wait cycle is found behind any number of waiters") {
  TestProcessBuilder builder;
  constexpr pid_t thread_count = 20'000;
  for (pid_t thread = 1; thread <= thread_count; ++thread) {
    builder.add_thread({.tid = thread,
                        .state = "S",
                        .call = BlockingCall{"futex"},
                        .lock = LockWait{.owner = thread == 1 ? 2 : thread - 1}},
                       {{libc, "pthread_mutex_lock"}, {program, "work()"}});
  }
  const Diagnosis diagnosis = diagnose_snapshot(
      {.samples = {{0ms, {builder.process}}, {500ms, {builder.process}}}}, test::load_shipped_rules());
  CHECK(diagnosis.kind == HangKind::deadlock);
  CHECK(diagnosis.root_cause_threads.size() == 2);
}

TEST_CASE("statistics: every GPU of a large job has its own failure rate") {
  CampaignStatistics statistics({Configuration{}});
  for (uint64_t number = 0; number < 4000; ++number) {
    Run run{.number = number + 1, .outcome = Outcome::pass};
    run.node = std::to_string(number % 2000 / 8);
    run.gpus = std::to_string(number % 8);
    statistics.add_run(run);
  }
  CHECK(statistics.get_gpu_results().size() == 2000);
  CHECK(statistics.get_gpu_results().back().rate.run_count == 2);
}

TEST_CASE("bundle: no part exceeds the reader's maximum file count") {
  const auto parts =
      reports::split_into_parts({{"README.txt", ""}}, std::vector<NamedFile>(25'000, {"file", ""}));
  REQUIRE(parts.size() == 2);
  CHECK(parts[0].size() + 2 <= reports::max_zip_file_count);
}

}  // namespace
}  // namespace hangtrap::analysis
