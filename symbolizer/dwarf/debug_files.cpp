#include "symbolizer/dwarf/debug_files.hpp"

#include <libdeflate.h>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr Duration debug_file_search_timeout = 700ms;
constexpr Duration debuginfod_timeout = 10s;

std::string get_directory_prefix(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

template <class Predicate>
std::shared_ptr<ElfFile> open_first_matching_file(const DebugFileSearch& search,
                                                  const std::vector<std::string>& paths, Predicate matches) {
  for (const std::string& root : search.roots) {
    for (const std::string& path : paths) {
      if (auto file = ElfFile::open(root + path); file && matches(*file)) return file;
    }
  }
  return nullptr;
}

std::vector<std::string> get_build_id_paths(const std::string& build_id) {
  if (build_id.size() <= 2) return {};
  return {fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2))};
}

std::shared_ptr<ElfFile> find_separate_debug_file(const ElfFile& module, const DebugFileSearch& search) {
  std::vector<std::string> paths = get_build_id_paths(search.build_id);
  std::optional<uint32_t> checksum;
  if (const ElfSection* link = module.find_section(".gnu_debuglink")) {
    const std::string name(os::get_file_name(read_c_string(link->bytes)));
    const std::string directory = get_directory_prefix(search.module_path);
    paths.insert(paths.end(),
                 {directory + name, directory + ".debug/" + name, "/usr/lib/debug" + directory + name});
    checksum = read_at_offset<uint32_t>(link->bytes, link->bytes.size() - sizeof(uint32_t));
  }
  return open_first_matching_file(search, paths, [&](const ElfFile& file) {
    if (file.find_section(".debug_info") == nullptr && file.find_section(".symtab") == nullptr) return false;
    if (!search.build_id.empty()) return file.get_build_id() == search.build_id;
    return libdeflate_crc32(0, file.get_bytes().data(), file.get_bytes().size()) == checksum;
  });
}

std::shared_ptr<ElfFile> find_dwz_file(const ElfFile& debug, const DebugFileSearch& search) {
  const ElfSection* link = debug.find_section(".gnu_debugaltlink");
  if (link == nullptr) return nullptr;
  const std::string name(read_c_string(link->bytes));
  const std::string build_id = format_hex(slice_bytes(link->bytes, name.size() + 1));
  std::vector<std::string> paths = get_build_id_paths(build_id);
  paths.push_back(name.starts_with('/') ? name : get_directory_prefix(search.module_path) + name);
  if (const size_t dwz_position = name.find(".dwz/"); dwz_position != std::string::npos) {
    paths.push_back("/usr/lib/debug/" + name.substr(dwz_position));
  }
  return open_first_matching_file(search, paths,
                                  [&](const ElfFile& file) { return file.get_build_id() == build_id; });
}

// Uses a separate process, since the client library blocks on the network with no timeout that hangtrap
// controls.
DebugFiles fetch_from_debuginfod(const DebugFileSearch& search) {
  const auto make_failure = [&](const char* reason) {
    return DebugFiles{.missing_evidence = MissingEvidence{
                          .item = "debug information", .reason = reason, .location = search.module_path}};
  };
  const auto client = os::find_executable("debuginfod-find", os::get_current_environment());
  if (!client) return make_failure("debuginfod-find is not found on PATH");
  const auto output =
      os::run_helper({*client, {*client, "debuginfo", search.build_id}, os::get_current_environment()},
                     make_deadline(debuginfod_timeout), 4 * os::KiB);
  if (!output || output->timed_out) return make_failure("debuginfod did not respond within 10 s");
  auto file = output->succeeded ? ElfFile::open(std::string(os::trim_whitespace(output->text))) : nullptr;
  if (!file || file->get_build_id() != search.build_id) return make_failure("debuginfod does not have it");
  return {file, find_dwz_file(*file, search)};
}

}  // namespace

DebugFiles find_debug_files(const std::shared_ptr<ElfFile>& module, const DebugFileSearch& search) {
  const auto local = os::run_with_timeout(debug_file_search_timeout, [module, search] {
    DebugFiles found{
        module->find_section(".debug_info") != nullptr ? module : find_separate_debug_file(*module, search)};
    if (found.main) found.shared = find_dwz_file(*found.main, search);
    return found;
  });
  if (!local) {
    return {.missing_evidence = MissingEvidence{.item = "debug information",
                                                .reason = "its file system did not respond",
                                                .location = search.module_path}};
  }
  if (local->main || !search.use_debuginfod || search.build_id.empty()) return *local;
  return fetch_from_debuginfod(search);
}

}  // namespace hangtrap::symbolizer
