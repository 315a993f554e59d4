#include "capture/system/kernel_log_reader.hpp"

#include <sys/stat.h>
#include <boost/algorithm/string/replace.hpp>

#include "analysis/kernel_log.hpp"
#include "capture/system/kernel_log_formats.hpp"
#include "capture/system/kernel_log_limit.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration kernel_log_read_timeout = 1s;

/// pstore keeps its records until they are deleted, and they have no boot id. A record's modification time is
/// the time of its panic.
bool is_record_of_shutdown(const std::string& path, Timestamp last_alive) {
  constexpr Duration max_clock_skew = 1min;
  // A machine can be unresponsive for a while before it panics.
  constexpr Duration max_panic_delay = 30min;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return false;
  const Timestamp written{std::chrono::seconds(status.st_mtime)};
  return written >= last_alive - max_clock_skew && written <= last_alive + max_panic_delay;
}

}  // namespace

std::vector<KernelLogLine> read_boot_kernel_log(const std::string& boot_id, Timestamp last_alive,
                                                const std::string& sysroot, const analysis::Rules& rules) {
  const std::vector<std::string> environment = os::get_current_environment();
  std::vector<KernelLogRecord> records;
  if (const auto program = os::find_executable("journalctl", environment)) {
    os::Command command{*program,
                        {"journalctl", "--quiet", "--no-pager", "--output=export", "--lines=1000",
                         "_TRANSPORT=kernel", "_BOOT_ID=" + boost::replace_all_copy(boot_id, "-", "")},
                        environment};
    if (!sysroot.empty()) command.arguments.push_back("--root=" + sysroot);
    if (const auto output = os::run_helper(command, make_deadline(8s), 4 * os::MiB))
      records = parse_journal_export(output->text);
  }
  // A panic message seldom reaches the disk, but the firmware can preserve it in pstore.
  const auto pstore_log = os::run_with_timeout(2s, [store = sysroot + "/sys/fs/pstore/", last_alive] {
    std::string content;
    for (const std::string& name : os::list_directory(store)) {
      const auto part = name.starts_with("dmesg-") && is_record_of_shutdown(store + name, last_alive)
                            ? os::read_file(store + name, 64 * os::KiB)
                            : std::string();
      if (part) content += *part + '\n';
    }
    return content;
  });
  std::ranges::move(parse_pstore_log(pstore_log.value_or("")), std::back_inserter(records));
  std::vector<KernelLogLine> lines;
  lines.reserve(records.size());
  for (const KernelLogRecord& record : records)
    lines.push_back(analysis::classify_kernel_log_line(record.text, record.level, rules));
  limit_kernel_log(lines);
  return lines;
}

KernelLogReader::KernelLogReader(const std::string& sysroot, const analysis::Rules& rules)
    : rules_(rules), file_(::open((sysroot + "/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (file_) return;
  open_error_ = {"kernel log", os::is_permission_error(os::get_last_error())
                                   ? "needs root, or sysctl kernel.dmesg_restrict=0"
                                   : "there is no /dev/kmsg, as in most containers"};
}

void KernelLogReader::skip_to_end() {
  ::lseek(file_.get(), 0, SEEK_END);
}

void KernelLogReader::read_new_lines(std::vector<KernelLogLine>& lines, Duration not_before) {
  char chunk[16 * os::KiB];
  for (const Deadline deadline = make_deadline(kernel_log_read_timeout); file_;) {
    const ssize_t size = ::read(file_.get(), chunk, sizeof chunk);
    const bool is_overrun = size < 0 && errno == EPIPE;
    if (size <= 0 && !is_overrun) break;
    if (is_overrun) {
      read_error_ = {"part of the kernel log", "the kernel overwrote it before it was read"};
    } else {
      partial_line_.append(chunk, static_cast<size_t>(size));
    }
    const size_t complete_size =
        partial_line_.size() > 2 * sizeof chunk ? partial_line_.size() : partial_line_.rfind('\n') + 1;
    for (std::string_view rest(partial_line_.data(), complete_size); !rest.empty();) {
      const auto record = parse_kmsg_line(os::take_until(rest, '\n'));
      if (record && !record->text.empty() && (!record->time || *record->time >= not_before))
        lines.push_back(analysis::classify_kernel_log_line(record->text, record->level, rules_));
    }
    partial_line_.erase(0, complete_size);
    if (lines.size() > 4 * max_kernel_log_line_count) limit_kernel_log(lines);
    if (Clock::now() >= deadline) {
      read_error_ = {"part of the kernel log", "reading timed out before the end of the log"};
      break;
    }
  }
  limit_kernel_log(lines);
}

}  // namespace hangtrap::capture
