#include "evidence/output_directory.hpp"

#include <fmt/chrono.h>
#include <sys/stat.h>

#include <filesystem>

#include "evidence/json.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stall_guard.hpp"
#include "os/text_fields.hpp"

namespace hangtrap {
namespace {

namespace fs = std::filesystem;

std::string create_timestamped_directory() {
  const std::string stem = fmt::format("hangtrap-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  return os::create_numbered_directory(
      [&](unsigned number) { return number == 1 ? stem : fmt::format("{}-{}", stem, number); });
}

}  // namespace

OutputDirectory OutputDirectory::create(const std::string& path) {
  const os::StallGuard guard(path);
  if (path.empty()) return OutputDirectory(create_timestamped_directory(), true);
  OutputDirectory directory(path.substr(0, std::max<size_t>(1, path.find_last_not_of('/') + 1)));
  std::error_code ignored;
  fs::create_directories(fs::path(directory.path_).parent_path(), ignored);
  if (::mkdir(path.c_str(), 0700) == 0) return OutputDirectory(directory.path_, true);
  if (errno != EEXIST)
    throw std::system_error(os::get_last_error(), "cannot create the output directory " + path);
  if (!fs::is_directory(path)) throw std::runtime_error(path + " exists and is not a directory");
  if (!directory.list_campaign_directories().empty() || fs::exists(directory.get_snapshot_path(), ignored)) {
    throw std::runtime_error(
        path + " already contains another campaign or snapshot; choose a new --out" +
        (!directory.list_campaign_directories().empty() ? ", or use hangtrap resume" : ""));
  }
  if (::access(path.c_str(), R_OK | W_OK | X_OK) != 0) {
    throw std::system_error(os::get_last_error(), "cannot write to the output directory " + path);
  }
  // A non-empty directory keeps the permissions that the user gave it; the files that hangtrap creates in it
  // are private anyway.
  if (fs::is_empty(path, ignored)) ::chmod(path.c_str(), 0700);
  for (const char* reserved_name : {"journal", "runs", "report.html", "aftermath.json", "plan.json",
                                    "commands.log", ".reserve", nodes_subdirectory, dumps_subdirectory}) {
    if (!fs::exists(fs::path(path) / reserved_name) ||
        (std::string_view(reserved_name) == "commands.log" && directory.has_failed_setup_log()))
      continue;
    throw std::runtime_error(
        fmt::format("{} already contains '{}'; choose a new --out", path, reserved_name));
  }
  return directory;
}

OutputDirectory OutputDirectory::open(const std::string& path) {
  if (::access(path.c_str(), R_OK) != 0) throw std::system_error(os::get_last_error(), "cannot read " + path);
  OutputDirectory directory(path.substr(0, std::max<size_t>(1, path.find_last_not_of('/') + 1)));
  if (directory.list_campaign_directories().empty() &&
      ::access(directory.get_snapshot_path().c_str(), F_OK) != 0) {
    throw std::runtime_error(path + " contains no hangtrap campaign or snapshot");
  }
  return directory;
}

bool OutputDirectory::has_failed_setup_log() const {
  const auto file = os::open_regular_file(get_command_log_path());
  const auto start = file ? os::read_at(file->get(), 0, 16) : file.error();
  return start && (start->starts_with("== setup, ") || start->starts_with("== cleanup, ") ||
                   start->starts_with("== before_each, "));
}

void OutputDirectory::remove_campaign_files() const {
  const os::StallGuard guard(path_);
  std::error_code ignored;
  for (const std::string& entry :
       {get_campaign_path(), get_plan_path(), get_reserve_path(), get_post_run_state_path(),
        get_journal_path(1), get_session_result_path(1), get_journal_directory(), get_runs_directory()})
    fs::remove(entry, ignored);
  fs::remove_all(path_ + '/' + nodes_subdirectory, ignored);
  if (is_new_) fs::remove(path_, ignored);
}

std::string OutputDirectory::get_code_path(uint64_t hash) const {
  return fmt::format("{}/{:016x}", get_code_directory(), hash);
}

std::string OutputDirectory::get_task_directory(const std::string& path, unsigned task) {
  return fmt::format("{}/task-{}", path, task);
}

std::vector<OutputDirectory> OutputDirectory::list_campaign_directories() const {
  if (has_campaign()) return {*this};
  std::vector<OutputDirectory> tasks;
  for (const std::string& name : os::list_directory(path_)) {
    if (OutputDirectory task(path_ + '/' + name); name.starts_with("task-") && task.has_campaign())
      tasks.push_back(std::move(task));
  }
  return tasks;
}

std::string OutputDirectory::get_session_result_path(unsigned session_number) const {
  return fmt::format("{}/{}.end.json", get_journal_directory(), session_number);
}

std::string OutputDirectory::get_journal_path(unsigned session_number) const {
  return fmt::format("{}/{}.jsonl", get_journal_directory(), session_number);
}

std::string OutputDirectory::get_run_path(const Run& run, std::string_view extension) const {
  return fmt::format("{}/runs/{}-{:06}.{}", path_, run.session_number, run.number, extension);
}

std::string OutputDirectory::get_stall_path(const Run& run, size_t index) const {
  return get_run_path(run, fmt::format("stall-{}.json", index + 1));
}

void OutputDirectory::create_campaign_subdirectories() const {
  // If two campaigns start concurrently, mkdir succeeds for only one of them.
  for (const std::string& entry : {get_journal_directory(), get_runs_directory()}) {
    if (::mkdir(entry.c_str(), 0700) == 0) continue;
    if (errno == EEXIST)
      throw std::runtime_error(path_ + " already contains another campaign; choose a new --out");
    throw std::system_error(os::get_last_error(), "cannot create " + entry);
  }
}

bool OutputDirectory::has_campaign() const {
  return ::access(get_campaign_path().c_str(), F_OK) == 0;
}

Campaign OutputDirectory::load_campaign() const {
  return load_json<Campaign>(get_campaign_path());
}

PostRunState OutputDirectory::load_post_run_state() const {
  return fs::exists(get_post_run_state_path()) ? load_json<PostRunState>(get_post_run_state_path())
                                               : PostRunState();
}

void store_snapshot(const std::string& file, const Snapshot& snapshot) {
  os::replace_file(file, to_json_line(snapshot));
}

Snapshot load_snapshot(const std::string& file) {
  return load_json<Snapshot>(file);
}

}  // namespace hangtrap
