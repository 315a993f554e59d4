// driver_fs DIRECTORY: emulates driver files that fail or are slow. Like sysfs, a read returns one page. The
// mount is in its own namespace, so access it through /proc/PID/root. The name of a file selects its
// behavior:
//   1 to 199   every read fails with that errno
//   slow       a dump of 1,000 pages; each takes 200 ms until the file "fast" exists in the working directory
//   expiring   a dump whose reads fail with ENODEV after 3 pages
//   blocking   a dump whose reads never return after 3 pages
#define FUSE_USE_VERSION 35
#include <errno.h>
#include <fuse3/fuse_lowlevel.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

enum { page_size = 4096, slow_page_count = 1000, readable_page_count = 3 };
/// The inode of an error file is `error_inode_base` plus its errno.
enum { slow_inode = 2, expiring_inode, blocking_inode, error_inode_base };

static struct stat make_status(fuse_ino_t inode) {
  return (struct stat){.st_ino = inode, .st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0755 : S_IFREG | 0444};
}

static void look_up_name(fuse_req_t request, fuse_ino_t parent, const char* name) {
  (void)parent;
  const fuse_ino_t inode = strcmp(name, "slow") == 0       ? slow_inode
                           : strcmp(name, "expiring") == 0 ? expiring_inode
                           : strcmp(name, "blocking") == 0 ? blocking_inode
                                                           : error_inode_base + strtoul(name, NULL, 10);
  fuse_reply_entry(request, &(struct fuse_entry_param){.ino = inode, .attr = make_status(inode)});
}

static void get_status(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
  (void)file;
  const struct stat status = make_status(inode);
  fuse_reply_attr(request, &status, 1000);
}

static void open_uncached(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
  (void)inode;
  file->direct_io = 1;
  fuse_reply_open(request, file);
}

static void read_page(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                      struct fuse_file_info* file) {
  (void)file;
  const off_t page_index = offset / page_size;
  if (inode > error_inode_base) {
    fuse_reply_err(request, (int)(inode - error_inode_base));
  } else if (inode == slow_inode || page_index < readable_page_count) {
    if (inode == slow_inode && access("fast", F_OK) != 0) usleep(200000);
    char page[page_size];
    memset(page, 'a' + (int)(page_index % 26), sizeof page);
    const size_t remaining_size = page_index < slow_page_count ? (size_t)(page_size - offset % page_size) : 0;
    fuse_reply_buf(request, page, size < remaining_size ? size : remaining_size);
  } else if (inode == expiring_inode) {
    fuse_reply_err(request, ENODEV);
  } else {
    puts("holding");
    fflush(stdout);
  }
}

int main(int argc, char** argv) {
  // Ensures that blocked callers are released, whatever happens to the test.
  alarm(300);
  const struct fuse_lowlevel_ops operations = {
      .lookup = look_up_name, .getattr = get_status, .open = open_uncached, .read = read_page};
  struct fuse_args no_arguments = FUSE_ARGS_INIT(1, argv);
  struct fuse_session* session = fuse_session_new(&no_arguments, &operations, sizeof operations, NULL);
  const int is_mounted = argc == 2 && unshare(CLONE_NEWNS) == 0 &&
                         mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                         fuse_session_mount(session, argv[1]) == 0;
  puts(is_mounted ? "ready" : "ready, but cannot mount");
  fflush(stdout);
  return is_mounted ? fuse_session_loop(session) : 1;
}
