#pragma once

#include <functional>
#include <string>

#include "os/concurrency/deadline.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// A pipe from a run to hangtrap. Frequent small writes are read in batches, which keeps monitoring cheap.
class RunPipeReader {
 public:
  RunPipeReader();

  int get_writer() const { return pipe_.writer.get(); }
  int get_reader() const { return pipe_.reader.get(); }
  void close_writer() { pipe_.writer = {}; }
  /// Returns a path through which any process of this user can open the write end.
  std::string get_path() const;

  /// Returns the entry to poll. While reading is paused, lowers `deadline` to the end of the pause.
  pollfd make_poll_entry(Deadline& deadline) const;
  /// Passes the available data to `consume` without blocking; at most one pipe capacity.
  void read_available(const std::function<void(std::string_view)>& consume);

 private:
  os::Pipe pipe_;
  Deadline paused_until_;
  bool is_enlarged_ = false;
  bool is_at_eof_ = false;
};

}  // namespace hangtrap::harness
