#pragma once

#include "harness/storage/output_log.hpp"

namespace hangtrap::harness {

/// The file of a run's output. It is created by the first update. Every call can block.
class OutputLogFile {
 public:
  explicit OutputLogFile(std::string path) : path_(std::move(path)) {}

  /// After a failure, updates are dropped.
  void apply_update(const OutputLog::Update& update);
  /// Appends `output_tail` after an out-of-space failure, once some space has been freed.
  void append_after_failure(std::string_view output_tail);
  void remove_file() const;
  std::error_code get_failure() const { return failure_; }

 private:
  std::string path_;
  os::FileDescriptor file_;
  std::error_code failure_;
};

}  // namespace hangtrap::harness
