#include "harness/run/run_pipe_reader.hpp"

#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t run_pipe_capacity = 1 * os::MiB;
constexpr size_t small_batch_size = 8 * os::KiB;
constexpr Duration read_interval = 20ms;

}  // namespace

RunPipeReader::RunPipeReader() : pipe_(os::make_pipe()) {
  ::fcntl(get_reader(), F_SETFL, O_NONBLOCK);
}

std::string RunPipeReader::get_path() const {
  return os::get_descriptor_path(get_writer());
}

pollfd RunPipeReader::make_poll_entry(Deadline& deadline) const {
  const bool is_paused = Clock::now() < paused_until_;
  if (is_paused) deadline = std::min(deadline, paused_until_);
  return {is_paused || is_at_eof_ ? -1 : get_reader(), POLLIN, 0};
}

void RunPipeReader::read_available(const std::function<void(std::string_view)>& consume) {
  char chunk[64 * os::KiB];
  size_t total_size = 0;
  while (total_size < run_pipe_capacity) {
    const ssize_t size = ::read(get_reader(), chunk, sizeof chunk);
    is_at_eof_ = size == 0;
    if (size <= 0) break;
    total_size += static_cast<size_t>(size);
    consume({chunk, static_cast<size_t>(size)});
  }
  if (total_size == 0) return;
  // The pipe must not fill while reading is paused. If the system rejects the larger size, reading never
  // pauses.
  if (!is_enlarged_) is_enlarged_ = ::fcntl(get_reader(), F_SETPIPE_SZ, run_pipe_capacity) > 0;
  // The first pause is short, which is enough to detect a fast writer.
  const bool was_paused = Clock::now() - paused_until_ < read_interval;
  paused_until_ = is_enlarged_ && total_size < small_batch_size
                      ? make_deadline(was_paused ? read_interval : read_interval / 20)
                      : Deadline();
}

}  // namespace hangtrap::harness
