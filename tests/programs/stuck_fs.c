// stuck_fs DIRECTORY: emulates an unresponsive driver. Its file "device" never responds to an ioctl or a
// read. The mount is in its own namespace, so access it through /proc/PID/root. It disappears when the server
// exits.
#define FUSE_USE_VERSION 35
#include <fuse3/fuse_lowlevel.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

static struct stat status_of(fuse_ino_t node) {
  return (struct stat){
      .st_ino = node, .st_mode = node == FUSE_ROOT_ID ? S_IFDIR | 0755 : S_IFREG | 0777, .st_size = 4096};
}

static void look_up(fuse_req_t request, fuse_ino_t parent, const char* name) {
  (void)name;
  fuse_reply_entry(request, &(struct fuse_entry_param){.ino = parent + 1, .attr = status_of(parent + 1)});
}

static void get_status(fuse_req_t request, fuse_ino_t node, struct fuse_file_info* file) {
  (void)file;
  const struct stat status = status_of(node);
  fuse_reply_attr(request, &status, 1000);
}

static void open_uncached(fuse_req_t request, fuse_ino_t node, struct fuse_file_info* file) {
  (void)node;
  file->direct_io = 1;
  fuse_reply_open(request, file);
}

static void never_answer() {
  puts("holding");
  fflush(stdout);
}

int main(int argc, char** argv) {
  // Ensures that blocked callers are released, whatever happens to the test.
  alarm(120);
  const struct fuse_lowlevel_ops operations = {.lookup = look_up,
                                               .getattr = get_status,
                                               .open = open_uncached,
                                               .ioctl = never_answer,
                                               .read = never_answer};
  struct fuse_args none = FUSE_ARGS_INIT(1, argv);
  struct fuse_session* session = fuse_session_new(&none, &operations, sizeof operations, NULL);
  const int mounted = argc == 2 && unshare(CLONE_NEWNS) == 0 &&
                      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                      fuse_session_mount(session, argv[1]) == 0;
  puts(mounted ? "ready" : "ready, but cannot mount");
  fflush(stdout);
  return mounted ? fuse_session_loop(session) : 1;
}
