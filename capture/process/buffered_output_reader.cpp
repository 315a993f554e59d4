#include "capture/process/buffered_output_reader.hpp"

#include <sys/stat.h>

#include <cstdio>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_output_read_size = 64 * os::KiB;
constexpr size_t max_buffered_process_count = 128;

// glibc's FILE and libstdc++'s streambuf both store the start and end of their unflushed text at this offset.
constexpr uint64_t write_pointers_offset = offsetof(FILE, _IO_write_base);
// The offset of the streambuf pointer within std::cout.
constexpr uint64_t streambuf_offset = 240;

std::string read_stream_buffer(const os::ProcessMemory& memory, uint64_t stream) {
  if (stream == 0) return {};
  using AddressRange = std::array<uint64_t, 2>;
  const auto [start, end] =
      memory.read_value<AddressRange>(stream + write_pointers_offset).value_or(AddressRange{});
  if (end <= start || end - start > 1024 * os::MiB) return {};
  const uint64_t size = std::min(end - start, max_output_read_size);
  return memory.read_bytes(end - size, size);
}

}  // namespace

bool BufferedOutputReader::needs_buffer_lookup(pid_t process) const {
  constexpr int max_attempt_count = 4;
  if (!blocked_state_.expired()) return false;
  const auto found = state_->buffers.find(process);
  if (found == state_->buffers.end()) return state_->buffers.size() < max_buffered_process_count;
  return (found->second.stdio == 0 || found->second.is_python_stdout_missing ||
          found->second.are_fortran_units_missing) &&
         found->second.attempt_count < max_attempt_count;
}

void BufferedOutputReader::locate_buffers(const CapturedProcess& captured) {
  Buffers& buffers = state_->buffers[captured.raw.pid];
  ++buffers.attempt_count;
  buffers.memory = captured.memory;
  if (!captured.memory) return;
  const symbolizer::ProcessImage image{captured.raw.live_thread,
                                       os::parse_maps(captured.raw.memory_info.maps), captured.memory};
  const std::vector<uint64_t> found = symbolizer_.find_variables(
      image, {"_IO_2_1_stdout_", "_ZSt4cout", "_PyRuntime", "Py_Version", FortranUnits::root_symbol});
  buffers.stdio = found[0];
  buffers.iostream = found[1];
  if (found[4] != 0 || FortranUnits::is_library_loaded(image.maps)) {
    buffers.fortran = os::run_with_timeout(1s, [=] {
                        return FortranUnits::find_in_process(image, found[4]);
                      }).value_or(std::nullopt);
    buffers.are_fortran_units_missing = !buffers.fortran;
  }
  if (found[2] == 0) return;
  buffers.python = os::run_with_timeout(1s, [=] {
                     return symbolizer::PythonStdout::find_in_process(image, found[2], found[3]);
                   }).value_or(std::nullopt);
  buffers.is_python_stdout_missing = !buffers.python;
}

void BufferedOutputReader::State::read_buffers(pid_t process, OutputUpdate& update) {
  const auto found = buffers.find(process);
  if (found == buffers.end() || !found->second.memory) return;
  Buffers& process_buffers = found->second;
  const os::ProcessMemory& memory = *process_buffers.memory;
  // After an exec the descriptor reads nothing, and the buffers have to be located again.
  char byte = 0;
  if (const auto byte_count = memory.read_into(process_buffers.stdio, {&byte, 1});
      byte_count && *byte_count == 0) {
    buffers.erase(found);
    return;
  }
  const auto streambuf =
      process_buffers.iostream != 0
          ? memory.read_value<uint64_t>(process_buffers.iostream + streambuf_offset).value_or(0)
          : 0;
  const std::string content =
      read_stream_buffer(memory, process_buffers.stdio) + read_stream_buffer(memory, streambuf) +
      (process_buffers.fortran ? process_buffers.fortran->read_unflushed_text(memory, max_output_read_size)
                               : "") +
      (process_buffers.python ? process_buffers.python->read_unflushed_text(max_output_read_size) : "");
  const std::string added =
      content.substr(content.starts_with(process_buffers.content) ? process_buffers.content.size() : 0);
  if (!added.empty()) update.added[std::to_string(process)] = added;
  update.unflushed += content;
  process_buffers.content = content;
}

bool BufferedOutputReader::State::read_file(const std::string& path, OutputUpdate& update) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  update.has_files = true;
  const std::string source = fmt::format("{}:{}", status.st_dev, status.st_ino);
  const auto size = static_cast<uint64_t>(status.st_size);
  const uint64_t previous_size = std::exchange(file_sizes[source], size);
  const uint64_t read_size =
      std::min(size < previous_size ? size : size - previous_size, max_output_read_size);
  const auto file = read_size != 0 ? os::open_regular_file(path) : os::Result<os::FileDescriptor>();
  update.file_growth += size - std::min(size, previous_size);
  if (!file || read_size == 0) return true;
  if (const auto text = os::read_at(file->get(), size - read_size, read_size)) update.added[source] = *text;
  return true;
}

BufferedOutputReader::OutputUpdate BufferedOutputReader::read_output(const std::vector<pid_t>& processes) {
  if (!blocked_state_.expired()) return {};
  auto update = os::run_with_timeout(2s, [processes, state = state_] {
    std::erase_if(state->buffers,
                  [&](const auto& entry) { return std::ranges::count(processes, entry.first) == 0; });
    OutputUpdate result;
    for (const pid_t process : processes) {
      state->read_buffers(process, result);
      if (state->read_file(os::make_proc_path(process, "fd/1"), result)) result.stdout_is_a_file = true;
      state->read_file(os::make_proc_path(process, "fd/2"), result);
    }
    return result;
  });
  if (!update) blocked_state_ = std::exchange(state_, std::make_shared<State>());
  return update.value_or(OutputUpdate{});
}

}  // namespace hangtrap::capture
