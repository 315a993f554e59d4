#include "harness/launchers/slurm/task_environment.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "evidence/journal_reader.hpp"
#include "harness/launchers/slurm/slurm_commands.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::slurm {
namespace {

std::string get_slurm_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

unsigned get_slurm_number(const char* name) {
  return os::parse_integer<unsigned>(get_slurm_variable(name)).value_or(0);
}

}  // namespace

std::string prepare_task_directory(const std::string& path) {
  const bool has_multiple_tasks = get_slurm_number("SLURM_STEP_NUM_TASKS") > 1;
  // A name that contains the time would not be found again after a requeue.
  const bool uses_job_name = path.empty() && has_multiple_tasks;
  std::string shared_directory = uses_job_name
                                     ? fmt::format("hangtrap-job-{}-{}", get_slurm_number("SLURM_JOB_ID"),
                                                   get_slurm_number("SLURM_STEP_ID"))
                                     : path;
  if (!has_multiple_tasks || OutputDirectory::has_campaign_at(shared_directory)) return shared_directory;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(shared_directory).parent_path(), ignored);
  ::mkdir(shared_directory.c_str(), 0700);
  return OutputDirectory::get_task_directory(shared_directory, get_slurm_number("SLURM_PROCID"));
}

std::string get_job_directory_name() {
  const unsigned job = get_slurm_number("SLURM_JOB_ID");
  return job != 0 ? fmt::format("hangtrap-job-{}", job) : "";
}

bool is_requeued_into(const std::string& path) {
  if (get_slurm_number("SLURM_RESTART_COUNT") == 0 || !OutputDirectory::has_campaign_at(path)) return false;
  const std::vector<CampaignSession> sessions = list_sessions(OutputDirectory::open(path));
  return sessions.empty() || sessions.front().header.job == get_slurm_variable("SLURM_JOB_ID");
}

void set_session_location(JournalHeader& header, const SystemState& state) {
  header.node = get_local_node_name();
  if (const unsigned job = get_slurm_number("SLURM_JOB_ID"); job != 0)
    header.job = SystemText(std::to_string(job));
  set_gpu_info(header, state);
}

}  // namespace hangtrap::harness::slurm
