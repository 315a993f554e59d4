#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "evidence/output_directory.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/queue_text.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::test {
namespace {

constexpr pid_t queue_owner_pid = 41;

GpuQueue make_halo_queue() {
  return {.api = "CUDA",
          .pid = queue_owner_pid,
          .id = 1,
          .device = 0,
          .submitted = 600,
          .completed = 212,
          .is_advancing = false,
          .command = "kernel",
          .kernel = "exchange_halo(int*)",
          .duration = 41s,
          .commands = {{.index = 211, .command = "copy", .state = CommandState::completed},
                       {.index = 212,
                        .command = "kernel",
                        .state = CommandState::running,
                        .kernel = "exchange_halo(int*)",
                        .grid = {8, 1, 1},
                        .block = {128, 1, 1},
                        .launch_site = SourceLocation{"step", "/src/train.py", 31}}},
          .warps = {{1, "wait_for_flag(int*)", "/src/halo.cu", 7, {}, false, {3, 0, 0}, 1},
                    {3, "exchange_halo(int*)", "/src/halo.cu", 11, {}, true, {3, 0, 0}, 1}}};
}

GpuQueue make_blocked_queue(uint64_t id, const AwaitedEvent& event) {
  return {.api = "CUDA",
          .pid = queue_owner_pid,
          .id = id,
          .commands = {{.command = "copy", .state = CommandState::blocked, .awaited_events = {event}}}};
}

GpuQueue make_user_event_queue(uint64_t id) {
  return make_blocked_queue(
      id, {.is_unset_user_event = true, .creation_site = SourceLocation{"main", "/src/app.cpp", 9}});
}

/// A diagnosed snapshot of one thread that is blocked in `function` of `library`, called from main.
Snapshot make_queue_snapshot(std::vector<GpuQueue> queues, const char* function = "cuCtxSynchronize",
                             const char* library = "/usr/lib/libcuda.so.1") {
  const Process process{
      .pid = queue_owner_pid,
      .name = "app",
      .executable = "/src/app",
      .modules = {{"/src/app"}, {library}},
      .frames = {{.module = 1, .function = function, .symbol_source = SymbolSource::exported},
                 {.module = 0, .function = "main", .file = "/src/app.cpp", .line = 20}},
      .threads = {{.tid = queue_owner_pid, .state = "S", .call = BlockingCall{"futex"}, .stack = {0, 1}}}};
  Snapshot snapshot{.samples = {{0s, {process}}, {1s, {process}}}, .queues = std::move(queues)};
  snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, load_shipped_rules());
  return snapshot;
}

std::vector<uint64_t> select_queue_ids(const std::vector<GpuQueue>& queues) {
  std::vector<uint64_t> ids;
  for (const GpuQueue& queue : analysis::select_queues(queues, queue_owner_pid, queue_owner_pid))
    ids.push_back(queue.id);
  return ids;
}

const std::string halo_headline =
    "kernel exchange_halo<<<8,128>>> has run for 41 s on GPU 0, launched from step (train.py:31); 212 of 600 "
    "commands completed";
const std::string halo_warp_line =
    "block (3,0,0): 1 warp in wait_for_flag (halo.cu:7), 3 warps at the barrier (halo.cu:11)";

TEST_CASE("queue report: the headline has the parts that are known") {
  using reports::format_queue_headline;
  GpuQueue queue = make_halo_queue();
  CHECK(format_queue_headline(queue) == halo_headline);
  queue.healthy_duration = 12ms;
  queue.commands[1].grid = {8, 4, 1};
  CHECK_THAT(format_queue_headline(queue),
             Contains("<<<(8,4),128>>> has run for 41 s (at most 12 ms when healthy) on"));
  queue.is_advancing = true;
  CHECK_THAT(format_queue_headline(queue),
             Catch::StartsWith("advancing on GPU 0, now at kernel exchange_halo"));
  CHECK(format_queue_headline({.command = "kernel", .kernel = "k"}) == "kernel k is running");
  CHECK(format_queue_headline(
            {.command = "kernel", .kernel = "void at::apply<" + std::string(90, 'T') + ">(int)"}) ==
        "kernel at::apply<...> is running");
  CHECK(format_queue_headline({.submitted = 3, .completed = 3}) == "idle; 3 of 3 commands completed");
  CHECK(format_queue_headline(make_user_event_queue(1)) ==
        "copy waits for a user event that was never set (created at app.cpp:9)");
}

TEST_CASE("queue report: the selection follows awaited events to the command that blocks") {
  GpuQueue awaited = make_blocked_queue(2, {.queue_id = 3});
  awaited.waiting_threads = {queue_owner_pid};
  GpuQueue in_other_process = make_halo_queue();
  in_other_process.pid = 7;
  in_other_process.id = 3;
  const GpuQueue idle{.pid = queue_owner_pid, .id = 9, .submitted = 4, .completed = 4};
  CHECK(select_queue_ids({idle, in_other_process, make_halo_queue(), awaited,
                          make_blocked_queue(3, {.queue_id = 4}), make_user_event_queue(4)}) ==
        std::vector<uint64_t>{4, 3, 2, 1, 3});
  CHECK(select_queue_ids({make_blocked_queue(3, {.queue_id = 2}), awaited}) == std::vector<uint64_t>{3, 2});
}

