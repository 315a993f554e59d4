#include "os/arch/perf_sample.hpp"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "os/files/file_io.hpp"

namespace hangtrap::os {
namespace {

constexpr size_t perf_header_size = 4 * KiB;
constexpr size_t perf_buffer_size = perf_header_size + 32 * KiB;
constexpr size_t sampled_stack_size = 31 * KiB;
constexpr std::chrono::nanoseconds sample_period = 20us;

/// In the order of their bits in the mask, which is their order in a sample.
constexpr std::pair<int, Register> sampled_registers[] = {
    {PERF_REG_X86_AX, Register::rax},  {PERF_REG_X86_BX, Register::rbx},  {PERF_REG_X86_CX, Register::rcx},
    {PERF_REG_X86_DX, Register::rdx},  {PERF_REG_X86_SI, Register::rsi},  {PERF_REG_X86_DI, Register::rdi},
    {PERF_REG_X86_BP, Register::fp},   {PERF_REG_X86_SP, Register::sp},   {PERF_REG_X86_IP, Register::pc},
    {PERF_REG_X86_R8, Register::r8},   {PERF_REG_X86_R9, Register::r9},   {PERF_REG_X86_R10, Register::r10},
    {PERF_REG_X86_R11, Register::r11}, {PERF_REG_X86_R12, Register::r12}, {PERF_REG_X86_R13, Register::r13},
    {PERF_REG_X86_R14, Register::r14}, {PERF_REG_X86_R15, Register::r15}};

/// PERF_RECORD_SAMPLE with the fields that open_event requests.
struct SampleRecord {
  perf_event_header header;
  uint64_t abi;
  uint64_t registers[std::size(sampled_registers)];
  uint64_t stack_capacity;
  char stack[sampled_stack_size];
  uint64_t stack_size;
};

FileDescriptor open_event(pid_t thread, SampleMode mode) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_TASK_CLOCK;
  attributes.sample_period = sample_period.count();
  attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_stack_user = sampled_stack_size;
  for (const auto& entry : sampled_registers) attributes.sample_regs_user |= uint64_t{1} << entry.first;
  attributes.disabled = 1;
  attributes.exclude_kernel = mode == SampleMode::user ? 1 : 0;
  attributes.exclude_hv = 1;
  attributes.wakeup_events = 1;
  FileDescriptor event(
      static_cast<int>(::syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  return event || mode == SampleMode::user ? std::move(event) : open_event(thread, SampleMode::user);
}

/// An event that disables itself after one sample.
class SingleSampleEvent {
 public:
  SingleSampleEvent(pid_t thread, SampleMode mode)
      : event_(open_event(thread, mode)),
        buffer_(::mmap(nullptr, perf_buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED, event_.get(), 0)) {
    if (buffer_ != MAP_FAILED) ::ioctl(event_.get(), PERF_EVENT_IOC_REFRESH, 1);
  }
  SingleSampleEvent(const SingleSampleEvent&) = delete;
  ~SingleSampleEvent() {
    if (buffer_ != MAP_FAILED) ::munmap(buffer_, perf_buffer_size);
  }

  std::optional<PerfSample> wait_for_sample(Deadline deadline) const {
    if (buffer_ == MAP_FAILED) return std::nullopt;
    wait_for_event(event_.get(), POLLIN, deadline);
    const auto* control = static_cast<const perf_event_mmap_page*>(buffer_);
    const auto* record =
        reinterpret_cast<const SampleRecord*>(static_cast<const char*>(buffer_) + perf_header_size);
    if (__atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) < sizeof *record ||
        record->header.type != PERF_RECORD_SAMPLE || record->header.size != sizeof *record ||
        record->abi != PERF_SAMPLE_REGS_ABI_64)
      return std::nullopt;
    PerfSample sample{.stack = {record->stack, std::min(record->stack_size, sampled_stack_size)}};
    for (size_t index = 0; index < std::size(sampled_registers); ++index)
      sample.registers[sampled_registers[index].second] = record->registers[index];
    return sample;
  }

 private:
  FileDescriptor event_;
  void* buffer_;
};

}  // namespace

std::map<pid_t, PerfSample> sample_running_threads(const std::vector<pid_t>& threads, SampleMode mode,
                                                   Deadline deadline) {
  std::map<pid_t, SingleSampleEvent> events;
  for (const pid_t thread : threads) events.try_emplace(thread, thread, mode);
  std::map<pid_t, PerfSample> samples;
  for (const auto& [thread, event] : events) {
    if (auto sample = event.wait_for_sample(deadline)) samples.emplace(thread, std::move(*sample));
  }
  return samples;
}

}  // namespace hangtrap::os
