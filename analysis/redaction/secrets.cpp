#include "analysis/redaction/secrets.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "analysis/redaction/public_names.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

/// Case-insensitive, except for the start of a word in camelCase.
const std::string secret_name =
    R"((?:[\w.-]*(?:secret|passw(?:or)?d|passphrase|credential|cookie|apikey|accesskey|privatekey|authorization|signature)[\w.-]*)"
    R"(|[\w.-]*(?:token|(?-i:[a-z](?:Key|Pass|Auth))|(?:pg|db|sql|ssh|user|admin)pass)|[\w.-]+_pwd|-+(?:pwd|pin(?:[_-]?code)?))"
    R"(|(?:[\w.-]*[_.-])?(?:token|keys?|pass|pw|auth|creds?|jwt|pat|dsn|webhook|bearer|licen[sc]e)(?:[_.-][\w.-]*)?))";

/// A quoted value can contain spaces, and its quotes can be shell-escaped.
const std::string secret_value = R"((?:\\?"[^"]*"|'[^']*'|["']?[^\s"'&;:][^\s"'&;]*))";

const std::string secret_marker = R"(<secret( [^\s<>]+)?>)";
/// A shorter value would cause false matches.
constexpr size_t min_known_secret_length = 6;

}  // namespace

bool is_secret_name(std::string_view name) {
  static const Regex pattern("(?i)" + secret_name);
  return !name.starts_with("--no-") && pattern.matches_fully(name);
}

bool is_named_secret(std::string_view name, std::string_view value) {
  static const Regex quantity(
      R"((?i)(^|[^a-z])(max|min|num|n|count|size|len|length|limit|dims?|per|budget|timeout|ttl)($|[^a-z]))");
  static const Regex always_secret("(?i)passw|passphrase|pwd|pin|secret");
  static const Regex trivial_value(R"((?i)\d{1,5}|true|false|on|off|yes|no|none)");
  if (!is_secret_name(name)) return false;
  if (quantity.is_found_in(name) && is_number_or_size(value)) return false;
  return always_secret.is_found_in(name) || !trivial_value.matches_fully(value);
}

std::string mask_secrets(std::string text) {
  static const std::vector<std::pair<Regex, const char*>> secret_patterns{
      {Regex(R"((?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|$))"), "<secret>"},
      {Regex(R"(<secret \w+>)"), "<secret>"},
      {Regex(R"((://)[^/\s]+@)"), R"(\1<secret>@)"},
      {Regex(R"((?i)(\b(?:authorization|cookie) *: *)[^\n"']+)"), R"(\1<secret>)"},
      {Regex(R"((?i)\b(bearer|basic) +[\w.~+/=-]{6,})"), R"(\1 <secret>)"},
      {Regex(R"(((?:^|\s)(?:-u|--user)[ =]?[\w.@-]+:)[^\s"']+)"), R"(\1<secret>)"},
      {Regex(R"((?i)((?:^|[^\w.-]))" + secret_name + R"(\\?["']? *[=:] *))" + secret_value), R"(\1<secret>)"},
      {Regex(
           R"((?i)((?:^|\s)--?)" + secret_name +
           R"( +|\b(?:password|passphrase|token|api key|(?-i:[A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD))) +(?:is +)?))" +
           secret_value),
       R"(\1<secret>)"},
      {Regex(
           R"(\b((gh[pousr]|github_pat|hf|npm)_\w{16,}|(glpat|sk|xox[a-z]|nvapi|pypi)-[\w-]{16,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*))"),
       "<secret>"}};
  for (const auto& [pattern, replacement] : secret_patterns)
    text = pattern.replace_all(std::move(text), replacement);
  return text;
}

KnownSecrets::KnownSecrets(const std::vector<std::string>& environment) {
  for (std::string_view value : environment) {
    const std::string_view name = os::take_until(value, '=');
    // An absolute path is the location of a secret, not the secret itself.
    if (value.size() >= min_known_secret_length && !value.starts_with('/') && is_named_secret(name, value))
      values_and_markers_.emplace_back(value, "<secret " + std::string(name) + '>');
  }
  std::ranges::sort(values_and_markers_, std::greater(), [](const auto& item) { return item.first.size(); });
  if (values_and_markers_.empty()) return;
  std::string expression = secret_marker;
  for (const auto& entry : values_and_markers_) expression += '|' + Regex::quote(entry.first);
  marker_or_value_ = Regex(expression);
}

std::vector<std::string> KnownSecrets::list_values() const {
  std::vector<std::string> values(values_and_markers_.size());
  std::ranges::transform(values_and_markers_, values.begin(), [](const auto& item) { return item.first; });
  return values;
}

bool KnownSecrets::is_any_in(std::string_view text) const {
  return std::ranges::any_of(values_and_markers_, [&](const auto& item) {
    return ::memmem(text.data(), text.size(), item.first.data(), item.first.size()) != nullptr;
  });
}

void KnownSecrets::mask(std::string& text) const {
  if (!is_any_in(text)) return;
  // In one pass, since a value such as "secret" or "PASSWORD" is part of its own marker.
  text = marker_or_value_.replace_all(text, [&](const Regex::Match& match) {
    const auto entry = std::ranges::find(values_and_markers_, match.text,
                                         [](const auto& item) { return std::string_view(item.first); });
    return entry != values_and_markers_.end() ? entry->second : std::string(match.text);
  });
}

void KnownSecrets::unmask(std::string& text) const {
  static const Regex named_marker(R"(<secret [^\s<>]+>)");
  text = named_marker.replace_all(text, [&](const Regex::Match& match) {
    const auto entry = std::ranges::find(values_and_markers_, match.text,
                                         [](const auto& item) { return std::string_view(item.second); });
    if (entry == values_and_markers_.end())
      throw std::runtime_error(std::string(match.text.substr(8, match.text.size() - 9)) +
                               " looks like a secret, so it was not stored; export it, and try again");
    return entry->first;
  });
}

}  // namespace hangtrap::analysis
