#include "harness/watch/job_directory.hpp"

#include <fmt/chrono.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "harness/launchers/slurm/task_environment.hpp"
#include "harness/storage/temporary_evidence_store.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration directory_creation_timeout = 4s;
/// Enough for the campaign's description and a small snapshot.
constexpr uint64_t min_free_size = 256 * os::KiB;

/// Returns the first of `path`, "`path`-2", ... that does not exist or that holds no evidence.
OutputDirectory claim_directory(const std::string& path) {
  for (unsigned number = 1;; ++number) {
    try {
      OutputDirectory directory =
          OutputDirectory::create(number == 1 ? path : fmt::format("{}-{}", path, number));
      struct statvfs disk {};
      if (::statvfs(directory.get_path().c_str(), &disk) == 0 && disk.f_blocks != 0 &&
          disk.f_bavail * disk.f_frsize < min_free_size)
        throw std::system_error(ENOSPC, std::generic_category(), "cannot write to " + directory.get_path());
      directory.create_campaign_subdirectories();
      return directory;
    } catch (const std::system_error&) {
      throw;
    } catch (const std::runtime_error&) {
      // Another job has this name.
    }
  }
}

OutputDirectory create_requested_directory(const std::string& requested_path) {
  std::string path = slurm::prepare_task_directory(requested_path);
  if (path.empty()) path = slurm::get_job_directory_name();
  if (path.empty()) path = fmt::format("hangtrap-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  path.resize(std::max<size_t>(1, path.find_last_not_of('/') + 1));
  // These calls can block before OutputDirectory::create starts its StallGuard, which would end the process.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::ignore = std::filesystem::is_empty(path, ignored);
  return claim_directory(path);
}

}  // namespace

OutputDirectory create_job_directory(const WatchContext& context) {
  std::string error_message = "the output directory is not responding";
  try {
    auto directory = os::run_with_timeout(directory_creation_timeout, [path = context.output_path] {
      return create_requested_directory(path);
    });
    if (directory) return std::move(*directory);
  } catch (const std::system_error& error) {
    error_message = error.what();
  }
  const std::string temporary_path = store_in_temporary_directory({});
  if (temporary_path.empty()) throw std::runtime_error(error_message);
  context.log_message(error_message + "; using " + temporary_path);
  return claim_directory(temporary_path);
}

}  // namespace hangtrap::harness
