#include "analysis/redaction/private_values.hpp"

#include <strings.h>

#include "analysis/redaction/public_names.hpp"
#include "analysis/redaction/public_paths.hpp"
#include "evidence/gpu_names.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

/// A shorter value would cause false matches.
constexpr size_t min_private_value_length = 4;
constexpr size_t min_private_number_length = 6;
/// The kernel's limit for a thread's name; any text of that length or more may have been truncated.
constexpr size_t min_truncated_text_length = 15;

bool is_private_value(std::string_view value) {
  if (value.size() < min_private_value_length) return false;
  if (value.find_first_not_of("0123456789") == std::string_view::npos)
    return value.size() >= min_private_number_length;
  return !is_known_value(value) && !is_public_directory(value);
}

}  // namespace

std::vector<std::string> list_private_parts(std::string_view value) {
  std::vector<std::string> parts;
  if (!is_private_value(value)) return parts;
  parts.emplace_back(value);
  // Do not split a sentence, a script or a search path: its words are mostly common ones.
  const bool is_json = value.starts_with('{') || value.starts_with('[');
  if (value.starts_with('/') || (!is_json && value.find_first_of(" \n") != std::string_view::npos))
    return parts;
  while (!value.empty()) {
    const size_t end = std::min(value.find_first_of(",:;@/\\=&?\"'{}[] \n"), value.size());
    if (is_private_value(value.substr(0, end))) parts.emplace_back(value.substr(0, end));
    value.remove_prefix(std::min(end + 1, value.size()));
  }
  return parts;
}

size_t find_ignoring_case(std::string_view text, std::string_view part, size_t start) {
  for (size_t index = start; index + part.size() <= text.size(); ++index) {
    if ((text[index] | 0x20) == (part[0] | 0x20) &&
        ::strncasecmp(&text[index], part.data(), part.size()) == 0)
      return index;
  }
  return std::string_view::npos;
}

void PrivateValues::add_environment(const std::vector<std::string>& environment) {
  for (std::string_view value : environment) {
    if (!known_entries_.emplace(value).second) continue;
    const std::string_view name = os::take_until(value, '=');
    if (is_gpu_variable(name) || name.starts_with("HANGTRAP_") || name == "LS_COLORS" ||
        name == "PYTEST_CURRENT_TEST")
      continue;
    for (std::string& part : list_private_parts(value)) values_.insert(std::move(part));
  }
}

void PrivateValues::find_in(std::string_view text, std::vector<IdentityText>& found) const {
  for (std::string_view value : values_) {
    if (find_ignoring_case(text, value) == std::string_view::npos) {
      if (text.size() < min_truncated_text_length) continue;
      value = value.substr(0, text.size());
      while (value.size() >= min_private_value_length && !text.ends_with(value)) value.remove_suffix(1);
      if (value.size() < min_private_value_length) continue;
    }
    if (std::count(found.begin(), found.end(), value) == 0) found.emplace_back(value);
  }
}

void PrivateValues::find_in(const Process& process, std::vector<IdentityText>& found) const {
  // Thousands of threads share a few names.
  std::set<std::string_view> texts{process.name, process.test};
  for (const Variable& variable : process.environment) texts.insert(variable.value);
  for (const Thread& thread : process.threads) {
    texts.insert(thread.name);
    if (thread.call) texts.insert(thread.call->target);
  }
  for (const std::string_view text : texts) find_in(text, found);
}

}  // namespace hangtrap::analysis
