#include "analysis/failures/python_traceback_parser.hpp"

#include <utility>

#include "analysis/diagnosis/failure_message.hpp"
#include "analysis/python_paths.hpp"
#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_rank_stream_count = 1024;
/// Python prints at most 1000 frames by default, with a few lines each.
constexpr size_t max_traceback_line_count = 10'000;

/// Removes and returns the label that PyTorch, `torchrun --tee`, `mpirun --tag-output` or `srun -l` adds.
std::string_view take_rank_prefix(std::string_view& line) {
  static const Regex rank_prefix(R"(^(\[[\w,]{1,30}\](<\w{1,9}>)?: ?| {0,5}\d{1,6}: ){1,3})");
  const std::string_view prefix = rank_prefix.find_first(line).value_or("");
  line.remove_prefix(prefix.size());
  return os::trim_whitespace(prefix);
}

/// Returns the rank in a prefix that take_rank_prefix has returned.
std::optional<uint32_t> parse_prefix_rank(std::string_view prefix, const LauncherReportParser& launcher) {
  static const Regex pytorch_label(R"(\[rank\d+)");
  static const Regex launcher_label(R"(^\[\d+,\d+|^\d+)");
  std::optional<std::string_view> label = pytorch_label.find_first(prefix);
  // Around torchrun, another launcher's label is the index of a node.
  if (!label && launcher.has_failed_ranks() && !launcher.is_torchrun())
    label = launcher_label.find_first(prefix);
  return label ? os::parse_integer<uint32_t>(label->substr(label->find_last_not_of("0123456789") + 1))
               : std::nullopt;
}

/// Removes the margin that Python prints before the lines of an exception group.
bool remove_group_margin(std::string_view& line) {
  const size_t margin = line.find_first_not_of(' ');
  if (margin == 0 || margin == std::string_view::npos ||
      !(line.substr(margin).starts_with("| ") || line.substr(margin).starts_with("+ Exception Group")))
    return false;
  line.remove_prefix(margin + 2);
  return true;
}

}  // namespace

std::optional<SourceLocation> parse_python_frame(std::string_view line) {
  constexpr std::string_view prefix = "  File \"";
  constexpr std::string_view separator = "\", line ";
  if (!line.starts_with(prefix)) return std::nullopt;
  line.remove_prefix(prefix.size());
  const size_t file_end = line.find(separator);
  if (file_end == std::string_view::npos) return std::nullopt;
  std::string_view rest = line.substr(file_end + separator.size());
  const auto line_number = os::parse_integer<int>(os::take_until(rest, ','));
  if (!line_number) return std::nullopt;
  return SourceLocation{trim_reported_text(find_text_after_last(rest, " in ").value_or("")),
                        trim_reported_text(line.substr(0, file_end)), line_number};
}

std::optional<ReportedFailure> parse_python_exception(std::string_view line) {
  // The type is included in bundles, so accept only a class name.
  static const Regex type_name(R"(([A-Za-z_]\w*\.|<locals>\.)+[A-Za-z_]\w*|_*[A-Z]\w*[a-z]\w*)");
  const std::string_view type = os::take_until(line, ':');
  if (type.size() > max_reported_text_length || !type_name.matches_fully(type)) return std::nullopt;
  return ReportedFailure{.exception_type = std::string(type), .message = trim_reported_text(line)};
}

void update_raising_location(std::optional<SourceLocation>& location, SourceLocation inner_frame) {
  if (!location || is_python_script_path(inner_frame.file) || !is_python_script_path(location->file))
    location = std::move(inner_frame);
}

void PythonTracebackParser::parse_line(std::string_view line) {
  const bool is_header = line.ends_with(markers[0]);
  if (!is_header && streams_.empty()) return;
  const std::string_view prefix = take_rank_prefix(line);
  auto entry = streams_.find(prefix);
  if (entry == streams_.end()) {
    if (!is_header || streams_.size() == max_rank_stream_count) return;
    entry = streams_.try_emplace(std::string(prefix)).first;
  }
  Stream& stream = entry->second;
  const bool has_margin = remove_group_margin(line);
  if (stream.open_traceback) {
    // Ranks without a prefix can print their tracebacks at the same time.
    if (!is_header) return parse_traceback_line(stream, line);
    ++stream.interleaved_count;
  } else if (is_header) {
    if (line.starts_with("Original ")) stream.link = Link::original;
    if (stream.link == Link::group_member && !has_margin) stream.link = Link::none;
    stream.open_traceback = Exception{};
    stream.line_count = 0;
    stream.interleaved_count = 0;
    stream.is_group = line.starts_with("Exception Group ");
    ++open_traceback_count_;
  } else if (line.starts_with(markers[1]) || line.starts_with(markers[2])) {
    stream.link = Link::chained;
  } else if (line.starts_with(markers[3]) && line.ends_with(" terminated with the following error:")) {
    stream.link = Link::original;
  }
}

