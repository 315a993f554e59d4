#include "symbolizer/elf/build_id_index.hpp"

#include <filesystem>

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {
namespace {

int rank_debug_file(const ElfFile& file) {
  return (file.find_section(".debug_info") != nullptr ? 2 : 0) +
         (file.find_section(".symtab") != nullptr ? 1 : 0);
}

}  // namespace

BuildIdIndex::BuildIdIndex(const std::vector<std::string>& directories) {
  namespace fs = std::filesystem;
  for (const std::string& directory : directories) {
    if (!fs::is_directory(directory))
      throw std::runtime_error("--debug-dir: " + directory + " is not a directory");
    for (const auto& item :
         fs::recursive_directory_iterator(directory, fs::directory_options::skip_permission_denied)) {
      const auto file = ElfFile::open(item.path());
      if (!file || file->get_build_id().empty()) continue;
      Entry& entry = entries_[file->get_build_id()];
      if (file->find_section(".text") != nullptr) entry.code_path = item.path();
      if (rank_debug_file(*file) <= entry.debug_rank) continue;
      entry.debug_rank = rank_debug_file(*file);
      entry.debug_path = item.path();
    }
  }
}

std::string BuildIdIndex::find_debug_file(const std::string& build_id) const {
  return entries_.contains(build_id) ? entries_.at(build_id).debug_path : "";
}

std::string BuildIdIndex::find_code_file(const std::string& build_id) const {
  return entries_.contains(build_id) ? entries_.at(build_id).code_path : "";
}

}  // namespace hangtrap::symbolizer
