#include "os/files/temporary_files.hpp"

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

/// Includes the host name, because a process id is only meaningful on its own host.
const std::string& get_temporary_file_marker() {
  static const std::string text = ".hangtrap-draft-" + get_host_name() + '-';
  return text;
}

}  // namespace

std::string make_temporary_file_template(const std::string& path) {
  return path + get_temporary_file_marker() + std::to_string(::getpid()) + "-XXXXXX";
}

void remove_stale_temporary_files(const std::string& directory) {
  const std::string prefix = directory + '/';
  for (const std::string& name : list_directory(directory)) {
    const size_t marker_offset = name.rfind(get_temporary_file_marker());
    if (marker_offset == std::string::npos) continue;
    std::string_view rest = std::string_view(name).substr(marker_offset + get_temporary_file_marker().size());
    const auto writer_pid = parse_integer<pid_t>(take_until(rest, '-'));
    if (writer_pid && rest.size() == 6 &&
        run_with_timeout(1s, [pid = *writer_pid] { return find_live_thread(pid); }) == 0)
      ::unlink((prefix + name).c_str());
  }
}

}  // namespace hangtrap::os