void PythonTracebackParser::parse_traceback_line(Stream& stream, std::string_view line) {
  Exception& exception = *stream.open_traceback;
  std::optional<SourceLocation>& location = exception.failure.location;
  if (auto frame = parse_python_frame(line)) {
    // A traceback starts at the frame that caught the exception.
    if (!location && (frame->function == "<module>" || frame->function == "_run_module_as_main"))
      exception.scope = Scope::main_thread;
    if (!location && frame->function.starts_with("_bootstrap")) exception.scope = Scope::thread;
    stream.is_explicit_raise = false;
    update_raising_location(location, std::move(*frame));
  } else if (line.starts_with(' ')) {
    stream.is_explicit_raise = stream.is_explicit_raise || line.find(" raise ") != std::string_view::npos ||
                               line.find(" assert ") != std::string_view::npos;
  } else if (auto failure = location ? parse_python_exception(line) : std::nullopt) {
    return finish_traceback(stream, std::move(*failure));
  }
  if (++stream.line_count < max_traceback_line_count) return;
  stream.open_traceback.reset();
  --open_traceback_count_;
}

void PythonTracebackParser::finish_traceback(Stream& stream, ReportedFailure failure) {
  Exception exception = *stream.open_traceback;
  exception.is_peer_loss = is_peer_loss_message(failure.message);
  if (exception.is_peer_loss && stream.interleaved_count != 0) {
    // The traceback stays open for the exception of the rank that caused this one.
    --stream.interleaved_count;
  } else {
    stream.open_traceback.reset();
    --open_traceback_count_;
  }
  const Link link = std::exchange(stream.link, stream.is_group ? Link::group_member : Link::none);
  if (failure.exception_type.ends_with(".ChildFailedError")) {
    has_failed_rank_ = true;
    return;
  }
  // The child's own exception explains more than its exit status.
  if (failure.exception_type == "subprocess.CalledProcessError" && stream.last_uncaught) return;

  failure.location = exception.failure.location;
  // One line can fail for many reasons if it calls native code, or raises a GPU runtime's status.
  if (!stream.is_explicit_raise || failure.exception_type == "RuntimeError")
    failure.signature_detail =
        normalize_failure_message(failure.message.substr(0, failure.message.find(". ")));
  const Exception& previous = stream.previous;
  if (link == Link::chained) {
    // A process pool raises its worker's exception again, with the worker's traceback as the cause.
    const bool is_raised_again = previous.failure.exception_type == failure.exception_type &&
                                 previous.failure.message == failure.message;
    if (is_raised_again) {
      failure = previous.failure;
    } else {
      failure.signature_detail =
          trim_reported_text(failure.signature_detail + '\n' + build_failure_key(previous.failure));
    }
  }
  exception.failure = std::move(failure);
  exception.sequence_number = link == Link::none ? ++exception_count_ : previous.sequence_number;
  if (link != Link::none) exception.scope = std::max(exception.scope, previous.scope);

  last_exception_ = exception.failure;
  if (exception.scope != Scope::handler) {
    if (!stream.last_uncaught || exception.scope >= stream.last_uncaught->scope)
      stream.last_uncaught = exception;
    if (!stream.first_uncaught || exception.get_relevance() > stream.first_uncaught->get_relevance() ||
        exception.sequence_number == stream.first_uncaught->sequence_number)
      stream.first_uncaught = exception;
  }
  stream.previous = std::move(exception);
}

std::optional<ReportedFailure> PythonTracebackParser::find_uncaught_exception(
    const LauncherReportParser& launcher) const {
  const Exception* result = nullptr;
  std::optional<uint32_t> result_rank;
  std::set<uint32_t> peer_loss_ranks;
  for (const auto& [prefix, stream] : streams_) {
    // Ranks without a prefix share a stream, and those that fail later have usually lost their peer.
    const bool is_shared = (has_failed_rank_ || launcher.has_failed_ranks()) && prefix.empty();
    const auto& exception = is_shared ? stream.first_uncaught : stream.last_uncaught;
    if (!exception) continue;
    const std::optional<uint32_t> rank = parse_prefix_rank(prefix, launcher);
    if (rank && exception->is_peer_loss) peer_loss_ranks.insert(*rank);
    if (result != nullptr && std::pair(result->get_relevance(), exception->sequence_number) >=
                                 std::pair(exception->get_relevance(), result->sequence_number))
      continue;
    result = &*exception;
    result_rank = rank;
  }
  if (result == nullptr) return std::nullopt;
  const auto reported_rank = launcher.find_first_rank(peer_loss_ranks);
  if (result->is_peer_loss && reported_rank && result_rank) {
    const std::string message =
        reported_rank->status.empty() ? "ended without an exception" : reported_rank->status;
    return ReportedFailure{.message = message, .signature_detail = message, .rank = reported_rank->rank};
  }
  ReportedFailure failure = result->failure;
  failure.rank = result_rank || !reported_rank ? result_rank : reported_rank->rank;
  return failure;
}

}  // namespace hangtrap::analysis
