#pragma once

#include <map>
#include <string>
#include <vector>

namespace hangtrap::symbolizer {

/// The ELF files found recursively in some directories, by build id.
class BuildIdIndex {
 public:
  /// Throws if one of `directories` is not a directory.
  explicit BuildIdIndex(const std::vector<std::string>& directories);

  /// Returns the path of the file with the most debug information, or "".
  std::string find_debug_file(const std::string& build_id) const;
  /// Returns the path of a file that has the module's code, which a separate debug file lacks, or "".
  std::string find_code_file(const std::string& build_id) const;

 private:
  struct Entry {
    std::string debug_path;
    int debug_rank = 0;
    std::string code_path;
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace hangtrap::symbolizer
