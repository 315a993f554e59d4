#include "harness/gpu_cores/cuda_usage.hpp"

#include "analysis/regex.hpp"
#include "evidence/gpu_cores.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {

bool is_cuda_process(const Process& process) {
  const auto is_driver = [](std::string_view path) {
    return os::get_file_name(path).starts_with("libcuda.so");
  };
  // The driver starts threads of its own when it is initialized.
  if (std::ranges::any_of(process.frames,
                          [&](const Frame& frame) { return is_driver(process.get_module_path(frame)); }))
    return true;
  return !process.forked_without_exec && std::ranges::any_of(process.modules, is_driver, &Module::path) &&
         std::ranges::any_of(process.gpu_files,
                             [](const SettingText& file) { return file.starts_with("/dev/nvidia"); });
}

bool has_cuda_process(const Snapshot& snapshot) {
  return !snapshot.samples.empty() && std::ranges::any_of(snapshot.get_processes(), is_cuda_process);
}

void record_omitted_gpu_core(Snapshot& snapshot) {
  if (has_cuda_process(snapshot))
    add_missing_evidence(
        snapshot.missing_evidence,
        {gpu_core_item,
         "a dump destroys the CUDA context, so only `hangtrap run` takes one, before it terminates a run"});
}

bool mentions_cuda_fault(std::string_view output) {
  static const analysis::Regex fault_pattern(
      "cudaError(Assert|Illegal|LaunchFailure|Misaligned|InvalidPc|InvalidAddressSpace|HardwareStack)|"
      "CUDA_ERROR_(ASSERT|ILLEGAL_(ADDRESS|INSTRUCTION)|LAUNCH_FAILED|MISALIGNED|INVALID_PC|INVALID_ADDRESS_"
      "SPACE|"
      "HARDWARE_STACK)|an illegal (memory access|instruction) was encountered|unspecified launch failure|"
      R"(device-side assert triggered|(?i:cuda).*misaligned address|thread: \[\d+,\d+,\d+\] Assertion)");
  // HIP uses the same descriptions.
  static const analysis::Regex hip_pattern("HIP error|hipError");
  return fault_pattern.find_first(output) && !hip_pattern.find_first(output);
}

bool is_mps_in_use(const std::vector<std::string>& environment) {
  const std::string directory =
      os::find_variable(environment, "CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
  const auto has_server = [directory] {
    // A program can also select a server by setting the variable itself.
    return ::access((directory + "/control").c_str(), F_OK) == 0 ||
           std::ranges::any_of(os::list_numeric_entries("/proc"), [](pid_t process) {
             return os::read_proc_entry(process, "comm").starts_with("nvidia-cuda-mps");
           });
  };
  return os::run_with_timeout(5s, has_server).value_or(true);
}

}  // namespace hangtrap::harness
