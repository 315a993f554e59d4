#include "capture/system/library_info_cache.hpp"

#include <filesystem>
#include <set>

#include "analysis/regex.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/elf/gpu_architectures.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_cached_module_count = 10'000;

/// The memory map has a library's real file name, which ends in its full version.
std::string parse_library_version(std::string_view path) {
  static const analysis::Regex suffix_pattern(R"(\.so\.\d[\w.]*$)");
  static const analysis::Regex infix_pattern(R"(-\d+(\.\d+)+\.so)");
  if (const auto found = suffix_pattern.find_first(os::get_file_name(path)))
    return std::string(found->substr(4));
  const auto found = infix_pattern.find_first(os::get_file_name(path));
  return found ? std::string(found->substr(1, found->size() - 4)) : "";
}

Module read_module_info(Module module, pid_t pid) {
  for (const std::string& path : {os::make_proc_path(pid, "root") + module.path, std::string(module.path)}) {
    const auto file = module.deleted ? nullptr : symbolizer::ElfFile::open(path);
    if (!file || (!module.build_id.empty() && module.build_id != file->get_build_id())) continue;
    module.build_id = SystemText(file->get_build_id());
    for (const std::string& name : symbolizer::read_gpu_architectures(*file))
      module.architectures.emplace_back(name);
    break;
  }
  return module;
}

}  // namespace

void LibraryInfoCache::add_library_info(std::vector<Module>& modules, pid_t pid,
                                        std::vector<MissingEvidence>& missing_evidence) {
  if (modules_.size() > max_cached_module_count) modules_.clear();
  const auto get_key = [](const Module& module) { return module.path + module.build_id; };
  std::vector<Module> uncached;
  std::ranges::copy_if(modules, std::back_inserter(uncached),
                       [&](const Module& candidate) { return !modules_.contains(get_key(candidate)); });
  const auto results = os::map_with_timeout(uncached.size(), {1s, 4, 1}, [uncached, pid](size_t index) {
    return read_module_info(uncached[index], pid);
  });
  for (size_t index = 0; index < uncached.size(); ++index) {
    if (results[index]) modules_[get_key(uncached[index])] = *results[index];
    if (!results[index])
      add_missing_evidence(missing_evidence, {"the GPU code in some libraries", "the read timed out"});
  }
  for (Module& module : modules) {
    if (const auto cached = modules_.find(get_key(module)); cached != modules_.end()) {
      module.build_id = cached->second.build_id;
      module.architectures = cached->second.architectures;
    }
    module.version = parse_library_version(module.path);
  }
}

std::vector<Module> LibraryInfoCache::resolve_paths(const std::vector<std::string>& paths) {
  if (resolved_.size() > max_cached_module_count) resolved_.clear();
  std::vector<std::string> uncached;
  std::ranges::copy_if(paths, std::back_inserter(uncached), [&](const std::string& candidate_path) {
    return !resolved_.contains(candidate_path);
  });
  const auto found = os::map_with_timeout(uncached.size(), {1s, 1, 1}, [uncached](size_t index) {
    std::error_code error;
    const std::string real_path = std::filesystem::canonical(uncached[index], error);
    return Module{.path = error ? uncached[index] : real_path,
                  .deleted = error == std::errc::no_such_file_or_directory};
  });
  for (size_t index = 0; index < uncached.size(); ++index)
    resolved_[uncached[index]] = found[index].value_or(Module{uncached[index]});

  std::set<std::string> seen;
  std::vector<Module> modules;
  for (const std::string& path : paths) {
    if (const Module& module = resolved_[path]; seen.insert(module.path).second) modules.push_back(module);
  }
  return modules;
}

}  // namespace hangtrap::capture
