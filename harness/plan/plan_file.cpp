#include <boost/tokenizer.hpp>

#include "analysis/toml_table.hpp"
#include "harness/plan/configuration_matrix.hpp"
#include "harness/plan/plan.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

using analysis::throw_toml_error;
using TomlEntries = std::vector<std::pair<std::string, const toml::node*>>;

/// Returns the entries in file order.
TomlEntries list_toml_entries(const toml::node& node, const std::string& prefix = "") {
  if (!node.is_table()) throw_toml_error(node.source(), "expected a table");
  TomlEntries entries;
  for (const auto& [key, value] : *node.as_table()) {
    if (key == "env" && value.is_table()) {
      std::ranges::move(list_toml_entries(value, "env."), std::back_inserter(entries));
    } else {
      entries.emplace_back((key.str().starts_with("env.") ? "" : prefix) + std::string(key.str()), &value);
    }
  }
  std::ranges::sort(entries, [](const auto& left, const auto& right) {
    return left.second->source().begin < right.second->source().begin;
  });
  return entries;
}

/// 3.10 can be a version as well as a number, so a number is returned exactly as written in `text`.
std::string get_number_literal(const toml::node& node, std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const toml::source_position start = node.source().begin;
  for (uint32_t line = 1; line < start.line; ++line) os::take_until(text, '\n');
  // Columns count code points.
  for (uint32_t column = 1; column < start.column && !text.empty(); ++column) {
    text.remove_prefix(1);
    while (!text.empty() && (text.front() & 0xc0) == 0x80) text.remove_prefix(1);
  }
  return std::string(text.substr(0, text.find_first_of(" \t\r\n,]}#")));
}

std::string read_scalar_text(const toml::node& node, std::string_view text) {
  if (node.is_number()) return get_number_literal(node, text);
  if (node.is_boolean()) return node.ref<bool>() ? "true" : "false";
  if (!node.is_string())
    throw_toml_error(node.source(), "expected one value: text in quotes, a number, true or false");
  return node.ref<std::string>();
}

std::string read_assignment_value(const std::string& name, const toml::node& node, std::string_view text) {
  return name.starts_with("env.") ? expand_variables(read_scalar_text(node, text))
                                  : read_scalar_text(node, text);
}

template <class Work>
void run_with_error_location(const toml::node& node, Work work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).starts_with(*node.source().path + ':')) throw;
    throw_toml_error(node.source(), error.what());
  }
}

std::vector<std::string> read_command_arguments(const toml::node& node, std::string_view text) {
  std::vector<std::string> arguments;
  if (node.is_array()) {
    for (const toml::node& argument : *node.as_array()) arguments.push_back(read_scalar_text(argument, text));
    return arguments;
  }
  const std::string line = analysis::get_toml_string(node);
  if (line.find_first_of("|&;<>$`\\*\n") != std::string::npos)
    throw_toml_error(
        node.source(),
        R"(the command is not run by a shell; give a list of arguments, or ["sh", "-c", "..."])");
  const char* quote = line.find('"') < line.find('\'') ? "\"" : "'";
  for (const std::string& argument :
       boost::tokenizer(line, boost::escaped_list_separator<char>("", " \t", quote))) {
    if (!argument.empty()) arguments.push_back(argument);
  }
  return arguments;
}

Factor read_plan_factor(const std::string& name, const toml::node& node, std::string_view text) {
  if (!node.is_table()) {
    std::vector<std::string> values;
    if (!node.is_array())
      throw_toml_error(node.source(), "expected a list of values in brackets; one value goes under [set]");
    for (const toml::node& element : *node.as_array())
      values.push_back(read_assignment_value(name, element, text));
    return make_factor(name, values);
  }
  Factor factor{name, {}, true};
  for (const auto& [label, set] : list_toml_entries(node)) {
    FactorLevel& level = factor.levels.emplace_back(FactorLevel{label});
    for (const auto& [variable, value] : list_toml_entries(*set, "env.")) {
      if (value->is_table())
        throw_toml_error(value->source(), R"(a name with a dot in it needs quotes, as in "4.0")");
      level.assignments.push_back(make_assignment(variable, read_assignment_value(variable, *value, text)));
    }
  }
  if (factor.levels.empty()) throw_toml_error(node.source(), name + " has no named sets of variables");
  return factor;
}

}  // namespace

