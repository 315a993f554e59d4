#include "harness/plan/plan.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <glob.h>

#include "evidence/quoting.hpp"
#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

std::pair<std::string, std::string_view> split_assignment(std::string_view text, std::string_view option,
                                                          std::string_view expected_form) {
  if (text.find('=') == std::string_view::npos || text.starts_with('=') || text.starts_with("env.="))
    throw std::runtime_error(fmt::format("{}: '{}' is not of the form {}", option, text, expected_form));
  const std::string_view name = os::take_until(text, '=');
  return {std::string(os::trim_whitespace(name)), text};
}

std::vector<std::string> glob_directories(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), GLOB_ONLYDIR | GLOB_BRACE, nullptr, &found);
  std::vector<std::string> directories(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return directories;
}

FactorLevel make_trial_level(std::string label, std::string_view variables, const std::string& directory) {
  FactorLevel level{std::move(label)};
  while (!variables.empty()) {
    auto [name, value] = split_assignment(os::take_until(variables, ' '), "--try", "NAME=VALUE");
    const std::string expanded_value = boost::replace_all_copy(expand_variables(value), "{}", directory);
    level.assignments.push_back(make_assignment("env." + name, expanded_value));
  }
  return level;
}

}  // namespace

void Assignment::apply_to(std::vector<std::string>& environment) const {
  if (is_variable())
    unsets ? os::unset_variable(environment, get_variable_name())
           : os::set_variable(environment, get_variable_name(), value);
}

void Plan::set_assignment(Assignment assignment) {
  std::erase_if(factors, [&](const Factor& entry) { return entry.name == assignment.name; });
  std::erase_if(settings, [&](const Assignment& entry) { return entry.name == assignment.name; });
  settings.push_back(std::move(assignment));
}

void Plan::set_factor(Factor factor) {
  for (auto level = factor.levels.begin(); level != factor.levels.end(); ++level) {
    if (std::ranges::count(factor.levels.begin(), level, level->label, &FactorLevel::label) != 0)
      throw std::runtime_error(fmt::format("{} is given the value '{}' twice", factor.name, level->label));
  }
  std::erase_if(factors, [&](const Factor& entry) { return entry.name == factor.name; });
  std::erase_if(settings, [&](const Assignment& entry) { return entry.name == factor.name; });
  factors.push_back(std::move(factor));
}

Assignment make_assignment(std::string name, std::string value) {
  if (name.find('=') != std::string::npos || name == "env.")
    throw std::runtime_error("'" + name + "' is not a valid name");
  Assignment assignment{std::move(name), std::move(value)};
  assignment.unsets = assignment.is_variable() && assignment.value == "unset";
  return assignment;
}

Factor make_factor(const std::string& name, const std::vector<std::string>& values) {
  constexpr size_t max_level_count = 1000;
  if (values.empty() || values.size() > max_level_count)
    throw std::runtime_error(fmt::format("{} needs from 1 to {} values", name, max_level_count));
  Factor factor{name};
  for (const std::string& value : values) factor.levels.push_back({value, {make_assignment(name, value)}});
  return factor;
}

Assignment parse_setting(std::string_view text) {
  auto [name, value] = split_assignment(text, "--set", "NAME=VALUE");
  return make_assignment(std::move(name), std::string(value));
}

Factor parse_factor(std::string_view text) {
  const auto [name, list] = split_assignment(text, "--vary", "NAME=A,B");
  if (list.empty()) throw std::runtime_error(fmt::format("--vary: '{}' has no values", text));
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char character : list) {
    depth += character == '[' ? 1 : character == ']' ? -1 : 0;
    if (depth < 0) break;
    character == ',' && depth == 0 ? void(values.emplace_back()) : values.back().push_back(character);
  }
  if (depth != 0) throw std::runtime_error(fmt::format("--vary: the brackets in '{}' are unbalanced", text));
  for (std::string& value : values) {
    value = os::trim_whitespace(value);
    if (value.starts_with('[') && value.ends_with(']')) value = value.substr(1, value.size() - 2);
  }
  return make_factor(name, values);
}

Factor make_preset_factor(const std::string& name, const analysis::Rules& rules, const std::string& sysroot) {
  const auto rule = std::ranges::find(rules.trials, name, &analysis::PresetRule::name);
  if (rule == rules.trials.end()) {
    std::vector<std::string> names;
    for (const analysis::PresetRule& entry : rules.trials) names.push_back(entry.name);
    throw std::runtime_error(
        fmt::format("no --try preset is named '{}'; {}", name, suggest_name(name, names)));
  }
  Factor factor{name, {}, true};
  if (rule->directory_glob.empty()) {
    factor.levels.push_back({"none"});
    for (const std::string& entry : rule->settings)
      factor.levels.push_back(make_trial_level(entry, entry, ""));
    return factor;
  }
  for (const std::string& directory : glob_directories(sysroot + rule->directory_glob))
    factor.levels.push_back(
        make_trial_level(std::string(os::get_file_name(directory)), rule->settings.at(0), directory));
  if (factor.levels.empty())
    throw std::runtime_error(
        fmt::format("{}: no directory matches {}", name, sysroot + rule->directory_glob));
  return factor;
}

std::string expand_variables(std::string_view value) {
  static const analysis::Regex reference(R"(\$\{\w+\})");
  std::string expanded;
  while (const auto found = reference.find_first(value)) {
    const auto start = static_cast<size_t>(found->data() - value.data());
    const char* content = std::getenv(std::string(found->substr(2, found->size() - 3)).c_str());
    expanded.append(value.substr(0, start)).append(content != nullptr ? content : "");
    value.remove_prefix(start + found->size());
    if (content != nullptr && *content != '\0') continue;
    if (value.starts_with(':') && (expanded.empty() || expanded.ends_with(':'))) {
      value.remove_prefix(1);
    } else if (value.empty() && expanded.ends_with(':')) {
      expanded.pop_back();
    } else if (content == nullptr) {
      throw std::runtime_error(fmt::format("{} is not set", *found));
    }
  }
  return expanded.append(value);
}

}  // namespace hangtrap::harness
