#include "harness/run/output_matcher.hpp"

#include <cstring>

#include "analysis/diagnosis/signature.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_match_count = 1000;
constexpr size_t max_match_length = 500;
/// A longer line is scanned in chunks that overlap by max_match_length.
constexpr size_t max_scanned_line_length = 1 * os::MiB;

}  // namespace

OutputMatcher::OutputMatcher(const std::vector<analysis::Regex>& patterns) : patterns_(patterns) {
  static const analysis::Regex single_line_only_syntax(R"(\\[Az]|\(\?\w*-)");
  for (const analysis::Regex& expression : patterns) {
    const std::string source(expression.get_source());
    block_filters_.push_back(single_line_only_syntax.is_found_in(source) ? analysis::Regex()
                                                                         : analysis::Regex("(?m)" + source));
  }
}

bool OutputMatcher::needs_line_scan(std::string_view lines) const {
  if (failure_scanner_.is_relevant(lines)) return true;
  if (patterns_.empty()) return false;
  // These can be a color code or a line ending, which scan_line removes.
  if (lines.find('\x1b') != std::string_view::npos || lines.find('\r') != std::string_view::npos) return true;
  return std::ranges::any_of(
      block_filters_, [&](const analysis::Regex& expression) { return expression.is_found_in(lines); });
}

void OutputMatcher::scan_line(std::string_view line) {
  static const analysis::Regex color_escape_pattern(R"(\x1b\[[\d;]*[mK])");
  if (patterns_.empty() && !failure_scanner_.is_relevant(line)) return;
  std::string uncolored_line;
  if (line.find('\x1b') != std::string_view::npos)
    line = uncolored_line = color_escape_pattern.replace_all(std::string(line), "");
  if (line.ends_with('\r')) line.remove_suffix(1);
  // A line that starts or ends a test belongs to that test.
  const std::string previous_test = patterns_.empty() ? "" : failure_scanner_.get_printing_test(line);
  failure_scanner_.scan_line(line);
  match_patterns(line, previous_test);
}

void OutputMatcher::match_patterns(std::string_view line, const std::string& previous_test) {
  for (const analysis::Regex& pattern : patterns_) {
    if (!pattern.is_found_in(line)) continue;
    const std::string_view found = *pattern.find_first(line);
    const auto start = static_cast<size_t>(found.data() - line.data());
    const std::string excerpt(os::trim_whitespace(
        line.substr(line.size() > max_match_length ? start - std::min(start, max_match_length / 4) : 0,
                    max_match_length)));
    if (matches_.empty()) first_matched_text_ = found.substr(0, max_match_length);
    std::string test = failure_scanner_.get_printing_test(line);
    if (test.empty()) test = previous_test;
    const std::string key = std::string(test).append("\n").append(excerpt);
    if (!match_indexes_.contains(key) && matches_.size() == max_match_count) {
      has_dropped_matches_ = true;
      break;
    }
    const auto [index_entry, is_new] = match_indexes_.try_emplace(key, matches_.size());
    ++(is_new ? matches_.emplace_back(OutputMatch{test, excerpt}) : matches_[index_entry->second]).count;
    break;
  }
}

void OutputMatcher::scan_output(std::string_view bytes) {
  // std::string_view::rfind is slow for output without newlines.
  if (const auto* last = static_cast<const char*>(::memrchr(bytes.data(), '\n', bytes.size()))) {
    std::string_view lines(bytes.data(), last + 1);
    bytes.remove_prefix(lines.size());
    if (!partial_line_.empty()) scan_line(partial_line_.append(os::take_until(lines, '\n')));
    partial_line_.clear();
    // One search of the whole block is many times faster than a search of each line.
    if (!lines.empty() && needs_line_scan(lines)) {
      while (!lines.empty()) scan_line(os::take_until(lines, '\n'));
    }
  }
  if (partial_line_.append(bytes).size() < max_scanned_line_length) return;
  scan_line(partial_line_);
  partial_line_.erase(0, partial_line_.size() - max_match_length);
}

void OutputMatcher::apply_matches(Run& run) {
  if (!partial_line_.empty()) scan_line(std::exchange(partial_line_, {}));
  if (matches_.empty()) return;
  run.matches = std::move(matches_);
  if (has_dropped_matches_)
    run.missing_evidence.push_back(
        {"some --fail-on matches", "at most 1000 distinct matches are stored per run"});
  if (run.outcome != Outcome::pass && run.outcome != Outcome::fail) return;
  run.outcome = Outcome::fail;
  run.signature = SystemText(analysis::compute_message_signature(
      fmt::format("match {}", run.exit_code.value_or(0)), first_matched_text_));
}

}  // namespace hangtrap::harness
