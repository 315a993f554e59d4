#include "symbolizer/core/module_finder.hpp"

#include <sys/stat.h>

#include "symbolizer/elf/module_loading.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr const char* missing_module_reason =
    "the file was not found; give a copy with --sysroot or --debug-dir";
constexpr const char* changed_module_reason =
    "the file has changed since the core was written, and is not used; give the original with --sysroot or "
    "--debug-dir";
constexpr const char* unverified_module_reason =
    "the core has no build id for the file, so it was matched only by its headers";
constexpr const char* unidentified_module_reason =
    "the core lacks the file's first page, so the file is used only to unwind; if it has not changed, "
    "--sysroot / uses its names too";

bool is_at_or_before(const timespec& time, Timestamp limit) {
  const auto since_epoch = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  return Timestamp(std::chrono::floor<Duration>(since_epoch)) <= limit;
}

/// Compares the extent of the code and of the whole image.
bool has_same_layout(const CoreModule& module, const std::vector<Elf64_Phdr>& segments) {
  const uint64_t bias = compute_module_bias(module, segments);
  uint64_t image_end = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    image_end = (bias + segment.p_vaddr + segment.p_filesz + page_size - 1) / page_size * page_size;
    if ((segment.p_flags & PF_X) != 0 &&
        std::ranges::count(module.mappings, image_end, &os::Mapping::end) == 0)
      return false;
  }
  return image_end == module.mappings.back().end;
}

/// For a module without a build id in the core. The time stamps of a copy below the sysroot say nothing.
bool is_plausible_file(const CoreModule& module, const ModuleMatch& candidate, bool is_copy,
                       Timestamp dump_time) {
  struct stat status {};
  if (!is_copy && (module.mappings.front().deleted || ::stat(candidate.path.c_str(), &status) != 0 ||
                   !is_at_or_before(status.st_mtim, dump_time)))
    return false;
  if (!module.first_page.empty()) {
    const std::string_view first_page = slice_bytes(candidate.file->get_bytes(), 0, page_size);
    return module.first_page.starts_with(first_page);
  }
  // A package manager keeps the modification time of the files that it installs.
  return has_same_layout(module, candidate.segments) &&
         (is_copy || is_at_or_before(status.st_ctim, dump_time));
}

}  // namespace

uint64_t compute_module_bias(const CoreModule& module, const std::vector<Elf64_Phdr>& segments) {
  const auto first = std::ranges::find(segments, uint32_t{PT_LOAD}, &Elf64_Phdr::p_type);
  return module.mappings.front().start -
         (first != segments.end() ? first->p_vaddr / page_size * page_size : 0);
}

std::shared_ptr<ElfFile> ModuleFinder::open_cached_file(const std::string& path) const {
  if (const std::lock_guard lock(mutex_); files_.contains(path)) return files_.at(path);
  // Not under the mutex, so that a file system that blocks delays no other file.
  auto file = ElfFile::open(path);
  const std::lock_guard lock(mutex_);
  return files_.try_emplace(path, std::move(file)).first->second;
}

ModuleMatch ModuleFinder::find_module(const CoreModule& module, Timestamp dump_time) const {
  const std::string& mapped_path = module.mappings.front().path;
  const char* problem = missing_module_reason;
  for (const std::string& path : {sysroot_.empty() ? "" : sysroot_ + mapped_path, mapped_path,
                                  index_.find_code_file(module.build_id)}) {
    ModuleMatch candidate{path.empty() ? nullptr : open_cached_file(path), path};
    if (!candidate.file) continue;
    candidate.segments = parse_program_headers(candidate.file->get_bytes());
    if (module.build_id.empty() ? is_plausible_file(module, candidate, path != mapped_path, dump_time)
                                : candidate.file->get_build_id() == module.build_id) {
      candidate.is_only_for_unwinding = module.first_page.empty() && path == mapped_path;
      if (module.build_id.empty())
        candidate.problem =
            candidate.is_only_for_unwinding ? unidentified_module_reason : unverified_module_reason;
      return candidate;
    }
    problem = changed_module_reason;
  }
  return {.problem = problem};
}

std::string ModuleFinder::find_unmodified_file(const std::string& path, Timestamp dump_time) const {
  struct stat status {};
  if (!sysroot_.empty() && ::stat((sysroot_ + path).c_str(), &status) == 0) return sysroot_ + path;
  return ::stat(path.c_str(), &status) == 0 && is_at_or_before(status.st_mtim, dump_time) ? path : "";
}

}  // namespace hangtrap::symbolizer
