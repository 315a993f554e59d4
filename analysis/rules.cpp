#include "analysis/rules.hpp"

#include "analysis/toml_table.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

TomlTableReader& read_thread_match(TomlTableReader& table, ThreadMatch& match) {
  table.read_optional("process", match.process)
      .read_optional("thread", match.thread)
      .read_optional("function", match.function);
  return table.read_optional("module", match.module)
      .read_optional("call", match.call)
      .read_optional("entry_module", match.entry_module)
      .read_optional("variable", match.variable)
      .read_optional("library_only", match.library_only)
      .read_optional("module_only", match.module_only);
}

template <class Rule, class Fill>
void add_rules(const toml::node* list, RegexCompilation compilation, std::vector<Rule>& rules, Fill fill) {
  if (list == nullptr) return;
  if (!list->is_array())
    throw_toml_error(list->source(),
                     "expected an array of tables: start each rule with its name in double brackets");
  std::vector<Rule> added;
  for (const toml::node& node : *list->as_array()) {
    TomlTableReader table(node, compilation);
    fill(table, added.emplace_back());
    table.validate_keys();
  }
  rules.insert(rules.begin(), added.begin(), added.end());
}

void read_limits(const toml::node& node, Limits& limits) {
  TomlTableReader(node)
      .read_optional("look_times", limits.snapshot_delay.multiplier)
      .read_optional("look_at_least", limits.snapshot_delay.minimum)
      .read_optional("look_by", limits.max_snapshot_delay)
      .read_optional("end_times", limits.hang_timeout.multiplier)
      .read_optional("end_at_least", limits.hang_timeout.minimum)
      .read_optional("end_passes", limits.hang_timeout_pass_count)
      .read_optional("overdue_times", limits.overdue_timeout.multiplier)
      .read_optional("overdue_at_least", limits.overdue_timeout.minimum)
      .read_optional("overdue_passes", limits.overdue_pass_count)
      .read_optional("first_on_gpu", limits.first_gpu_run_timeout)
      .read_optional("nothing_learned", limits.no_baseline_timeout)
      .read_optional("known_times", limits.known_hang_timeout.multiplier)
      .read_optional("known_at_least", limits.known_hang_timeout.minimum)
      .read_optional("known_after", limits.known_hang_min_count)
      .read_optional("full_wait_every", limits.full_timeout_interval)
      .read_optional("rhythm_after", limits.own_baseline_delay)
      .read_optional("postponed_times", limits.max_extension_factor)
      .read_optional("stopped", limits.stopped_timeout)
      .read_optional("grace", limits.termination_grace_period)
      .read_optional("checkpoint", limits.checkpoint_timeout)
      .read_optional("storage", limits.storage_timeout)
      .read_optional("health", limits.health_probe_timeout)
      .read_optional("command", limits.command_timeout)
      .read_optional("node", limits.node_capture_timeout)
      .read_optional("node_launches", limits.max_node_launch_count)
      .validate_keys();
}

}  // namespace

void Rules::add_file(std::string_view toml, const std::string& file_name, RegexCompilation compilation) {
  const toml::table document = parse_toml(toml, file_name);
  TomlTableReader root_table(document);
  if (const toml::node* node = root_table.find("limits")) read_limits(*node, limits);
  add_rules(root_table.find("complaint"), compilation, non_progress_rules,
            [](TomlTableReader& table, NonProgressRule& rule) {
              table.read_required("line", rule.line)
                  .read_optional("numbers_count", rule.compares_numbers)
                  .read_optional("ignore", rule.is_ignored);
            });
  add_rules(root_table.find("module"), compilation, modules, [](TomlTableReader& table, ModuleRule& rule) {
    std::optional<CodeLayer> layer;
    table.read_required("layer", layer).read_required("name", rule.name);
    rule.layer = layer.value_or(CodeLayer::program);
  });
  add_rules(root_table.find("idle"), compilation, idle, [](TomlTableReader& table, IdleRule& rule) {
    read_thread_match(
        table.read_required("role", rule.role).read_optional("busy_waits", rule.is_busy_waiting), rule.match);
  });
  add_rules(
      root_table.find("known"), compilation, known_hangs, [](TomlTableReader& table, KnownHangRule& rule) {
        table.read_required("name", rule.text.name)
            .read_required("known", rule.text.description)
            .read_optional("next", rule.text.next_steps);
        read_thread_match(table.read_optional("kind", rule.kind).read_optional("tag", rule.tag), rule.match);
      });
  add_rules(root_table.find("log"), compilation, log, [](TomlTableReader& table, LogRule& rule) {
    table.read_required("event", rule.event)
        .read_required("line", rule.line)
        .read_optional("detail", rule.detail);
  });
  add_rules(root_table.find("driver_error"), compilation, driver_errors,
            [](TomlTableReader& table, DriverErrorRule& rule) {
              table.read_required("line", rule.line).read_optional("ignore", rule.is_ignored);
            });
  add_rules(root_table.find("try"), compilation, trials, [](TomlTableReader& table, PresetRule& rule) {
    table.read_required("name", rule.name)
        .read_required("settings", rule.settings)
        .read_optional("folders", rule.directory_glob);
    if (const toml::node* settings = table.find("settings"); settings != nullptr && rule.settings.empty())
      throw_toml_error(settings->source(), "expected at least one setting");
  });
  add_rules(root_table.find("error"), compilation, errors,
            [](TomlTableReader& table, Regex& rule) { table.read_required("text", rule); });
  root_table.validate_keys();
}

CodeLayer Rules::get_module_layer(std::string_view module_path) const {
  const auto rule = std::ranges::find_if(modules, [&](const ModuleRule& module_rule) {
    return module_rule.name.is_found_in(os::get_file_name(module_path));
  });
  return rule != modules.end() ? rule->layer : CodeLayer::program;
}

}  // namespace hangtrap::analysis