TEST_CASE("queue report: the warps of a core join the queue that runs their kernel") {
  GpuQueue recorded = make_halo_queue();
  const GpuQueue core{.source = QueueSource::core,
                      .pid = queue_owner_pid,
                      .kernel = recorded.kernel,
                      .warps = std::exchange(recorded.warps, {})};
  const Snapshot snapshot = make_queue_snapshot({core, recorded});
  CHECK(reports::format_queue_details(*snapshot.diagnosis) == StringList{halo_warp_line});
}

TEST_CASE("queue report: only a stuck queue that the thread can wait for leads the summary") {
  GpuQueue queue = make_halo_queue();
  CHECK_THAT(reports::format_summary(make_queue_snapshot({queue})),
             Catch::StartsWith(halo_headline + "; host: blocked in cuCtxSynchronize (libcuda)"));
  const Snapshot outside_runtime = make_queue_snapshot({queue}, "load_batch", "/src/libloader.so");
  CHECK_THAT(reports::format_summary(outside_runtime), Catch::StartsWith("blocked in load_batch"));
  CHECK(reports::format_details(outside_runtime).at(0) == "CUDA queue 1 of process 41: " + halo_headline);
  queue.is_advancing = true;
  CHECK_THAT(reports::format_summary(make_queue_snapshot({queue})), !Contains("exchange_halo"));
}

TEST_CASE("queue report: a duration from memory spans the snapshots of one stuck command") {
  const GpuQueue queue{.source = QueueSource::memory, .submitted = 3, .completed = 1, .duration = 500ms};
  const Snapshot earlier = make_queue_snapshot({queue});
  Snapshot later = make_queue_snapshot({queue, queue});
  later.capture_time += 30s;
  later.queues[1].completed = 2;
  analysis::extend_queue_durations(earlier, later);
  CHECK(later.queues[0].duration == 30500ms);
  CHECK(later.queues[1].duration == 500ms);
}

TEST_CASE("queue report: a faulting kernel leads the summary with its exception") {
  GpuQueue queue = make_halo_queue();
  queue.warps.push_back(
      {2, "exchange_halo", "", {}, Address{0x120}, false, {0, 0, 0}, 8, "an illegal address"});
  const Snapshot snapshot = make_queue_snapshot({queue}, "load_batch", "/src/libloader.so");
  const std::string headline =
      "kernel exchange_halo<<<8,128>>> faulted on GPU 0 with an illegal address, launched";
  CHECK_THAT(reports::format_summary(snapshot), Catch::StartsWith(headline));
  CHECK_THAT(reports::format_summary(Run{.outcome = Outcome::fail, .exit_code = 1}, &snapshot),
             Catch::StartsWith(headline) && Catch::EndsWith("; host: exit status 1"));
  CHECK(reports::format_details(snapshot).at(0) ==
        "block (0,0,0) and 7 others: 2 warps in exchange_halo+0x120 with an illegal address");
}

TEST_CASE("queue report: a wait for an unset user event is attributed to the application") {
  GpuQueue queue = make_user_event_queue(1);
  const auto get_attribution = [&](const char* function) {
    return make_queue_snapshot({queue}, function, "/usr/lib/libOpenCL.so.1").diagnosis->attribution;
  };
  CHECK(get_attribution("clBuildProgram") == Attribution::runtime);
  CHECK(get_attribution("clFinish") == Attribution::unknown);
  queue.waiting_threads = {queue_owner_pid};
  CHECK(get_attribution("clFinish") == Attribution::application);
}

TEST_CASE("queue report: every output shows the queue, and --private hides the program's names") {
  GpuQueue hostile = make_user_event_queue(2);
  hostile.commands[0].kernel = "<script>\x1b[2J";
  store_snapshot(OutputDirectory::create("seen").get_snapshot_path(),
                 make_queue_snapshot({make_halo_queue(), hostile}));
  const std::string table =
      "    211  completed  copy\n"
      "    212  running    kernel exchange_halo<<<8,128>>>, from step (train.py:31)\n"
      "    ... and 387 more\n";
  CHECK_THAT(run_hangtrap({"report", "seen"}).out, Catch::StartsWith(halo_headline) &&
                                                       Contains("\n  " + halo_warp_line + '\n') &&
                                                       Contains(table) && !Contains("\x1b"));
  const json result = run_hangtrap({"report", "seen", "--json"}).parse_json();
  const json& queue = result["diagnosis"]["queues"].at(0);
  CHECK(queue["completed"] == 212);
  CHECK(queue["is_advancing"] == false);
  CHECK(queue["duration"] == 41.0);
  CHECK(queue["warps"][1]["line"] == 11);
  CHECK_THAT(read_file_or_empty(result["report"]),
             Contains("GPU queues") && Contains("exchange_halo&lt;&lt;&lt;8,128") &&
                 Contains("copy &lt;script&gt;") && !Contains("copy <script>"));

  create_bundle("seen", {"--vendor", "nvidia"});
  CHECK_THAT(read_bundle_file("snapshot/queues.txt"), Contains(halo_warp_line) && Contains(table));
  CHECK_THAT(read_bundle_file("issue-nvidia.md"),
             Contains(halo_headline) && Contains(halo_warp_line) && Contains("212  running"));
  std::filesystem::remove("sent.zip");
  const std::string private_bundle = create_bundle("seen", {"--private"});
  for (const char* marker : {"halo", "wait_for_flag", "train.py", "step (", "app.cpp"})
    CHECK(find_leaks(marker, private_bundle) == no_leaks);
  CHECK_THAT(read_bundle_file("snapshot/queues.txt"), Contains("<<<8,128>>> has run for 41 s on GPU 0"));
}

}  // namespace
}  // namespace hangtrap::test
