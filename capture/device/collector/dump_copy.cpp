#include "capture/device/collector/dump_copy.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <thread>

#include "evidence/output_directory.hpp"
#include "evidence/partial_dumps.hpp"
#include "os/process/spawn.hpp"

namespace hangtrap::collector {
namespace {

/// The lifetime of amdgpu's devcoredump.
constexpr std::chrono::seconds dump_copy_timeout = 5min;
constexpr Duration dump_start_timeout = 3s;
constexpr Duration dump_completion_timeout = 1s;
constexpr off_t max_dump_size = 256 * os::MiB;

bool has_file(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

/// Returns 0 at the end of the dump, or an errno.
int append_remaining_pages(const std::string& source_path, const std::string& copy_path) {
  const Deadline deadline = make_deadline(dump_copy_timeout);
  const auto source = os::open_for_reading(source_path);
  if (!source) return source.error().value();
  const os::FileDescriptor copy(::open(copy_path.c_str(), O_WRONLY | O_CLOEXEC));
  off_t offset = copy ? ::lseek(copy.get(), 0, SEEK_END) : -1;
  if (offset < 0) return errno;
  for (char page[dump_header_size]; Clock::now() < deadline;) {
    const ssize_t read_size = ::pread(source->get(), page, sizeof page, offset);
    if (read_size <= 0) return read_size == 0 ? 0 : errno;
    if (offset >= max_dump_size) return EFBIG;
    const ssize_t written_size = ::pwrite(copy.get(), page, static_cast<size_t>(read_size), offset);
    if (written_size < 0) return errno;
    offset += written_size;
  }
  return ETIMEDOUT;
}

/// Stores `header`, and starts the detached process unless the copy is complete or in progress. Throws
/// std::system_error.
void start_dump_copy(const std::string& source_path, const std::string& header,
                     const std::string& copy_path) {
  const std::string marker_path = copy_path + partial_dump_suffix;
  const bool is_new = !has_file(copy_path);
  if (header.size() < dump_header_size) return is_new ? os::replace_file(copy_path, header) : void();
  const os::FileDescriptor marker(
      ::open(marker_path.c_str(), O_WRONLY | O_CLOEXEC | (is_new ? O_CREAT : 0), 0600));
  if (!marker && !is_new && errno == ENOENT) return;
  if (!marker) throw std::system_error(os::get_last_error());
  // The detached process inherits the lock. Without lock support, two of them write the same bytes.
  if (::flock(marker.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return;
  if (!has_file(copy_path)) os::replace_file(copy_path, header);
  if (::ftruncate(marker.get(), 0) != 0) throw std::system_error(os::get_last_error());
  const auto child = os::spawn({os::get_installation_directory() + "/hangtrap-collector",
                                {"hangtrap-collector", "dump=" + source_path, "copy=" + copy_path}},
                               {.streams = {-1, marker.get(), -1}, .dies_with_parent = false});
  if (!child) return os::write_all(marker.get(), std::to_string(child.error().value()), marker_path);
  for (const Deadline deadline = make_deadline(dump_completion_timeout);
       has_file(marker_path) && Clock::now() < deadline;)
    std::this_thread::sleep_for(10ms);
}

struct StoredDump {
  DriverDump dump;
  std::error_code error;
};

StoredDump store_dump(const Sysroot& root, const CollectedFile& header, const std::string& output_directory) {
  const std::string entry = header.match.path.substr(0, header.match.path.rfind('/'));
  DriverDump dump{SystemText(header.get_label()),
                  SystemText(header.pci.empty()
                                 ? std::string(os::get_file_name(root.read_link(entry + "/failing_device")))
                                 : header.pci)};
  if (output_directory.empty()) return {dump};
  // The header has the time of the hang, and identifies the dump. The rest can differ between reads, because
  // amdgpu prints its live rings.
  const std::string file = fmt::format("{}/{:016x}.txt", OutputDirectory::dumps_subdirectory,
                                       XXH64(header.content.data(), header.content.size(), 0));
  try {
    ::mkdir((output_directory + '/' + OutputDirectory::dumps_subdirectory).c_str(), 0700);
    start_dump_copy(root.prefix + header.match.path, header.content, output_directory + '/' + file);
  } catch (const std::system_error& error) {
    return {dump, error.code()};
  }
  if (has_file(output_directory + '/' + file)) dump.file = SystemText(file);
  return {dump};
}

}  // namespace

std::vector<DriverDump> collect_dumps(const Sysroot& root, const CollectionTargets& targets,
                                      ReadRisk max_risk, const std::string& output_directory,
                                      std::vector<MissingEvidence>& missing_evidence) {
  std::vector<CollectedFile> headers = read_dump_headers(root, targets, max_risk, missing_evidence);
  std::erase_if(headers, [](const CollectedFile& header) {
    return header.content.empty() || header.content.starts_with("No error state collected");
  });
  const auto results =
      os::map_with_timeout(headers.size(), {dump_start_timeout, headers.size(), headers.size()},
                           [=](size_t index) { return store_dump(root, headers[index], output_directory); });
  std::vector<DriverDump> dumps;
  for (size_t index = 0; index < headers.size(); ++index) {
    const StoredDump stored = results[index].value_or(
        StoredDump{{SystemText(headers[index].get_label()), SystemText(headers[index].pci)},
                   std::make_error_code(std::errc::timed_out)});
    if (stored.error)
      add_missing_evidence(missing_evidence, {stored.dump.description, SystemText("it could not be stored: " +
                                                                                  stored.error.message())});
    dumps.push_back(stored.dump);
  }
  return dumps;
}

void finish_dump_copy(const std::string& source_path, const std::string& copy_path) {
  ::alarm(static_cast<unsigned>((dump_copy_timeout + 10s).count()));
  const std::string marker_path = copy_path + partial_dump_suffix;
  const int error_number = append_remaining_pages(source_path, copy_path);
  if (error_number == 0) return void(::unlink(marker_path.c_str()));
  const std::string text = std::to_string(error_number);
  // On a full disk the marker stays empty, which also marks the copy as partial.
  [[maybe_unused]] const auto written_size = ::write(STDOUT_FILENO, text.data(), text.size());
}

}  // namespace hangtrap::collector
