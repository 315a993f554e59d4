#include "harness/plan/stored_plan.hpp"

#include "analysis/redaction/secrets.hpp"
#include "evidence/gpu_names.hpp"
#include "evidence/json_serialization.hpp"
#include "os/process/environment.hpp"

namespace hangtrap {
HANGTRAP_STORED_AS_JSON(harness::Plan)
}

namespace hangtrap::harness {
namespace {

/// JSON holds only UTF-8.
bool is_json_representable(const std::string& text) {
  return is_valid_utf8(text);
}

bool is_session_variable(std::string_view entry) {
  static const analysis::Regex node_variable_pattern(
      R"((SLURM|SLURMD|SBATCH|PBS|LSB|LSF|SGE|FLUX|PMI|PMIX|SSH|XDG|DBUS|TMUX|KRB5)\w*|HOSTNAME|HOST|DISPLAY|TMPDIR|TERM)");
  const std::string_view name = os::take_until(entry, '=');
  return node_variable_pattern.matches_fully(name) || is_gpu_selection_variable(name) ||
         analysis::is_secret(name, std::string(entry)) || !is_json_representable(std::string(entry));
}

template <class Visit>
void for_each_assignment(Plan& plan, Visit visit) {
  for (Assignment& item : plan.settings) visit(item, nullptr);
  for (Factor& factor : plan.factors) {
    for (FactorLevel& level : factor.levels) {
      for (Assignment& item : level.assignments) visit(item, factor.has_named_levels ? nullptr : &level);
    }
  }
}

template <class Visit>
void for_each_text(Plan& plan, Visit visit) {
  std::ranges::for_each(plan.command, visit);
  for_each_assignment(plan, [&](Assignment& item, FactorLevel* value_level) {
    visit(item.value);
    if (value_level != nullptr) visit(value_level->label);
  });
}

}  // namespace

void store_plan(const OutputDirectory& output_directory, Plan plan) {
  const analysis::KnownSecrets secrets(plan.environment);
  // GPUs that the user selected stay selected; a batch system's selection is not stored.
  const bool is_batch_job = std::ranges::any_of(
      std::array{"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"},
      [&](const char* name) { return os::find_variable(plan.environment, name).has_value(); });
  std::erase_if(plan.environment, [&](const std::string& item) {
    return is_session_variable(item) &&
           (is_batch_job || !is_gpu_selection_variable(item.substr(0, item.find('='))));
  });
  for_each_assignment(plan, [](Assignment& item, FactorLevel* value_level) {
    if (!item.is_variable() || item.unsets || !analysis::is_secret(item.get_variable_name(), item.value))
      return;
    item = {.name = item.name, .is_withheld = true};
    if (value_level != nullptr) value_level->label.clear();
  });
  for_each_text(plan, [&](std::string& text) { secrets.mask(text); });
  for (std::string& entry : plan.environment) {
    const size_t value_start = entry.find('=') + 1;
    std::string value = entry.substr(value_start);
    secrets.mask(value);
    entry.replace(value_start, std::string::npos, value);
  }
  os::replace_file(output_directory.get_plan_path(), to_json_line(plan));
}

std::vector<std::string> load_stored_environment(const OutputDirectory& output_directory) {
  return load_json<Plan>(output_directory.get_plan_path()).environment;
}

std::string load_working_directory(const OutputDirectory& output_directory) {
  return load_json<Plan>(output_directory.get_plan_path()).directory;
}

Plan load_plan(const OutputDirectory& output_directory) {
  if (!output_directory.has_campaign() && !output_directory.list_campaign_directories().empty())
    throw std::runtime_error(
        fmt::format("{0} contains a campaign of {1}; start this command with srun --ntasks={2} as before, or "
                    "name one task's directory, such as {3}",
                    output_directory.get_path(),
                    format_count(output_directory.list_campaign_directories().size(), "task"),
                    output_directory.list_campaign_directories().size(),
                    output_directory.list_campaign_directories().front().get_path()));
  if (!output_directory.has_campaign())
    throw std::runtime_error(output_directory.get_path() + " contains a snapshot, not a campaign");
  Plan plan = load_json<Plan>(output_directory.get_plan_path());
  const std::vector<std::string> current_environment = os::get_current_environment();
  const analysis::KnownSecrets secrets(current_environment);
  for_each_text(plan, [&](std::string& text) { secrets.unmask(text); });
  for (const std::string& entry : std::vector(plan.environment)) {
    const std::string name = entry.substr(0, entry.find('='));
    if (entry.find("<secret ") == std::string::npos) continue;
    const auto value = os::find_variable(current_environment, name);
    value ? os::set_variable(plan.environment, name, *value) : os::unset_variable(plan.environment, name);
  }
  for (std::string_view entry : current_environment) {
    const bool is_inherited = is_session_variable(entry);
    const std::string_view name = os::take_until(entry, '=');
    if (is_inherited && !os::find_variable(plan.environment, name))
      os::set_variable(plan.environment, name, entry);
  }
  for_each_assignment(plan, [&](Assignment& item, const FactorLevel* value_level) {
    if (!item.is_withheld) return;
    if (value_level != nullptr)
      throw std::runtime_error(item.get_variable_name() +
                               " is varied and looks like a secret, so its values were not stored");
    const auto value = os::find_variable(current_environment, item.get_variable_name());
    if (!value)
      throw std::runtime_error(item.get_variable_name() +
                               " looks like a secret, so it was not stored; export it, and try again");
    item = {item.name, *value};
  });
  return plan;
}

}  // namespace hangtrap::harness
