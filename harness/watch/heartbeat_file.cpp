#include "harness/watch/heartbeat_file.hpp"

#include <sys/stat.h>

#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

constexpr off_t heartbeat_tail_size = 1024;

}  // namespace

HeartbeatFile::HeartbeatFile() : file_(::mkostemp(path_.data(), O_CLOEXEC)) {
  if (!file_) path_ = "/dev/null";
}

std::optional<std::string> HeartbeatFile::read_new_heartbeats() {
  struct stat status {};
  // The file is empty between a writer's truncation and its write.
  if (::fstat(file_.get(), &status) != 0 || status.st_size == 0) return std::nullopt;
  const std::tuple version{status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size};
  if (version == version_) return std::nullopt;
  const off_t offset = std::max<off_t>(status.st_size - heartbeat_tail_size, 0);
  auto text = os::read_at(file_.get(), static_cast<uint64_t>(offset), heartbeat_tail_size);
  if (!text || text->empty()) return std::nullopt;
  version_ = version;
  // Frees the memory of a file that the job keeps open.
  if (status.st_blocks * S_BLKSIZE > static_cast<off_t>(os::MiB))
    ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, offset);
  return std::move(*text);
}

void HeartbeatFile::remove_file() const {
  if (file_) ::unlink(path_.c_str());
}

}  // namespace hangtrap::harness
