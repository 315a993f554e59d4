#include "analysis/kernel_log.hpp"

#include <catch2/catch.hpp>

#include "capture/system/kernel_log_formats.hpp"
#include "capture/system/kernel_log_limit.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::capture {
namespace {

KernelLogLine classify_kmsg_text(const std::string& text, unsigned level = 3) {
  static const analysis::Rules rules = test::load_shipped_rules();
  const KernelLogRecord record = parse_kmsg_line(fmt::format("{},1,1,-;{}", level, text)).value();
  return analysis::classify_kernel_log_line(record.text, record.level, rules);
}

/// A message in the format of a driver's source. "zanzibar" stands for a process name.
struct KernelMessage {
  std::string text;
  std::string event;
  /// Text that the bundle must keep. Empty means all of `text`.
  std::string kept_text;
};

void check_kernel_messages(const std::string& prefix, const std::string& pci,
                           const std::vector<KernelMessage>& messages) {
  for (const KernelMessage& message : messages) {
    CAPTURE(message.text);
    const KernelLogLine line = classify_kmsg_text(prefix + message.text);
    CHECK(line.event == message.event);
    CHECK(line.pci == pci);
    CHECK_THAT(line.matched_text,
               Catch::Contains(message.kept_text.empty() ? message.text : message.kept_text) &&
                   !Catch::Contains("zanzibar"));
  }
}

TEST_CASE("kernel log: amdgpu's and amdkfd's messages are recognized") {
  // Linux 7.2 omits the second "amdgpu: ".
  check_kernel_messages(
      GENERATE("amdgpu 0000:63:00.0: amdgpu: ", "amdgpu 0000:63:00.0: "), "0000:63:00.0",
      {{"ring gfx_0.0.0 timeout, but soft recovered", "ring timeout"},
       {"MES(0, 0) failed to respond to msg=MISC (WAIT_REG_MEM)", "queue scheduler timeout"},
       {"MES ring buffer is full", "queue scheduler timeout"},
       {"cp queue preemption time out", "queue scheduler timeout", "queue preemption time out"},
       {"cp queue pipe 1 queue 2 preemption failed", "queue scheduler timeout", "queue 2 preemption failed"},
       {"failed to remove hardware queue from MES", "queue scheduler timeout"},
       {"Failed to evict queue 3", "queue eviction", "Failed to evict queue"},
       {"Queues reset on process zanzibar tid 7 thread zanzibar pid 8", "queue reset", "Queues reset"},
       {"Ring comp_1.1.0 reset failed", "queue reset"},
       {"GPU reset end with ret = -110", "GPU reset"},
       {"[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770, for process zanzibar pid 7 "
        "thread zanzibar pid 7)",
        "GPU page fault", "vmid:3 pasid:32770"},
       {"in page starting at address 0x00007f12a0000000 from IH client 0x1b (UTCL2)", "GPU page fault"},
       {"in page starting at address 0x00007f12a0000000 from client 0x1b (UTCL2)", "GPU page fault"},
       {"GCVM_L2_PROTECTION_FAULT_STATUS_LO32:0x00801031", "GPU page fault"},
       {"\\x09 Faulty UTCL2 client ID: SQC (data) (0xa)", "GPU page fault", "SQC (data) (0xa)"},
       {"\\x09 PERMISSION_FAULTS: 0x3", "GPU page fault", "PERMISSION_FAULTS: 0x3"},
       {"\\x09 RW: 0x1", "GPU page fault", "RW: 0x1"},
       {"sq_intr: error, detail 0x00000000, type 2, sh 0, priv 1, wave_id 0", "GPU instruction error"},
       {"Timeout waiting for VM flush ACK!", "TLB invalidation timeout", "VM flush"},
       {"SMU: No response", "GPU firmware error"},
       {"2 new uncorrectable hardware errors detected in umc block", "uncorrectable GPU error"},
       {"ERROR: GPU over temperature range(SW CTF) detected!", "GPU overheating", "over temperature"},
       {"device lost from bus!", "GPU lost", "lost from bus"}});
  CHECK(classify_kmsg_text("amdgpu: Freeing queue vital buffer 0x7f00aa000000, queue evicted").event ==
        "queue eviction");
}

TEST_CASE("kernel log: i915's and xe's messages are recognized") {
  check_kernel_messages(
      "i915 0000:03:00.0: [drm] ", "0000:03:00.0",
      {{"Resetting ccs0 for preemption time out", "GPU reset"},
       {"Resetting chip for request cancellation by zanzibar", "GPU reset", "Resetting chip"},
       {"zanzibar[7] context reset due to GPU hang", "GPU reset", "context reset"},
       {"*ERROR* GT0: GUC: TLB invalidation response timed out for seqno 9", "TLB invalidation timeout",
        "timed out"},
       {"*ERROR* GT0: GUC: Exception notification", "GPU firmware error", "Exception"}});
  check_kernel_messages(
      "xe 0000:18:00.0: [drm] Tile0: GT1: ", "0000:18:00.0",
      {{"Engine memory CAT error [18]: class=ccs", "GPU memory error (CAT)"},
       {"TLB invalidation fence timeout, seqno=8 recv=7", "TLB invalidation timeout", "fence timeout"},
       {"Schedule disable failed to respond", "queue scheduler timeout"},
       {"reset failed (-ETIMEDOUT)", "GPU reset", "reset failed"},
       {"Timed out wait for G2H", "GPU firmware error"},
       {R"(\x0a\x09ASID: 3\x0a\x09Faulted Address: 0x00007f0000001000\x0a\x09FaultType: 0\x0a\x09AccessType: 1)"
        R"(\x0a\x09FaultLevel: 4\x0a\x09EngineClass: 5 ccs\x0a\x09EngineInstance: 0)",
        "GPU page fault",
        "0x00007f0000001000 FaultType: 0 AccessType: 1 FaultLevel: 4 EngineClass: 5 ccs EngineInstance: 0"}});
}

TEST_CASE("kernel log: NVIDIA's messages are recognized") {
  check_kernel_messages(
      "", "0000:3b:00.0",
      {{"NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 31, pid=7, name=zanzibar, Ch 00000008, intr "
        "00000000.",
        "GPU page fault (Xid 31)", "GPU-I:05 GPU-CI:00): 31 ... Ch 00000008"},
       {"NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 94, pid=7, name=zanzibar, Contained: SM", "Xid 94", "94"},
       {"NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset "
        "Required)",
        "Xid 154", "GPU Reset Required"},
       {"NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=zanzibar, GPU has fallen off the bus.",
        "GPU lost (Xid 79)", "fallen off"},
       {"nvidia-nvswitch2: SXid (PCI:0000:3b:00.0): 20034, Fatal, Link 30 LTSSM Fault Up",
        "NVSwitch error (SXid 20034)", "20034"},
       {"NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", "GPU lost", "fallen off"},
       {R"(NVRM: The NVIDIA GPU 0000:3b:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has)"
        R"(\x0aNVRM: fallen off the bus and is not responding to commands.)",
        "GPU lost", "fallen off"},
       {"NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x65:1860)", "GPU initialization failure",
        "0x65:1860"}});
}

TEST_CASE("kernel log: the kernel's lockup and bus reports are recognized") {
  check_kernel_messages(
      "", "",
      {{"watchdog: BUG: soft lockup - CPU#3 stuck for 26s! [zanzibar:7]", "soft lockup",
        "CPU#3 stuck for 26s"},
       {"watchdog: CPU2: Watchdog detected hard LOCKUP on cpu 3", "hard lockup", "on cpu 3"},
       {"INFO: task zanzibar:7 blocked in I/O wait for more than 122 seconds.", "hung task", "122 seconds"},
       {"rcu: INFO: rcu_preempt self-detected stall on CPU", "RCU stall", "self-detected stall"},
       {"rcu: INFO: rcu_sched detected expedited stalls on CPUs/tasks: { 3-.... }", "RCU stall", "expedited"},
       {"BUG: kernel NULL pointer dereference, address: 0000000000000008", "kernel oops", "NULL pointer"},
       {"Memory cgroup out of memory: Killed process 7 (zanzibar) total-vm:9kB", "out of memory",
        "process 7"}});
  check_kernel_messages("pcieport 0000:00:01.1: ", "0000:00:01.1",
                        {{"PCIe Bus Error: severity=Uncorrected (Fatal), type=Data Link Layer, (Receiver ID)",
                          "PCIe error", "(Fatal), type=Data Link Layer"},
                         {"AER: Multiple Uncorrectable (Non-Fatal) error message received from 0000:03:00.0",
                          "PCIe error", "Non-Fatal"},
                         {"DPC: containment event, status:0x1f01", "PCIe link down"},
                         {"pciehp: Slot(4): Link Down", "PCIe link down"}});
  const std::string correctable_error =
      " 0000:03:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer";
  CHECK(classify_kmsg_text("nvidia" + correctable_error).event == "correctable PCIe error");
  CHECK(classify_kmsg_text("iwlwifi" + correctable_error).event.empty());
}

TEST_CASE("kernel log: only a GPU driver's warning or error is an unrecognized error") {
  for (const char* text :
       {"amdgpu 0000:63:00.0: amdgpu: failed to pin buffer",
        "[drm:amdgpu_cs_ioctl [amdgpu]] *ERROR* Failed to initialize parser",
        "xe 0000:18:00.0: [drm] *ERROR* VM worker error: -12",
        "NVRM: nvAssertFailed: Assertion failed @ mem.c:12", "nvidia-uvm: uvm_gpu.c:9 add_gpu[pid:7] Failed",
        "WARNING: CPU: 1 PID: 7 at xe_bo.c:9 xe_bo_move+0x1/0x9 [xe]"}) {
    CAPTURE(text);
    CHECK(classify_kmsg_text(text, 4).is_unrecognized_gpu_error);
    CHECK_FALSE(classify_kmsg_text(text, 6).is_unrecognized_gpu_error);
  }
  for (const char* text :
       {"amdgpu 0000:63:00.0: amdgpu:  in process app pid 7 thread app pid 7)",
        "amdgpu 0000:63:00.0:  Process app pid 7 thread app pid 7",
        "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process app pid 7 thread app pid 7",
        "NVRM: GPU at PCI:0000:3b:00: GPU-0f1e", "NVRM: GPU Board Serial Number: 1650", "xen: failed to map",
        "nvme nvme0: I/O 7 QID 2 timeout, aborting", "audit: name=\"string secret timeout\"",
        "pcieport 0000:00:01.1: pciehp: Slot(4): Link Down/Up ignored"}) {
    CAPTURE(text);
    const KernelLogLine line = classify_kmsg_text(text);
    CHECK_FALSE(line.is_unrecognized_gpu_error);
    CHECK(line.event.empty());
  }
}

TEST_CASE("kernel log: the journal's and pstore's records keep their level and all their lines") {
  using namespace std::string_literals;
  const std::string entries =
      "__CURSOR=s=1\nPRIORITY=3\nMESSAGE=a=b\n\nMESSAGE\n\x0c\0\0\0\0\0\0\0one\n\n\tMES=1\n\nPRIORITY=6\n\n"s;
  const std::vector<KernelLogRecord> journal =
      parse_journal_export(entries + "MESSAGE\n\xff\0\0\0\0\0\0\0cut"s);
  REQUIRE(journal.size() == 2);
  CHECK((journal[0].text == "a=b" && journal[0].level == 3U));
  CHECK((journal[1].text == "one MES=1" && journal[1].level == 6U));

  const std::vector<KernelLogRecord> pstore =
      parse_pstore_log("Panic#1 Part1\n<11>[  9.100000][ T12] [drm] lost\n");
  REQUIRE(pstore.size() == 2);
  CHECK_FALSE(pstore[0].level);
  CHECK((pstore[1].text == "[drm] lost" && pstore[1].level == 3U));
}

TEST_CASE("kernel log: the limit keeps each kind's first and last line, and counts every dropped line") {
  const size_t device_count = GENERATE(1U, 40U, 1000U);
  std::vector<KernelLogLine> lines;
  uint64_t added_count = 0;
  const auto add_line = [&](const std::string& text) {
    lines.push_back(classify_kmsg_text(text));
    if (++added_count % 700 == 0) limit_kernel_log(lines);
  };
  for (size_t index = 0; index < 2000; ++index) {
    add_line(fmt::format("amdgpu {:04x}:63:00.0: GPU reset begin!", index % device_count));
    add_line(fmt::format("amdgpu 0000:63:00.0: failed to pin buffer {:x}0", index));
    add_line("usb 1-1: device descriptor read error");
    if (index == 1000) add_line("amdgpu 0000:63:00.0: a single error");
  }
  add_line("amdgpu 0000:63:00.0: GPU reset(9) failed");
  limit_kernel_log(lines);

  CHECK(lines.size() <= max_kernel_log_line_count);
  CHECK(lines.front().matched_text == "GPU reset begin!");
  CHECK(lines.back().matched_text == "GPU reset(9) failed");
  CHECK(std::ranges::count(lines, "amdgpu 0000:63:00.0: a single error", &KernelLogLine::text) == 1);
  uint64_t represented_count = 0;
  for (const KernelLogLine& line : lines) represented_count += 1 + line.dropped_line_count.value_or(0);
  CHECK(represented_count == added_count);
}

}  // namespace
}  // namespace hangtrap::capture