Plan read_plan_file(const std::string& path, const analysis::Rules& rules, const std::string& sysroot) {
  const std::string text = os::read_whole_file(path, 1 * os::MiB);
  const toml::table document = analysis::parse_toml(text, path);
  Plan plan;
  Hooks& hooks = plan.hooks;
  std::vector<std::string> trials;
  std::vector<analysis::Regex> validation_patterns;
  analysis::TomlTableReader root_table(document);
  root_table.read_optional("scenario", plan.scenario)
      .read_optional("runs", plan.runs)
      .read_optional("for", plan.time_limit)
      .read_optional("jobs", plan.jobs);
  root_table.read_optional("in_order", plan.in_order)
      .read_optional("until_failure", plan.until_failure)
      .read_optional("keep", plan.keep);
  root_table.read_optional("record", plan.record).read_optional("save_core", plan.save_core);
  root_table.read_optional("stall", plan.stall)
      .read_optional("timeout", plan.timeout)
      .read_optional("input", plan.input)
      .read_optional("try", trials);
  root_table.read_optional("progress", plan.progress).read_optional("fail_on", plan.fail_on);
  root_table.read_optional("setup", hooks.setup)
      .read_optional("cleanup", hooks.cleanup)
      .read_optional("before_each", hooks.before_each);
  root_table.read_optional("after_each", hooks.after_each)
      .read_optional("health", hooks.health)
      .read_optional("recover", hooks.recover);
  root_table.read_optional("on_finding", hooks.on_finding);
  bool has_chaos = false;
  root_table.read_optional("chaos", has_chaos);
  if (has_chaos) plan.set_assignment({"chaos", "on"});
  const toml::node* command = root_table.find("command");
  const toml::node* set_table = root_table.find("set");
  const toml::node* vary_table = root_table.find("vary");
  root_table.validate_keys();
  root_table.read_optional("progress", validation_patterns).read_optional("fail_on", validation_patterns);

  if (command != nullptr) plan.command = read_command_arguments(*command, text);
  if (command != nullptr && !plan.scenario.empty())
    throw_toml_error(command->source(), "a plan has a scenario or a command, not both");
  std::optional<Scenario> scenario;
  if (!plan.scenario.empty())
    run_with_error_location(*root_table.find("scenario"), [&] { scenario = find_scenario(plan.scenario); });
  const auto check = [&](const Assignment& assignment) {
    // A key below a table's header belongs to that table, which is easy to miss.
    if (!assignment.is_variable() && assignment.name != "chaos" && root_table.is_known_key(assignment.name) &&
        !accepts_parameter(scenario, plan.command, assignment.name))
      throw std::runtime_error("'" + assignment.name + "' must appear before the first [table] of the plan");
    if (scenario || !plan.command.empty()) check_assignment(scenario, plan.command, assignment);
  };
  for (const auto& entry : set_table != nullptr ? list_toml_entries(*set_table) : TomlEntries()) {
    run_with_error_location(*entry.second, [&] {
      plan.set_assignment(
          make_assignment(entry.first, read_assignment_value(entry.first, *entry.second, text)));
      check(plan.settings.back());
    });
  }
  for (const auto& entry : vary_table != nullptr ? list_toml_entries(*vary_table) : TomlEntries()) {
    run_with_error_location(*entry.second, [&] {
      if (root_table.is_known_key(entry.first) && !entry.second->is_table()) check({entry.first, "1"});
      plan.set_factor(read_plan_factor(entry.first, *entry.second, text));
      for (const FactorLevel& level : plan.factors.back().levels)
        std::ranges::for_each(level.assignments, check);
    });
  }
  for (const std::string& name : trials)
    run_with_error_location(*root_table.find("try"),
                            [&] { plan.set_factor(make_preset_factor(name, rules, sysroot)); });
  return plan;
}

}  // namespace hangtrap::harness
