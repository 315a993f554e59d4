// Creates queues on several GPUs, loads and runs code objects from several threads, and destroys everything,
// in a loop. ROCr has been seen to spin forever in hsa_executable_load_agent_code_object with two GPUs.
//
//   c++ -std=c++17 -g -pthread hsa-load.cpp -I/opt/rocm/include -L/opt/rocm/lib -lhsa-runtime64

#include <cstring>

#include "compiler.hpp"
#include "hsa.hpp"

namespace {

const scenario::Description description{
    "hsa-load",
    hsa::runtime,
    "loads, runs and unloads code objects on several GPUs concurrently",
    120,
    {{"devices", "all", scenario::all_or_count_type, "number of GPUs to use"},
     {"threads", "2", scenario::count_type, "number of loading threads, distributed over the GPUs"},
     {"iterations", "20", scenario::repetition_type, "number of iterations per run"},
     {"contexts",
      "shared",
      {"choice", "shared|separate", "shared or separate"},
      "initialize the runtime once for all iterations, or once per iteration"},
     {"kernel", "", scenario::file_type,
      "an additional code object or OpenCL C file; it is loaded but not run"},
     {"options", "", scenario::text_type, "clang options for the additional OpenCL C file"}}};

constexpr uint16_t group_size = 64;
constexpr const char* source = R"(
kernel void add(global unsigned* out, unsigned offset) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
  out[i] = i * 3 + offset;
})";

struct CodeObjects {
  std::string built_in;
  std::string user_supplied;
};

CodeObjects compile_code_objects(const scenario::Settings& settings, const std::string& target) {
  scenario::send_heartbeat("compile", 0);
  const auto built_in = hsa::compile_kernel(source, target, "-nogpulib");
  if (!built_in) scenario::skip("clang cannot compile for ", target);
  const std::string user_kernel = settings.read_file_parameter("kernel");
  if (user_kernel.empty() || user_kernel.compare(0, 4, "\177ELF") == 0) return {*built_in, user_kernel};
  const auto user_supplied = hsa::compile_kernel(user_kernel, target, settings["options"]);
  if (!user_supplied)
    scenario::fail("clang could not compile your kernel for ", target,
                   "; see the compiler errors in the output");
  return {*built_in, *user_supplied};
}

void load_and_freeze(hsa::Executable& executable, hsa_agent_t gpu, const std::string& code) {
  hsa::check_status(executable.load(gpu, code), "hsa_executable_load_agent_code_object");
  HSA_CHECKED(hsa_executable_freeze, executable.get_handle(), nullptr);
}

/// Sends the packet through a new queue, and waits for it.
void dispatch_packet(hsa_agent_t gpu, hsa_kernel_dispatch_packet_t packet) {
  hsa_queue_t* queue = hsa::make_queue(gpu);
  HSA_CHECKED(hsa_signal_create, 1, 0, nullptr, &packet.completion_signal);
  const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  auto* slot = static_cast<hsa_kernel_dispatch_packet_t*>(queue->base_address) + index % queue->size;
  packet.header = HSA_PACKET_TYPE_INVALID;
  *slot = packet;
  // The GPU may take the packet as soon as its header is valid.
  constexpr uint16_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH |
                              HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                              HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  __atomic_store_n(&slot->header, header, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
  while (hsa_signal_wait_scacquire(packet.completion_signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) >= 1)
    continue;
  HSA_CHECKED(hsa_signal_destroy, packet.completion_signal);
  HSA_CHECKED(hsa_queue_destroy, queue);
}

void run_kernel(const hsa::Session& session, size_t device, hsa_executable_t executable, uint32_t offset) {
  const hsa_agent_t gpu = session.gpus[device];
  hsa_executable_symbol_t kernel{};
  HSA_CHECKED(hsa_executable_get_symbol_by_name, executable, "add.kd", &gpu, &kernel);
  hsa_kernel_dispatch_packet_t packet{
      0, 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS, group_size, 1, 1, 0, scenario::work_item_count, 1,
      1};
  uint32_t arguments_size = 0;
  HSA_CHECKED(hsa_executable_symbol_get_info, kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
              &packet.kernel_object);
  HSA_CHECKED(hsa_executable_symbol_get_info, kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE,
              &packet.group_segment_size);
  HSA_CHECKED(hsa_executable_symbol_get_info, kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
              &packet.private_segment_size);
  HSA_CHECKED(hsa_executable_symbol_get_info, kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE,
              &arguments_size);

  const struct {
    uint32_t* out;
    uint32_t offset;
  } arguments{hsa::allocate_shared(session, gpu, scenario::work_item_count * sizeof(uint32_t)), offset};
  // The compiler's hidden arguments follow the explicit ones and are set to zero.
  const size_t size = arguments_size + sizeof arguments;
  packet.kernarg_address = std::memset(hsa::allocate_shared(session, gpu, size), 0, size);
  std::memcpy(packet.kernarg_address, &arguments, sizeof arguments);
  dispatch_packet(gpu, packet);
  scenario::verify_results(arguments.out, offset, device);
  HSA_CHECKED(hsa_amd_memory_pool_free, packet.kernarg_address);
  HSA_CHECKED(hsa_amd_memory_pool_free, arguments.out);
}

void run_iteration(const scenario::Settings& settings, const std::vector<CodeObjects>& code,
                   size_t iteration) {
  scenario::send_heartbeat("start", iteration);
  const hsa::Session session;
  if (session.gpus.size() < code.size()) scenario::fail("a GPU agent is missing after reinitialization");
  // Every GPU gets a job, and so does every thread.
  const size_t job_count = std::max(settings.get_count("threads"), code.size());
  scenario::run_in_parallel(settings.get_count("threads"), job_count, [&](size_t job) {
    const size_t device = job % code.size();
    scenario::send_heartbeat("load", iteration);
    hsa::Executable user_supplied;
    hsa::Executable built_in;
    if (!code[device].user_supplied.empty())
      load_and_freeze(user_supplied, session.gpus[device], code[device].user_supplied);
    load_and_freeze(built_in, session.gpus[device], code[device].built_in);
    scenario::send_heartbeat("run", iteration);
    run_kernel(session, device, built_in.get_handle(), static_cast<uint32_t>(iteration * job_count + job));
  });
  scenario::send_heartbeat("release", iteration);
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 0);
  std::optional<hsa::Session> session(std::in_place);
  const std::vector<hsa_agent_t> gpus = settings.select_devices(session->require_gpus());
  if (hsa::find_compiler().empty())
    scenario::skip("needs clang and ld.lld, in ROCM_PATH/llvm/bin or on PATH");
  settings.exit_if_check_only();
  std::map<std::string, CodeObjects> by_target;
  std::vector<CodeObjects> code;
  for (const hsa_agent_t gpu : gpus) {
    const std::string target = hsa::get_isa_target(gpu);
    scenario::print_line("agent: ", target);
    if (by_target.count(target) == 0) by_target[target] = compile_code_objects(settings, target);
    code.push_back(by_target[target]);
  }
  if (settings["contexts"] == "separate") session.reset();
  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration)
    run_iteration(settings, code, iteration);
  scenario::send_heartbeat("shut down", settings.get_count("iterations"));
}
