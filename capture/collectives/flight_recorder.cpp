#include "capture/collectives/flight_recorder.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <random>
#include <thread>

#include "analysis/diagnosis/collectives/collective_frames.hpp"
#include "capture/collectives/flight_record_parser.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr const char* flight_pipe_variable = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE";
/// Each setting has a current and an older name, in PyTorch's order of precedence.
using VariableNames = std::array<const char*, 2>;
constexpr VariableNames flight_dump_variables{"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"};
constexpr VariableNames flight_size_variables{"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"};
/// PyTorch's own default, but some versions create the pipe only if the variable is set.
constexpr const char* flight_buffer_size = "2000";
/// PyTorch aborts if it cannot create the pipe. It also needs this directory for its shared memory.
constexpr const char* flight_pipe_directory = "/dev/shm/";
constexpr std::string_view owned_dump_prefix = "hangtrap-flight-";
/// PyTorch reads the pipe once a second.
constexpr Duration flight_dump_timeout = 2500ms;
constexpr size_t max_flight_worker_count = 16;

struct FlightRecorderRank {
  pid_t pid;
  uint32_t rank;
  std::string pipe_path;
  std::string dump_path;
  bool has_nccl_group;
};

/// `error` is a fixed phrase for MissingEvidence, or null.
struct FlightDump {
  std::vector<RankOperation> operations;
  const char* error = nullptr;
};

std::optional<std::string> find_flight_setting(const std::vector<std::string>& environment,
                                               VariableNames names) {
  const auto value = os::find_variable(environment, names[0]);
  return value ? value : os::find_variable(environment, names[1]);
}

/// PyTorch loads NCCL even if it never uses it, but starts these threads only for an NCCL process group.
bool has_nccl_process_group(const Process& process) {
  return std::ranges::any_of(process.threads,
                             [](const Thread& thread) { return thread.name.starts_with("pt_nccl_"); });
}

/// Opens the pipe through the rank's own descriptor, so that it cannot be one of another job.
os::FileDescriptor open_flight_pipe(const FlightRecorderRank& rank) {
  for (const int descriptor : os::list_numeric_entries(os::make_proc_path(rank.pid, "fd"))) {
    const std::string path = os::make_proc_path(rank.pid, "fd/" + std::to_string(descriptor));
    const auto target = os::read_link(path);
    struct stat status {};
    if (target && os::get_file_name(*target) == os::get_file_name(rank.pipe_path) &&
        ::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode))
      return os::FileDescriptor(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  }
  return {};
}

FlightDump request_flight_dump(const FlightRecorderRank& rank) {
  const os::FileDescriptor pipe = open_flight_pipe(rank);
  if (!pipe) return {{}, rank.has_nccl_group ? "the rank has no open pipe for dump requests" : nullptr};
  const std::string path =
      os::make_proc_path(rank.pid, rank.dump_path.starts_with('/') ? "root" : "cwd/") + rank.dump_path;
  std::error_code error;
  const auto previous_write_time = std::filesystem::last_write_time(path, error);
  if (::write(pipe.get(), "1", 1) != 1) return {{}, "its pipe is full"};
  for (const Deadline deadline = make_deadline(flight_dump_timeout); Clock::now() < deadline;) {
    std::this_thread::sleep_for(25ms);
    if (std::filesystem::last_write_time(path, error) == previous_write_time) continue;
    try {
      FlightDump dump{parse_flight_record(os::read_whole_file(path, 64 * os::MiB), rank.rank)};
      if (os::get_file_name(path).starts_with(owned_dump_prefix)) ::unlink(path.c_str());
      return dump;
    } catch (const std::runtime_error&) {
      // The rank may still be writing the file.
    }
  }
  return {{}, "the rank wrote no complete dump within 2.5 s"};
}

}  // namespace

FlightRecorderPipes::~FlightRecorderPipes() {
  if (name_prefix_.empty()) return;
  for (const std::string& name : os::list_directory(flight_pipe_directory)) {
    if (name.starts_with(name_prefix_)) ::unlink((flight_pipe_directory + name).c_str());
  }
}

