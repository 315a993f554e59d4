#include "watchdog/progress/output_classifier.hpp"

namespace hangtrap::watchdog {
namespace {

constexpr size_t max_line_length = 4096;
constexpr size_t max_cached_line_count = 50'000;

size_t hash_output_line(std::string_view text) {
  return std::hash<std::string_view>()(text);
}

}  // namespace

OutputProgress OutputClassifier::classify_line(std::string_view line) {
  if (progress_pattern_)
    return progress_pattern_.is_found_in(line) ? OutputProgress::new_line : OutputProgress::none;
  if (const auto cached = seen_lines_.find(hash_output_line(line)); cached != seen_lines_.end())
    return cached->second;
  if (seen_lines_.size() > max_cached_line_count) seen_lines_.clear();
  if (normalized_lines_.size() > max_cached_line_count) normalized_lines_.clear();

  // Time passes in a hung program too.
  static const analysis::Regex timestamp(
      R"(\d{4}-\d\d-\d\d|\d\d?:\d\d:\d\d([.,]\d+)?|^\[?1\d{9}\.\d+|)"
      R"(\b\d+(\.\d+)? ?(ms|s|secs?|seconds?|min|minutes?)\b|(?i:uptime|elapsed)\W{1,3}[\d.:]+)");
  static const analysis::Regex number_pattern(R"(\b(0x[[:xdigit:]]+|\d+))");
  const auto& non_progress_rules = rules_->non_progress_rules;
  const auto matching_rule =
      std::ranges::find_if(non_progress_rules, [&](auto& rule) { return rule.line.is_found_in(line); });
  const bool is_non_progress = matching_rule != non_progress_rules.end();
  if (is_non_progress && matching_rule->is_ignored) return OutputProgress::none;
  const std::string normalized_line =
      (is_non_progress && !matching_rule->compares_numbers ? number_pattern : timestamp)
          .replace_all(std::string(line), "");
  const OutputProgress result_if_repeated =
      is_non_progress ? OutputProgress::none : OutputProgress::repeated_line;
  seen_lines_[hash_output_line(line)] = result_if_repeated;
  return normalized_lines_.insert(hash_output_line(normalized_line)).second ? OutputProgress::new_line
                                                                            : result_if_repeated;
}

OutputProgress OutputClassifier::classify_output(std::string_view bytes) {
  OutputProgress max_progress = OutputProgress::none;
  // Stop at the first new line, which keeps high-volume output cheap.
  const bool classifies_every_line = classifies_every_line_ && bytes.size() < max_line_length;
  while (max_progress != OutputProgress::new_line || classifies_every_line) {
    const size_t end = bytes.find_first_of("\r\n");
    if (end == std::string_view::npos) break;
    partial_line_.append(bytes.substr(0, std::min(end, max_line_length)));
    const OutputProgress line_progress =
        partial_line_.empty() ? OutputProgress::none : classify_line(partial_line_);
    if (line_progress == OutputProgress::none) ignored_byte_count_ += partial_line_.size() + 1;
    max_progress = std::max(max_progress, line_progress);
    partial_line_.clear();
    has_grown_ = was_pending_ = false;
    bytes.remove_prefix(end + 1);
  }
  partial_line_.append(bytes.substr(bytes.find_last_of("\r\n") + 1));
  has_grown_ = !partial_line_.empty() && (has_grown_ || !bytes.empty());
  if (partial_line_.size() > max_line_length) {
    max_progress = std::max(
        max_progress,
        classify_line(std::string_view(partial_line_).substr(partial_line_.size() - max_line_length)));
    partial_line_.clear();
    has_grown_ = false;
  }
  return max_progress;
}

OutputProgress OutputClassifier::classify_partial_line() {
  // Wait for one more call: a line that is merely split across writes is complete by then.
  if (!has_grown_ || !std::exchange(was_pending_, true)) return OutputProgress::none;
  has_grown_ = false;
  return classify_line(partial_line_);
}

}  // namespace hangtrap::watchdog
