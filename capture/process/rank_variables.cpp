#include "capture/process/rank_variables.hpp"

#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr uint32_t max_parsed_rank = 10'000'000;

struct LauncherVariables {
  const char* rank;
  const char* count;
  /// The rank is valid for this launcher only if this variable is also set.
  const char* marker;
  uint32_t first_rank = 0;
};

constexpr LauncherVariables launcher_variables[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"PMI_RANK", "PMI_SIZE", "PMI_RANK"},
    {"PALS_RANKID", "PMI_SIZE", "PALS_RANKID"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_RANK"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"},
    // LSF has no variable for the number of tasks that blaunch has started.
    {"LSF_PM_TASKID", "", "LSF_PM_TASKID", 1}};

std::optional<uint32_t> parse_rank_number(const std::vector<std::string>& environment, const char* name) {
  const auto number = os::parse_integer<uint32_t>(os::find_variable(environment, name).value_or(""));
  return number && *number <= max_parsed_rank ? number : std::nullopt;
}

}  // namespace

std::optional<RankInfo> parse_rank_variables(const std::vector<std::string>& environment) {
  for (size_t index = 0; index < std::size(launcher_variables); ++index) {
    const LauncherVariables& launcher = launcher_variables[index];
    const auto rank = parse_rank_number(environment, launcher.rank);
    if (!rank || *rank < launcher.first_rank || !parse_rank_number(environment, launcher.marker)) continue;
    // If hangtrap itself is an srun task, its runs merely inherit its rank.
    const bool is_inherited = os::matches_current_environment(environment, launcher.rank) &&
                              os::matches_current_environment(environment, "SLURM_JOB_ID") &&
                              os::matches_current_environment(environment, "SLURM_STEP_ID");
    if (!is_inherited)
      return RankInfo{index, *rank - launcher.first_rank, parse_rank_number(environment, launcher.count)};
  }
  return std::nullopt;
}

std::vector<std::string_view> list_rank_variables() {
  std::vector<std::string_view> names;
  for (const LauncherVariables& launcher : launcher_variables) names.emplace_back(launcher.rank);
  return names;
}

}  // namespace hangtrap::capture
