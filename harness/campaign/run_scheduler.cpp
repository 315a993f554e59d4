#include "harness/campaign/run_scheduler.hpp"

namespace hangtrap::harness {
namespace {

constexpr uint64_t max_initial_skip_count = 10;

}  // namespace

void RunScheduler::restore_run(const Run& run) {
  last_run_number_ = std::max(last_run_number_, run.number);
  ++progress_[run.configuration].scheduled_count;
  record_run_end(run);
}

void RunScheduler::record_run_end(const Run& run) {
  ConfigurationProgress& progress = progress_[run.configuration];
  if (!has_result(run)) {
    --progress.scheduled_count;
  } else if (run.outcome == Outcome::skip) {
    ++progress.skip_count;
  } else {
    progress.has_run = true;
  }
}

bool RunScheduler::is_exhausted(const ConfigurationProgress& progress) const {
  return plan_.runs ? progress.scheduled_count >= *plan_.runs
                    : !progress.has_run && progress.skip_count >= max_initial_skip_count;
}

std::optional<uint32_t> RunScheduler::select_next_in_order(Duration elapsed) const {
  // Without a run count, each configuration gets an equal share of the time limit.
  const auto count = static_cast<uint32_t>(progress_.size());
  const uint32_t first =
      plan_.runs || !plan_.time_limit ? 0 : static_cast<uint32_t>(elapsed * count / *plan_.time_limit);
  for (uint32_t index = first; index < count; ++index) {
    if (!is_exhausted(progress_[index])) return index;
  }
  return std::nullopt;
}

std::optional<uint32_t> RunScheduler::select_next_interleaved() {
  std::erase_if(round_, [&](uint32_t candidate) { return is_exhausted(progress_[candidate]); });
  if (round_.empty()) {
    uint64_t min_scheduled_count = UINT64_MAX;
    for (auto index = static_cast<uint32_t>(progress_.size()); index-- > 0;) {
      if (is_exhausted(progress_[index]) || progress_[index].scheduled_count > min_scheduled_count) continue;
      if (progress_[index].scheduled_count < min_scheduled_count) round_.clear();
      min_scheduled_count = progress_[index].scheduled_count;
      round_.push_back(index);
    }
    // In a fixed order, a fault that occurs every N runs would be attributed to one configuration.
    if (last_run_number_ != 0) std::ranges::shuffle(round_, random_);
  }
  if (round_.empty()) return std::nullopt;
  const uint32_t index = round_.back();
  round_.pop_back();
  return index;
}

std::optional<Run> RunScheduler::schedule_next_run(Duration elapsed) {
  const auto configuration = plan_.in_order ? select_next_in_order(elapsed) : select_next_interleaved();
  if (!configuration) return std::nullopt;
  ++progress_[*configuration].scheduled_count;
  return Run{.number = ++last_run_number_, .configuration = *configuration};
}

}  // namespace hangtrap::harness
