#include "evidence/journal_reader.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <map>

#include "evidence/json.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap {
namespace {

constexpr size_t max_journal_line_length = 16 * os::MiB;
constexpr size_t max_unfinished_run_count = 4096;

os::FileDescriptor open_journal(const OutputDirectory& output_directory, unsigned session_number) {
  auto journal = os::open_regular_file(output_directory.get_journal_path(session_number));
  if (!journal)
    throw std::system_error(journal.error(),
                            "cannot read " + output_directory.get_journal_path(session_number));
  return std::move(*journal);
}

template <class T>
std::optional<T> try_parse_json(std::string_view text) {
  try {
    return from_json_text<T>(text);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

CampaignSession read_session(const OutputDirectory& output_directory, unsigned number) {
  const os::FileDescriptor journal = open_journal(output_directory, number);
  // Test the lock before reading the SessionResult, which is written while the lock is held.
  const bool is_locked = ::flock(journal.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  const std::string start = os::read_at(journal.get(), 0, 64 * os::KiB).value();
  const auto session_result = os::open_regular_file(output_directory.get_session_result_path(number));
  CampaignSession session{
      number, try_parse_json<JournalHeader>(start.substr(0, start.find('\n'))).value_or(JournalHeader{}),
      is_locked,
      session_result ? try_parse_json<SessionResult>(
                           os::read_at(session_result->get(), 0, max_journal_line_length).value())
                     : std::nullopt};
  if (session.header.node.empty()) session.header.node = std::string(session.header.host);
  struct stat status {};
  ::fstat(journal.get(), &status);
  const bool is_on_other_host = session.header.host != os::get_host_name() &&
                                session.header.boot_id != os::read_boot_id(session.header.sysroot);
  session.modification_time = Timestamp(std::chrono::seconds(status.st_mtime));
  const auto time_since_modification = get_current_timestamp() - session.modification_time;
  if (is_on_other_host && !session.result &&
      time_since_modification < (start.empty() ? 2s : 4 * journal_touch_interval))
    session.is_live = true;
  return session;
}

/// Calls `visit` for each complete line of `file`. Returns the text after the last newline.
template <class Visit>
std::string for_each_line(int file, Visit visit) {
  std::string buffer(os::MiB, '\0');
  size_t buffered_size = 0;
  for (ssize_t bytes_read = 0;
       (bytes_read = ::read(file, buffer.data() + buffered_size, buffer.size() - buffered_size)) != 0;) {
    if (bytes_read < 0) throw std::system_error(os::get_last_error(), "cannot read a journal");
    std::string_view rest(buffer.data(), buffered_size + static_cast<size_t>(bytes_read));
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1))
      visit(rest.substr(0, end));
    buffered_size = rest.size() < max_journal_line_length ? rest.size() : 1;
    std::memmove(buffer.data(), rest.data(), buffered_size);
    if (buffered_size == buffer.size()) buffer.resize(2 * buffered_size);
  }
  return buffer.substr(0, buffered_size);
}

/// Returns the run number if `line` is a start record. Half of all lines are start records that a later line
/// supersedes, so they are fully parsed only if none does.
std::optional<uint64_t> parse_unfinished_run_number(std::string_view line) {
  constexpr std::string_view key = R"("number":)";
  constexpr std::string_view lost = R"("outcome":"lost")";
  const size_t number = line.find(key);
  if (number == std::string_view::npos || !line.ends_with('}') ||
      ::memmem(line.data(), line.size(), lost.data(), lost.size()) == nullptr)
    return std::nullopt;
  line.remove_prefix(number + key.size());
  return os::parse_integer<uint64_t>(os::take_until(line, ','));
}

}  // namespace

std::vector<CampaignSession> list_sessions(const OutputDirectory& output_directory) {
  std::vector<CampaignSession> sessions;
  for (const std::string& name : os::list_directory(output_directory.get_journal_directory())) {
    const auto number = os::parse_integer<unsigned>(name.substr(0, name.find('.')));
    if (number && name == fmt::format("{}.jsonl", *number))
      sessions.push_back(read_session(output_directory, *number));
  }
  std::ranges::sort(sessions, {}, &CampaignSession::number);
  return sessions;
}

void for_each_run(const OutputDirectory& output_directory, const CampaignSession& session,
                  size_t configuration_count, const std::function<void(Run&)>& visit,
                  std::vector<MissingEvidence>& missing_evidence) {
  const auto report_lost_runs = [&](const char* reason) {
    add_missing_evidence(missing_evidence, {.item = "some runs",
                                            .reason = reason,
                                            .location = fmt::format("journal/{}.jsonl", session.number),
                                            .loss = EvidenceLoss::runs});
  };
  const auto parse_run = [&](std::string_view line) {
    std::optional<Run> run = try_parse_json<Run>(line);
    if (run && (run->configuration >= configuration_count || run->number == 0)) run.reset();
    if (!run) report_lost_runs("a journal line is damaged or truncated");
    return run;
  };

  uint64_t run_count = 0;
  uint64_t unfinished_count = 0;
  std::map<uint64_t, std::string> unfinished_runs;
  const auto flush_oldest_unfinished = [&] {
    if (std::optional<Run> run = parse_run(unfinished_runs.extract(unfinished_runs.begin()).mapped())) {
      run->node_rebooted = session.result && session.result->stop_reason == StopReason::node_rebooted;
      if (run->node_rebooted) run->kernel_log = session.result->kernel_log;
      ++run_count;
      ++unfinished_count;
      visit(*run);
    }
  };
  bool is_header = true;
  const auto process_line = [&](std::string_view line) {
    // A power failure can leave zeros where a block never reached the disk.
    if (line.find('\0') != std::string_view::npos) line.remove_prefix(line.rfind('\0') + 1);
    line = os::trim_whitespace(line);
    // If the header has been deleted, the first line is a run record.
    if (line.empty() || (std::exchange(is_header, false) && !session.header.host.empty())) return;
    if (const auto number = parse_unfinished_run_number(line)) {
      unfinished_runs[*number] = line;
    } else if (std::optional<Run> run = parse_run(line); run && run->outcome == Outcome::lost) {
      unfinished_runs[run->number] = line;
    } else if (run) {
      unfinished_runs.erase(run->number);
      ++run_count;
      visit(*run);
    }
    if (unfinished_runs.size() > max_unfinished_run_count) flush_oldest_unfinished();
  };
  const std::string partial_line =
      for_each_line(open_journal(output_directory, session.number).get(), process_line);
  if (session.is_live) return;
  process_line(partial_line);
  while (!unfinished_runs.empty()) flush_oldest_unfinished();
  const std::optional<SessionResult>& session_result = session.result;
  // A session that completed has written an end record for every run.
  const bool lacks_lines =
      session_result && (run_count < session_result->run_count.value_or(0) ||
                         (session_result->stop_reason == StopReason::done && unfinished_count != 0));
  if (is_header) report_lost_runs("the journal is empty");
  if (!is_header && lacks_lines) report_lost_runs("lines are missing from the journal");
}

std::set<unsigned> list_session_numbers(const OutputDirectory& output_directory) {
  std::set<unsigned> session_numbers;
  for (const std::string& directory :
       {output_directory.get_journal_directory(), output_directory.get_runs_directory()}) {
    for (const std::string& name : os::list_directory(directory))
      session_numbers.insert(
          os::parse_integer<unsigned>(name.substr(0, name.find_first_of(".-"))).value_or(0));
  }
  session_numbers.erase(0);
  return session_numbers;
}

void check_journals_exist(const OutputDirectory& output_directory,
                          const std::vector<CampaignSession>& sessions,
                          std::vector<MissingEvidence>& missing_evidence) {
  std::set<unsigned> session_numbers = list_session_numbers(output_directory);
  // Sessions are numbered consecutively from 1.
  for (const CampaignSession& session : sessions) session_numbers.insert(std::max(session.number, 2U) - 1);
  for (const unsigned session_number : session_numbers) {
    if (!std::ranges::binary_search(sessions, session_number, {}, &CampaignSession::number))
      add_missing_evidence(missing_evidence, {.item = "some runs",
                                              .reason = "the journal is missing",
                                              .location = fmt::format("journal/{}.jsonl", session_number),
                                              .loss = EvidenceLoss::runs});
  }
}

}  // namespace hangtrap
