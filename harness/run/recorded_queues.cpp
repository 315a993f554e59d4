#include "harness/run/recorded_queues.hpp"

#include "analysis/redaction/public_code.hpp"
#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "evidence/gpu_names.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration memory_map_timeout = 2s;
/// Bounds the time that a program with many queues adds to a snapshot.
constexpr Duration launch_site_timeout = 10s;

/// Whether `frame` is between the program's own code and the runtime. With `may_have_stub`, a function
/// with the name of `kernel` is its host stub.
bool is_launch_machinery(const Frame& frame, std::string_view module, const std::string& kernel,
                         bool may_have_stub) {
  static const analysis::Regex runtime_function(
      "^" + join_api_patterns(&GpuApiDescriptor::static_function_pattern) +
      R"(|__device_stub_|__cudaLaunch|^(\w+ )?(cuda|hip)[A-Z]\w*[<(]|^cl::|^sycl::)");
  const auto get_base_name = [](std::string_view function) { return function.substr(0, function.find('(')); };
  return os::get_file_name(module).starts_with("libhangtrap-") || analysis::is_gpu_library(module) ||
         is_gpu_api(frame.function) || runtime_function.is_found_in(frame.function) ||
         (may_have_stub && !kernel.empty() && get_base_name(frame.function) == get_base_name(kernel));
}

class LaunchSiteResolver {
 public:
  explicit LaunchSiteResolver(symbolizer::Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  std::optional<SourceLocation> find_source_location(pid_t pid, recorder::WordSpan return_addresses,
                                                     const std::string& kernel) {
    const auto [entry, is_new] =
        locations_.try_emplace({pid, {return_addresses.begin(), return_addresses.end()}, kernel});
    if (is_new && Clock::now() < deadline_) entry->second = symbolize_site(pid, return_addresses, kernel);
    return entry->second;
  }

 private:
  std::optional<SourceLocation> symbolize_site(pid_t pid, recorder::WordSpan return_addresses,
                                               const std::string& kernel) {
    const auto [image, is_new] = images_.try_emplace(pid, symbolizer::ProcessImage{pid});
    if (is_new)
      image->second.maps = os::parse_maps(os::run_with_timeout(memory_map_timeout, [pid] {
                                            return os::read_proc_entry(pid, "maps");
                                          }).value_or(""));
    // A thread without a stack yields the frames at its program counter, which is within the call
    // instruction.
    std::vector<symbolizer::ThreadImage> threads(return_addresses.size());
    for (size_t index = 0; index < threads.size(); ++index) {
      threads[index].registers[os::Register::pc] = return_addresses[index] - 1;
      threads[index].registers[os::Register::sp] = 0;
    }
    const symbolizer::SymbolizedStacks symbolized =
        symbolizer_.symbolize_stacks(image->second, std::move(threads), {});
    // An OpenCL program often launches a kernel from a function of the same name.
    const bool may_have_stub = std::ranges::any_of(symbolized.frames, [](const Frame& frame) {
      return frame.function.find("__device_stub_") != std::string::npos ||
             frame.function.find("LaunchKernel") != std::string::npos;
    });
    for (const symbolizer::SymbolizedStack& stack : symbolized.stacks) {
      for (const uint32_t frame_index : stack.frames) {
        const Frame& frame = symbolized.frames[frame_index];
        // A stripped program does not show where its static runtime ends.
        if (frame.module && !frame.function.empty() &&
            !is_launch_machinery(frame, symbolized.modules[*frame.module].path, kernel, may_have_stub))
          return SourceLocation{frame.function, frame.file, frame.line};
      }
    }
    return std::nullopt;
  }

  symbolizer::Symbolizer& symbolizer_;
  const Deadline deadline_ = make_deadline(launch_site_timeout);
  std::map<pid_t, symbolizer::ProcessImage> images_;
  std::map<std::tuple<pid_t, std::vector<uint64_t>, std::string>, std::optional<SourceLocation>> locations_;
};

}  // namespace

void add_recorded_queues(Snapshot& snapshot, const recorder::CallLog& call_log,
                         symbolizer::Symbolizer& symbolizer) {
  for (Sample& sample : snapshot.samples) {
    for (Process& process : sample.processes)
      std::erase_if(process.threads,
                    [](const Thread& thread) { return thread.name == probes::event_poller_thread_name; });
  }
  if (snapshot.samples.empty()) return;
  LaunchSiteResolver resolver(symbolizer);
  call_log.add_queues(snapshot, std::bind_front(&LaunchSiteResolver::find_source_location, &resolver));
}

}  // namespace hangtrap::harness
