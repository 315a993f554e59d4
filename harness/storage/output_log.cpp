#include "harness/storage/output_log.hpp"

#include <fmt/format.h>

namespace hangtrap::harness {
namespace {

/// Bounds the disk traffic caused by oversized output, and the age of the output that is lost if hangtrap is
/// killed.
constexpr Duration replacement_interval = 500ms;

std::string_view get_suffix(std::string_view text, size_t size) {
  return text.substr(text.size() - std::min(size, text.size()));
}

}  // namespace

void OutputLog::append(std::string_view bytes) {
  if (tail_.size() > 3 * max_head_or_tail_size) tail_.erase(0, tail_.size() - max_head_or_tail_size);
  tail_.append(bytes);
  total_size_ += bytes.size();
  if (head_.empty() && total_size_ > max_head_or_tail_size) head_ = tail_.substr(0, max_head_or_tail_size);
}

OutputLog::Update OutputLog::take_append_update() {
  const uint64_t size = total_size_ - std::exchange(taken_size_, total_size_);
  file_size_ += size;
  return {false, std::string(get_suffix(tail_, size))};
}

OutputLog::Update OutputLog::take_replace_update() {
  taken_size_ = total_size_;
  file_size_ = get_size_on_disk();
  next_replacement_ = make_deadline(replacement_interval);
  return {true, fmt::format("{}\n[hangtrap: {} bytes left out]\n{}", head_, total_size_ - get_size_on_disk(),
                            get_suffix(tail_, max_head_or_tail_size))};
}

std::optional<OutputLog::Update> OutputLog::take_update() {
  const uint64_t new_size = total_size_ - taken_size_;
  if (new_size == 0) return std::nullopt;
  if (new_size <= tail_.size() && file_size_ + new_size <= 3 * max_head_or_tail_size)
    return take_append_update();
  return Clock::now() >= next_replacement_ ? std::optional(take_replace_update()) : std::nullopt;
}

std::optional<OutputLog::Update> OutputLog::take_final_update() {
  return is_truncated() ? take_replace_update() : take_update();
}

std::string_view OutputLog::get_output_tail() const {
  return get_suffix(tail_, 32 * os::KiB);
}

}  // namespace hangtrap::harness
