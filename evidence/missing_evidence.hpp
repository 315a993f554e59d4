#pragma once

#include <sys/types.h>

#include "evidence/classified_text.hpp"
#include "evidence/reflection.hpp"

namespace hangtrap {

/// The kinds of missing evidence that affect the analysis or the retention of a run.
BOOST_DEFINE_ENUM_CLASS(EvidenceLoss, snapshot, crash_stacks, runs)

/// Evidence that could not be captured. `item` and `reason` are fixed phrases; a file name goes in
/// `location`.
struct MissingEvidence {
  SystemText item;
  SystemText reason;
  std::optional<pid_t> pid;
  std::vector<pid_t> threads;
  PathText location;
  std::optional<EvidenceLoss> loss;
};
BOOST_DESCRIBE_STRUCT(MissingEvidence, (), (item, reason, pid, threads, location, loss))
HANGTRAP_STORED_NAME(&MissingEvidence::item, "what")
HANGTRAP_STORED_NAME(&MissingEvidence::reason, "why")
HANGTRAP_STORED_NAME(&MissingEvidence::location, "where")

inline bool has_loss(const std::vector<MissingEvidence>& entries, EvidenceLoss loss) {
  return std::ranges::any_of(entries, [&](const MissingEvidence& entry) { return entry.loss == loss; });
}

/// Appends `entry`, or merges its threads into an existing entry that is otherwise equal.
inline void add_missing_evidence(std::vector<MissingEvidence>& entries, MissingEvidence entry) {
  const auto duplicate = std::ranges::find_if(entries, [&](const MissingEvidence& existing) {
    return existing.item == entry.item && existing.reason == entry.reason && existing.pid == entry.pid &&
           existing.location == entry.location;
  });
  if (duplicate == entries.end()) return entries.push_back(std::move(entry));
  for (const pid_t thread : entry.threads) {
    const auto position = std::ranges::lower_bound(duplicate->threads, thread);
    if (position == duplicate->threads.end() || *position != thread)
      duplicate->threads.insert(position, thread);
  }
}

}  // namespace hangtrap
