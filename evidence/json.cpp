#include "evidence/json.hpp"

#include "evidence/campaign.hpp"
#include "evidence/json_serialization.hpp"
#include "evidence/scenario.hpp"

namespace hangtrap {
namespace {

void check_indexes(const Sample& sample) {
  for (const Process& process : sample.processes) {
    for (const Frame& frame : process.frames) {
      if (frame.module && *frame.module >= process.modules.size())
        throw std::runtime_error("a frame's module index is out of range");
    }
    const auto check_stack = [&](const std::vector<uint32_t>& stack) {
      for (const uint32_t frame : stack) {
        if (frame >= process.frames.size()) throw std::runtime_error("a stack's frame index is out of range");
      }
    };
    for (const Thread& thread : process.threads) check_stack(thread.stack);
    for (const AsyncTask& task : process.tasks) {
      check_stack(task.stack);
      for (const uint32_t index : task.awaited_tasks) {
        if (index >= process.tasks.size())
          throw std::runtime_error("an awaited task's index is out of range");
      }
    }
  }
}

}  // namespace

void migrate_record(MissingEvidence& missing_item) {
  if (missing_item.loss) return;
  // These are the texts as they were stored, and must not change with the current messages.
  if (missing_item.item == "a snapshot") missing_item.loss = EvidenceLoss::snapshot;
  if (missing_item.item == "stacks at the crash") missing_item.loss = EvidenceLoss::crash_stacks;
  if (missing_item.item == "some runs") missing_item.loss = EvidenceLoss::runs;
}

void validate_record(const Snapshot& snapshot) {
  if (snapshot.samples.empty()) throw std::runtime_error("no samples");
  std::ranges::for_each(snapshot.samples, check_indexes);
  std::ranges::for_each(snapshot.running_thread_samples, check_indexes);
}

void validate_record(const Campaign& campaign) {
  if (campaign.configurations.empty()) throw std::runtime_error("no configurations");
  for (const Configuration& configuration : campaign.configurations) {
    const bool are_levels_valid = std::ranges::all_of(
        configuration.levels, [&](uint32_t level) { return level < campaign.configurations.size(); });
    if (!are_levels_valid || configuration.levels.size() != campaign.configurations[0].levels.size() ||
        configuration.values.size() < configuration.levels.size())
      throw std::runtime_error("a configuration does not match the campaign's factors");
  }
}

void validate_record(const PostRunState& post_run_state) {
  for (const std::vector<uint32_t>& indexes : post_run_state.loaded_library_indexes) {
    if (!indexes.empty() && std::ranges::max(indexes) >= post_run_state.libraries.size())
      throw std::runtime_error("a library index is out of range");
  }
}

HANGTRAP_STORED_AS_JSON(Snapshot)
HANGTRAP_STORED_AS_JSON(Campaign)
HANGTRAP_STORED_AS_JSON(NodeSummary)
HANGTRAP_STORED_AS_JSON(Run)
HANGTRAP_STORED_AS_JSON(JournalHeader)
HANGTRAP_STORED_AS_JSON(SessionResult)
HANGTRAP_STORED_AS_JSON(SystemState)
HANGTRAP_STORED_AS_JSON(PostRunState)
template Scenario from_json_text(std::string_view);

}  // namespace hangtrap
