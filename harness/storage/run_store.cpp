#include "harness/storage/run_store.hpp"

#include <sys/statvfs.h>

#include <filesystem>

#include "evidence/gpu_cores.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {
namespace {

constexpr uint64_t retained_runs_per_kind = 5;
constexpr size_t max_run_kind_count = 1000;
constexpr size_t max_remembered_match_count = 100'000;
constexpr uint64_t max_extra_output_size = 16 * os::MiB;
/// Enough for the current snapshot, the last journal lines and the report.
constexpr off_t reserve_size = 2 * os::MiB;
constexpr size_t reserve_file_count = 8;

/// A file occupies at least one block.
uint64_t estimate_disk_usage(uint64_t size) {
  return std::max<uint64_t>(size, 4 * os::KiB);
}

}  // namespace

RunStore::RunStore(const OutputDirectory& output_directory, unsigned session_number,
                   const JournalHeader& header, unsigned job_count)
    : output_directory_(output_directory), journal_(output_directory, session_number, header, job_count) {
  allocate_reserve();
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(output_directory.get_runs_directory(), error)) {
    if (file.path().extension() == ".log") used_output_size_ += estimate_disk_usage(file.file_size(error));
  }
}

void RunStore::allocate_reserve() {
  // On a nearly full disk, the reserve would take the space that the runs need.
  struct statvfs disk {};
  ::statvfs(output_directory_.get_path().c_str(), &disk);
  const std::string path = output_directory_.get_reserve_path();
  for (size_t count = disk.f_favail > 2 * reserve_file_count ? reserve_file_count : 1; count != 0; --count) {
    reserve_files_.emplace_back(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    ::unlink(path.c_str());
  }
  if (disk.f_bavail * disk.f_frsize > 2 * reserve_size)
    ::posix_fallocate(reserve_files_.front().get(), 0, reserve_size);
}

std::error_code RunStore::try_write(const std::function<void()>& write) {
  for (bool is_retry = false;; is_retry = true) {
    try {
      write();
      return {};
    } catch (const std::system_error& error) {
      record_failure(error.code());
      if (is_retry || !os::is_out_of_space(error.code())) return error.code();
    } catch (const std::bad_alloc&) {
      record_failure(std::make_error_code(std::errc::not_enough_memory));
      return std::make_error_code(std::errc::not_enough_memory);
    }
    // Closed outside the lock, since that can block.
    std::vector<os::FileDescriptor> released;
    const std::lock_guard lock(mutex_);
    released.swap(reserve_files_);
  }
}

void RunStore::record_failure(std::error_code error) {
  const std::lock_guard lock(mutex_);
  if (!failure_ || error == os::make_stalled_file_system_error()) failure_ = error;
}

std::error_code RunStore::get_failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool RunStore::register_run_for_retention(const Run& run) {
  if (has_loss(run.missing_evidence, EvidenceLoss::snapshot)) return true;
  const std::lock_guard lock(mutex_);
  bool is_retained = false;
  const auto count = [&](const std::string& kind, uint64_t retained_count) {
    if (run_count_by_kind_.size() < max_run_kind_count || run_count_by_kind_.contains(kind))
      is_retained = ++run_count_by_kind_[kind] <= retained_count || is_retained;
  };
  const std::string kind =
      (is_failure(run) || run.outcome != Outcome::lost ? get_enum_name(run.outcome) : "") + run.signature;
  count(lacks_gpu_core(run) ? kind + " without a GPU core" : kind, retained_runs_per_kind);
  if (run_count_by_kind_.size() < max_run_kind_count / 2)
    count(fmt::format("{} in {}", kind, run.configuration), 1);
  if (run.passed_despite_crash) count("survived", retained_runs_per_kind);
  for (const Stall& stall : run.stalls)
    count(stall.signature + (stall.recovered ? " recovered" : ""), retained_runs_per_kind);
  return is_retained;
}

bool RunStore::try_reserve_output_space(uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (used_output_size_ + estimate_disk_usage(size) > max_extra_output_size) return false;
  used_output_size_ += estimate_disk_usage(size);
  return true;
}

bool RunStore::register_matches(const Run& run) {
  const std::lock_guard lock(mutex_);
  const size_t known_count = match_hashes_.size();
  for (const OutputMatch& match : run.matches) {
    if (match_hashes_.size() < max_remembered_match_count)
      match_hashes_.insert(std::hash<std::string>()(run.signature + match.test + match.line));
  }
  return match_hashes_.size() == known_count;
}

}  // namespace hangtrap::harness
