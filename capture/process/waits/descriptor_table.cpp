#include "capture/process/waits/descriptor_table.hpp"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {

void DescriptorTable::add_process(pid_t pid, pid_t live_thread) {
  constexpr size_t max_descriptor_count = 4096;
  live_threads_[pid] = live_thread;
  std::vector<int> descriptors = os::list_numeric_entries(os::make_proc_path(live_thread, "fd"));
  if (descriptors.size() > max_descriptor_count) truncated_processes_.push_back(pid);
  descriptors.resize(std::min(descriptors.size(), max_descriptor_count));
  for (const int descriptor : descriptors) {
    const auto target = os::read_descriptor_target(live_thread, descriptor);
    // The link's own permissions are the access mode of the descriptor.
    struct stat link {};
    if (!target ||
        ::lstat(os::make_proc_path(live_thread, "fd/" + std::to_string(descriptor)).c_str(), &link) != 0)
      continue;
    targets_[{pid, descriptor}] = *target;
    files_by_target_[*target].push_back(
        {pid, descriptor, (link.st_mode & S_IRUSR) != 0, (link.st_mode & S_IWUSR) != 0});
  }
}

std::string DescriptorTable::get_target(pid_t pid, int descriptor) const {
  const auto found = targets_.find({pid, descriptor});
  return found != targets_.end() ? found->second : "";
}

std::vector<DescriptorTable::OpenFile> DescriptorTable::find_open_files(const std::string& target) const {
  const auto found = files_by_target_.find(target);
  return found != files_by_target_.end() ? found->second : std::vector<OpenFile>();
}

std::vector<FileLock> DescriptorTable::read_held_locks(const OpenFile& file) const {
  return parse_held_locks(
      os::read_proc_entry(live_threads_.at(file.pid), "fdinfo/" + std::to_string(file.descriptor)));
}

std::optional<std::string> find_unix_socket_peer(const std::string& target) {
  constexpr std::string_view prefix = "socket:[";
  const auto inode =
      os::parse_integer<uint32_t>(target.substr(prefix.size(), target.size() - prefix.size() - 1));
  if (!inode) return std::nullopt;
  const struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = AF_UNIX,
             .udiag_states = ~0U,
             .udiag_ino = *inode,
             .udiag_show = UDIAG_SHOW_PEER,
             .udiag_cookie = {~0U, ~0U}}};
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    rtattr attribute;
    uint32_t peer_inode;
  } response{};
  // The kernel replies during the send.
  const os::FileDescriptor socket(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
  if (::send(socket.get(), &request, sizeof request, 0) < 0 ||
      ::recv(socket.get(), &response, sizeof response, 0) != sizeof response ||
      response.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || response.attribute.rta_type != UNIX_DIAG_PEER)
    return std::nullopt;
  return std::string(prefix) + std::to_string(response.peer_inode) + ']';
}

}  // namespace hangtrap::capture
