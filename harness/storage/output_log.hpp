#pragma once

#include <optional>
#include <string>

#include "os/concurrency/deadline.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {

/// Buffers a run's output in memory and produces the updates for its log file. Of oversized output it keeps
/// the head and the tail, and states how many bytes were omitted.
class OutputLog {
 public:
  static constexpr size_t max_head_or_tail_size = 4 * os::MiB;

  struct Update {
    /// Otherwise `bytes` are appended.
    bool replaces_file = false;
    std::string bytes;
  };

  void append(std::string_view bytes);
  /// While the run is active, the file can hold up to twice the tail size, so that most updates only append.
  std::optional<Update> take_update();
  std::optional<Update> take_final_update();

  std::string_view get_output_tail() const;
  uint64_t get_size_on_disk() const { return std::min<uint64_t>(total_size_, 2 * max_head_or_tail_size); }
  bool is_truncated() const { return total_size_ > get_size_on_disk(); }

 private:
  Update take_append_update();
  Update take_replace_update();

  /// Set once the output exceeds max_head_or_tail_size.
  std::string head_;
  std::string tail_;
  uint64_t total_size_ = 0;
  /// How much of the output the updates so far have covered, and how much of it is in the file.
  uint64_t taken_size_ = 0;
  uint64_t file_size_ = 0;
  Deadline next_replacement_;
};

}  // namespace hangtrap::harness
