#include "harness/storage/journal.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "evidence/journal_reader.hpp"
#include "evidence/json.hpp"

namespace hangtrap::harness {
namespace {

constexpr off_t journal_size_per_run = 4 * os::KiB;

}  // namespace

Journal::Journal(const OutputDirectory& output_directory, unsigned session_number,
                 const JournalHeader& header, unsigned job_count)
    : preallocation_size_(job_count * journal_size_per_run),
      path_(output_directory.get_journal_path(session_number)),
      result_path_(output_directory.get_session_result_path(session_number)) {
  if (::access(path_.c_str(), F_OK) == 0)
    throw std::runtime_error(output_directory.get_path() + " has just been resumed by another hangtrap");
  file_->descriptor = os::create_new_file(path_);
  // The lock tells readers that the last run is still active, not lost. A reader holds it only briefly.
  for (const Deadline deadline = make_deadline(2s);
       ::flock(file_->descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
       Clock::now() < deadline;)
    std::this_thread::sleep_for(1ms);
  try {
    write_line(to_json_line(header));
  } catch (const std::system_error&) {
    ::unlink(path_.c_str());
    throw;
  }
  // Without these paths, the journal would be unusable after a power failure.
  std::thread([file = file_, related_paths = std::array{
                                 output_directory.get_campaign_path(), output_directory.get_plan_path(),
                                 output_directory.get_journal_directory(), output_directory.get_path()}] {
    os::sync_paths(related_paths);
    file->run_sync_loop();
  }).detach();
}

Journal::~Journal() {
  ::flock(file_->descriptor.get(), LOCK_UN);
  const std::lock_guard lock(file_->mutex);
  file_->is_closed = true;
  file_->changed.notify_all();
}

void Journal::File::run_sync_loop() {
  std::unique_lock lock(mutex);
  for (Deadline next_touch_time = make_deadline(journal_touch_interval); !is_closed;) {
    changed.wait_for(lock, 1s, [&] { return is_sync_requested || is_closed; });
    is_sync_requested = false;
    const off_t written = size;
    lock.unlock();
    if (written != synced_size) ::fdatasync(descriptor.get());
    if (Clock::now() >= next_touch_time) {
      ::futimens(descriptor.get(), nullptr);
      next_touch_time = make_deadline(journal_touch_interval);
    }
    lock.lock();
    synced_size = written;
    changed.notify_all();
  }
}

void Journal::write_line(std::string_view line) {
  const std::lock_guard lock(file_->mutex);
  try {
    os::write_all(file_->descriptor.get(), line, path_);
    file_->size += std::ssize(line);
  } catch (const std::system_error&) {
    truncate_to_size();
    throw;
  }
}

void Journal::truncate_to_size() {
  [[maybe_unused]] const int status = ::ftruncate(file_->descriptor.get(), file_->size);
  file_->allocated_size = 0;
}

void Journal::preallocate_space() {
  const std::lock_guard lock(file_->mutex);
  if (file_->size + preallocation_size_ <= file_->allocated_size) return;
  // The process that filled the disk can take the reserved space once it is released, but not these blocks.
  if (::fallocate(file_->descriptor.get(), FALLOC_FL_KEEP_SIZE, file_->size, 2 * preallocation_size_) != 0 &&
      (errno == ENOSPC || errno == EDQUOT))
    throw std::system_error(os::get_last_error(), "cannot write " + path_);
  file_->allocated_size = file_->size + 2 * preallocation_size_;
}

void Journal::append_start(const Run& run) {
  preallocate_space();
  append(run);
  const std::lock_guard lock(file_->mutex);
  ++file_->run_count;
}

void Journal::append(const Run& run) {
  write_line(to_json_line(run));
}

void Journal::request_sync() {
  const std::lock_guard lock(file_->mutex);
  file_->is_sync_requested = true;
  file_->changed.notify_all();
}

void Journal::close(SessionResult result) {
  request_sync();
  std::unique_lock lock(file_->mutex);
  truncate_to_size();
  result.run_count = file_->run_count;
  os::replace_file(result_path_, to_json_line(result));
  file_->changed.wait_for(lock, 5s, [&] { return file_->synced_size == file_->size; });
}

}  // namespace hangtrap::harness
