#pragma once

#include <map>

#include "analysis/failures/launcher_report_parser.hpp"

namespace hangtrap::analysis {

/// Parses a line such as `  File "train.py", line 31, in step`.
std::optional<SourceLocation> parse_python_frame(std::string_view line);

/// Parses a line such as "ValueError: loss is NaN".
std::optional<ReportedFailure> parse_python_exception(std::string_view line);

/// Replaces `location` with `inner_frame`, unless only `location` is in the user's own code.
void update_raising_location(std::optional<SourceLocation>& location, SourceLocation inner_frame);

/// Finds the exception that ended a Python program, or the first rank of a parallel job.
class PythonTracebackParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {
      "Traceback (most recent call last):", "The above exception was the direct cause",
      "During handling of the above exception", "-- Process "};

  void parse_line(std::string_view line);
  bool needs_every_line() const { return open_traceback_count_ != 0; }

  /// Returns the exception that ended the main thread, or else another thread or a multiprocessing child.
  /// For a parallel job, it is that of the first failed rank; if that rank raised none, the result has only
  /// the rank and its status.
  std::optional<ReportedFailure> find_uncaught_exception(const LauncherReportParser& launcher = {}) const;
  /// Returns the exception that was printed last, which the program may have handled.
  const std::optional<ReportedFailure>& find_last_exception() const { return last_exception_; }

 private:
  /// Where an exception stopped propagating, in increasing order of relevance.
  enum class Scope { handler, thread, main_thread };
  /// How a traceback relates to the one before it. `original` is the exception that the one before it wraps.
  enum class Link { none, chained, original, group_member };

  struct Exception {
    ReportedFailure failure;
    Scope scope = Scope::handler;
    /// Orders the exceptions of all streams. Linked exceptions have the same number.
    uint64_t sequence_number = 0;
    bool is_peer_loss = false;

    /// The exception with the greater value explains more.
    std::pair<bool, Scope> get_relevance() const { return {!is_peer_loss, scope}; }
  };

  /// The lines that have the same rank prefix.
  struct Stream {
    std::optional<Exception> open_traceback;
    size_t line_count = 0;
    /// Tracebacks of other ranks that started inside `open_traceback`.
    size_t interleaved_count = 0;
    bool is_group = false;
    bool is_explicit_raise = false;
    Link link = Link::none;
    Exception previous;
    std::optional<Exception> first_uncaught, last_uncaught;
  };

  void parse_traceback_line(Stream& stream, std::string_view line);
  void finish_traceback(Stream& stream, ReportedFailure failure);

  std::map<std::string, Stream, std::less<>> streams_;
  size_t open_traceback_count_ = 0;
  uint64_t exception_count_ = 0;
  /// torchrun reported that a rank failed.
  bool has_failed_rank_ = false;
  std::optional<ReportedFailure> last_exception_;
};

}  // namespace hangtrap::analysis
