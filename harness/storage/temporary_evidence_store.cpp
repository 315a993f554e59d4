#include "harness/storage/temporary_evidence_store.hpp"

#include <filesystem>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration fallback_timeout = 3s;

std::string store_in_new_subdirectory(const std::string& parent, const std::vector<NamedFile>& files) {
  std::string directory = parent + "/hangtrap-evidence-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) return "";
  try {
    for (const NamedFile& file : files) os::replace_file(directory + '/' + file.name, file.content);
    return directory;
  } catch (const std::system_error&) {
    std::error_code ignored;
    std::filesystem::remove_all(directory, ignored);
    return "";
  }
}

}  // namespace

std::string store_in_temporary_directory(const std::vector<NamedFile>& files) {
  for (const char* parent : {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent == '\0') continue;
    auto directory = os::run_with_timeout(
        fallback_timeout, [parent, files] { return store_in_new_subdirectory(parent, files); });
    if (directory && !directory->empty()) return std::move(*directory);
  }
  return "";
}

}  // namespace hangtrap::harness
