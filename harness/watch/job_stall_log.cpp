#include "harness/watch/job_stall_log.hpp"

namespace hangtrap::harness {

std::optional<size_t> JobStallLog::add_stall(const SystemText& signature, Duration job_age) {
  std::vector<size_t> matching_indexes;
  for (size_t index = 0; index < stalls_.size(); ++index) {
    if (stalls_[index].signature == signature) matching_indexes.push_back(index);
  }
  if (stalls_.size() < max_stall_count && matching_indexes.size() < max_count_per_signature) {
    stalls_.push_back({signature});
    return stalls_.size() - 1;
  }
  if (is_rate_limited_ && replacement_time_ && job_age - *replacement_time_ < min_replacement_interval)
    return std::nullopt;
  replacement_time_ = job_age;
  const size_t index = matching_indexes.empty() ? stalls_.size() - 1 : matching_indexes.back();
  stalls_[index] = {signature};
  return index;
}

}  // namespace hangtrap::harness