void FlightRecorderPipes::configure_environment(const std::vector<std::string>& arguments,
                                                const std::string& dump_directory,
                                                std::vector<std::string>& environment) {
  // Without a launcher, two processes can have the same rank, and one aborts if they race to create its pipe.
  static const analysis::Regex launcher(R"(torchrun|deepspeed|accelerate|torch\.distributed\.(run|launch))");
  const auto is_launcher = [](const std::string& word) {
    return launcher.matches_fully(os::get_file_name(word));
  };
  const auto buffer_size = find_flight_setting(environment, flight_size_variables);
  if (std::ranges::none_of(arguments, is_launcher) || os::find_variable(environment, flight_pipe_variable) ||
      buffer_size == "0" || ::access(flight_pipe_directory, W_OK | X_OK) != 0)
    return;
  name_prefix_ =
      fmt::format("{}{:08x}{:08x}-", owned_dump_prefix, std::random_device()(), std::random_device()());
  os::set_variable(environment, flight_pipe_variable, flight_pipe_directory + name_prefix_);
  // The older names have the lower precedence, so the program can still override them.
  if (!os::find_variable(environment, flight_size_variables[1]))
    os::set_variable(environment, flight_size_variables[1], buffer_size.value_or(flight_buffer_size));
  if (!find_flight_setting(environment, flight_dump_variables))
    os::set_variable(environment, flight_dump_variables[1],
                     (std::filesystem::absolute(dump_directory) / name_prefix_).string());
}

void add_flight_recorder_operations(Snapshot& snapshot) {
  constexpr const char* item = "PyTorch's flight recorder";
  std::vector<FlightRecorderRank> ranks;
  for (const Process& process : snapshot.get_processes()) {
    std::vector<std::string> environment;
    for (const Variable& variable : process.environment)
      environment.push_back(variable.name + '=' + variable.value);
    const auto pipe_prefix = os::find_variable(environment, flight_pipe_variable);
    const auto dump_prefix = find_flight_setting(environment, flight_dump_variables);
    if (!process.rank || process.forked_without_exec || analysis::find_nccl_module(process) == nullptr)
      continue;
    if (!pipe_prefix || !dump_prefix) {
      if (has_nccl_process_group(process))
        add_missing_evidence(snapshot.missing_evidence,
                             {item,
                              "it needs TORCH_NCCL_DEBUG_INFO_PIPE_FILE and TORCH_NCCL_DEBUG_INFO_TEMP_FILE "
                              "in the job's environment"});
      continue;
    }
    // A dump needs the GIL, and some versions wait for it on the thread that enforces PyTorch's own timeout.
    if (std::ranges::any_of(process.threads, [&](const Thread& thread) {
          return thread.holds_gil &&
                 (thread.state != "R" || analysis::is_in_gpu_synchronization(process, thread));
        })) {
      snapshot.missing_evidence.push_back({item, "a blocked thread holds the GIL", process.pid});
      continue;
    }
    const std::string rank = std::to_string(*process.rank);
    ranks.push_back({process.pid, *process.rank, *pipe_prefix + rank + ".pipe", *dump_prefix + rank,
                     has_nccl_process_group(process)});
  }
  if (ranks.empty()) return;
  auto dumps = os::map_with_timeout(ranks.size(), {2 * flight_dump_timeout, max_flight_worker_count},
                                    [ranks](size_t index) { return request_flight_dump(ranks[index]); });
  for (size_t index = 0; index < ranks.size(); ++index) {
    FlightDump dump = std::move(dumps[index]).value_or(FlightDump{{}, "reading the dump timed out"});
    std::ranges::move(dump.operations, std::back_inserter(snapshot.rank_operations));
    if (dump.error != nullptr) snapshot.missing_evidence.push_back({item, dump.error, ranks[index].pid});
  }
}

}  // namespace hangtrap::capture
