#include "capture/system/dump_copy_wait.hpp"

#include <filesystem>
#include <thread>

#include "evidence/output_directory.hpp"
#include "evidence/partial_dumps.hpp"
#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration dump_growth_timeout = 5s;
constexpr Duration dump_wait_timeout = 5min;

/// Returns the total size of the copies in `dumps_directory` that have neither finished nor failed.
uintmax_t get_active_copy_size(const std::filesystem::path& dumps_directory) {
  uintmax_t total_size = 0;
  for (const std::string& name : os::list_directory(dumps_directory)) {
    std::error_code error;
    if (std::filesystem::file_size(dumps_directory / (name + partial_dump_suffix), error) != 0) continue;
    const uintmax_t size = std::filesystem::file_size(dumps_directory / name, error);
    if (!error) total_size += size;
  }
  return total_size;
}

}  // namespace

void wait_for_dump_copies(const std::string& output_directory, const std::function<bool()>& is_cancelled,
                          const std::function<void()>& on_wait) {
  const auto read_size = [path = output_directory + '/' + OutputDirectory::dumps_subdirectory] {
    return os::run_with_timeout(dump_growth_timeout, [path] { return get_active_copy_size(path); })
        .value_or(0);
  };
  uintmax_t size = read_size();
  if (size == 0) return;
  on_wait();
  const Deadline deadline = make_deadline(dump_wait_timeout);
  for (Deadline growth_deadline = make_deadline(dump_growth_timeout);
       size != 0 && Clock::now() < std::min(deadline, growth_deadline) && !is_cancelled();) {
    std::this_thread::sleep_for(100ms);
    if (const uintmax_t previous_size = std::exchange(size, read_size()); size != previous_size)
      growth_deadline = make_deadline(dump_growth_timeout);
  }
}

}  // namespace hangtrap::capture
