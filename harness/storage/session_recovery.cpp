#include "harness/storage/session_recovery.hpp"

#include "capture/system/kernel_log_reader.hpp"
#include "evidence/journal_reader.hpp"
#include "evidence/json.hpp"
#include "os/files/file_io.hpp"
#include "os/files/temporary_files.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness {

void recover_sessions(const OutputDirectory& output_directory, const analysis::Rules& rules) {
  const std::vector<CampaignSession> sessions = list_sessions(output_directory);
  // The temporary files of a live session in a container would appear stale.
  if (std::ranges::none_of(sessions, &CampaignSession::is_live)) {
    for (const std::string& directory :
         {output_directory.get_path(), output_directory.get_journal_directory(),
          output_directory.get_runs_directory(), output_directory.get_code_directory(),
          output_directory.get_path() + '/' + OutputDirectory::dumps_subdirectory})
      os::remove_stale_temporary_files(directory);
  }
  for (const CampaignSession& session : sessions) {
    const JournalHeader& header = session.header;
    const bool is_this_boot = header.boot_id == os::read_boot_id(header.sysroot);
    if (session.is_live || session.result || header.boot_id.empty() ||
        (!is_this_boot && header.host != os::get_host_name()))
      continue;
    SessionResult result{is_this_boot ? StopReason::killed : StopReason::node_rebooted};
    if (!is_this_boot)
      result.kernel_log =
          capture::read_boot_kernel_log(header.boot_id, session.modification_time, header.sysroot, rules);
    try {
      os::replace_file(output_directory.get_session_result_path(session.number), to_json_line(result));
    } catch (const std::system_error&) {
      // A read-only directory can still be reported on.
    }
  }
}

}  // namespace hangtrap::harness
