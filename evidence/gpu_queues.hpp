#pragma once

#include "evidence/process.hpp"

// The state of GPU queues, and of the kernels that run in them.
namespace hangtrap {

/// Warps of one kernel that are at the same instruction or source line.
struct WarpGroup {
  uint64_t count = 0;
  ProgramText function;
  PathText file;
  std::optional<int> line;
  /// The program counter, relative to the start of `function`.
  std::optional<Address> offset;
  bool is_at_barrier = false;
  /// The index (x, y, z) of the first block that has such warps, and the number of blocks that have them.
  std::vector<uint64_t> first_block;
  uint64_t block_count = 0;
  /// The exception that these warps raised.
  SystemText exception;
};
BOOST_DESCRIBE_STRUCT(WarpGroup, (),
                      (count, function, file, line, offset, is_at_barrier, first_block, block_count,
                       exception))

/// An event or signal that a command waits for.
struct AwaitedEvent {
  Address handle{};
  /// The queue and the command that signal it.
  std::optional<uint64_t> queue_id;
  std::optional<uint64_t> command_index;
  /// The current value of an HSA signal.
  std::optional<int64_t> value;
  /// The event is one that the host must set, and the program has not set it.
  bool is_unset_user_event = false;
  std::optional<SourceLocation> creation_site;
};
BOOST_DESCRIBE_STRUCT(AwaitedEvent, (),
                      (handle, queue_id, command_index, value, is_unset_user_event, creation_site))

/// `blocked` waits for an event, and `queued` for the commands before it.
BOOST_DEFINE_ENUM_CLASS(CommandState, unknown, completed, running, blocked, queued)

struct QueueCommand {
  /// The number of commands that were submitted to the queue before it.
  uint64_t index = 0;
  /// "kernel", "copy", "fill", "barrier", "graph" and so on.
  SystemText command;
  CommandState state = CommandState::unknown;
  ProgramText kernel;
  /// The number of blocks or work-groups, and the size of one, in each dimension.
  std::vector<uint64_t> grid;
  std::vector<uint64_t> block;
  /// The thread that submitted it, and the program's innermost frame at that time.
  std::optional<pid_t> thread;
  std::optional<SourceLocation> launch_site;
  std::vector<AwaitedEvent> awaited_events;
  /// The current value of its HSA completion signal.
  std::optional<int64_t> signal_value;
};
BOOST_DESCRIBE_STRUCT(QueueCommand, (),
                      (index, command, state, kernel, grid, block, thread, launch_site, awaited_events,
                       signal_value))

/// Where the state of a queue was read: in the --record buffer, in the process's AQL queue, or in a GPU core.
BOOST_DEFINE_ENUM_CLASS(QueueSource, recording, memory, core)

struct GpuQueue {
  /// The name in its GpuApiDescriptor.
  SystemText api;
  QueueSource source = QueueSource::recording;
  pid_t pid = 0;
  /// Unique within the process and the API.
  uint64_t id = 0;
  std::optional<uint32_t> device;
  /// Numbers of commands.
  std::optional<uint64_t> submitted;
  std::optional<uint64_t> completed;
  /// Whether a command completed between two reads.
  std::optional<bool> is_advancing;
  /// `command` and `kernel` are those of the oldest incomplete command, and `duration` is how long it has
  /// been the oldest.
  SystemText command;
  ProgramText kernel;
  std::optional<Duration> duration;
  /// The longest duration of that kernel in healthy execution.
  std::optional<Duration> healthy_duration;
  /// A few commands around the oldest incomplete one, in order.
  std::vector<QueueCommand> commands;
  std::vector<WarpGroup> warps;
  /// The threads that are in a call that waits for this queue.
  std::vector<pid_t> waiting_threads;
};
BOOST_DESCRIBE_STRUCT(GpuQueue, (),
                      (api, source, pid, id, device, submitted, completed, is_advancing, command, kernel,
                       duration, healthy_duration, commands, warps, waiting_threads))

}  // namespace hangtrap
