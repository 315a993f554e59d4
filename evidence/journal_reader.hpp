#pragma once

#include <functional>
#include <set>

#include "evidence/output_directory.hpp"

namespace hangtrap {

/// A session updates its journal's modification time at this interval, for readers on a node that cannot see
/// its lock.
constexpr Duration journal_touch_interval = 15s;

/// The part of a campaign that one `run` or `resume` command executed.
struct CampaignSession {
  unsigned number = 0;
  JournalHeader header;
  bool is_live = false;
  std::optional<SessionResult> result;
  /// The journal's modification time: when the session was last known to be alive.
  Timestamp modification_time{};
};

std::vector<CampaignSession> list_sessions(const OutputDirectory& output_directory);

/// Calls `visit` once for each run, in order of completion, without loading all runs into memory. Skips runs
/// that are in progress. Reports unreadable lines in `missing_evidence`.
void for_each_run(const OutputDirectory& output_directory, const CampaignSession& session,
                  size_t configuration_count, const std::function<void(Run&)>& visit,
                  std::vector<MissingEvidence>& missing_evidence);

/// Returns the numbers of the sessions that have any file in `output_directory`.
std::set<unsigned> list_session_numbers(const OutputDirectory& output_directory);

/// Adds to `missing_evidence` each session that has other files, or a successor, but no journal.
void check_journals_exist(const OutputDirectory& output_directory,
                          const std::vector<CampaignSession>& sessions,
                          std::vector<MissingEvidence>& missing_evidence);

}  // namespace hangtrap
