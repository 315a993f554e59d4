#include "analysis/regex.hpp"

#include <re2/re2.h>

#include <mutex>
#include <stdexcept>

namespace hangtrap::analysis {

struct Regex::State {
  std::string expression;
  std::once_flag compile_flag;
  std::optional<RE2> program;
};

Regex::Regex(const std::string& expression, RegexCompilation compilation)
    : state_(std::make_shared<State>()) {
  state_->expression = expression;
  if (compilation == RegexCompilation::immediate) get_compiled();
}

const RE2& Regex::get_compiled() const {
  std::call_once(state_->compile_flag, [this] {
    RE2::Options options(RE2::Quiet);
    // Bytewise, so that "." does not stop at output that is not UTF-8.
    options.set_encoding(RE2::Options::EncodingLatin1);
    state_->program.emplace(state_->expression, options);
  });
  if (!state_->program->ok())
    throw std::runtime_error("not a regular expression: " + state_->program->error());
  return *state_->program;
}

bool Regex::is_found_in(std::string_view text) const {
  return !state_ || RE2::PartialMatch(text, get_compiled());
}

std::optional<std::string_view> Regex::find_first(std::string_view text) const {
  re2::StringPiece found = text;
  if (state_ && !get_compiled().Match(text, 0, text.size(), RE2::UNANCHORED, &found, 1)) return std::nullopt;
  return std::string_view(found.data(), found.size());
}

bool Regex::matches_fully(std::string_view text) const {
  return !state_ || RE2::FullMatch(text, get_compiled());
}

std::string Regex::replace_all(std::string text, std::string_view replacement) const {
  if (state_) RE2::GlobalReplace(&text, get_compiled(), replacement);
  return text;
}

std::string Regex::replace_all(std::string_view text,
                               const std::function<std::string(const Match&)>& replacement) const {
  std::string result;
  size_t position = 0;
  for (re2::StringPiece found;
       state_ && get_compiled().Match(text, position, text.size(), RE2::UNANCHORED, &found, 1) &&
       !found.empty();) {
    const auto start = static_cast<size_t>(found.data() - text.data());
    result.append(text.substr(position, start - position));
    position = start + found.size();
    result += replacement({text.substr(0, start), text.substr(start, found.size()), text.substr(position)});
  }
  return result.append(text.substr(position));
}

std::string_view Regex::get_source() const {
  return state_ ? std::string_view(state_->expression) : "";
}

std::string Regex::quote(std::string_view literal) {
  return RE2::QuoteMeta(literal);
}

}  // namespace hangtrap::analysis
