// large_calls CALL SECONDS: computes and makes blocking transfers of 1 MiB in turn, and exits with 1 if one
// is short or its bytes are wrong. With 0 seconds it makes one, whose peer stops halfway until the file "go"
// exists.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { block_size = 1 << 20, piece_size = 1 << 14 };

static char expected[block_size];
static char received[block_size];

static ssize_t transfer_block(const char* call, int descriptor) {
  struct iovec parts[] = {
      {expected, 1000}, {expected + 1000, 700000}, {expected + 701000, block_size - 701000}};
  const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
  if (strcmp(call, "send") == 0) return send(descriptor, expected, block_size, 0);
  if (strcmp(call, "sendmsg") == 0) return sendmsg(descriptor, &message, 0);
  if (strcmp(call, "writev") == 0) return writev(descriptor, parts, 3);
  if (strcmp(call, "write") == 0) return write(descriptor, expected, block_size);
  const ssize_t size = recv(descriptor, received, block_size, MSG_WAITALL);
  return memcmp(received, expected, block_size) == 0 ? size : -1;
}

static int serve_as_peer(int descriptor, int sends, int pauses) {
  for (size_t offset = 0;;) {
    if (pauses && offset >= block_size / 2 && access("go", F_OK) != 0) puts("halfway"), fflush(stdout);
    while (pauses && offset >= block_size / 2 && access("go", F_OK) != 0) usleep(1000);
    const size_t wanted = piece_size - offset % piece_size;
    const ssize_t size = sends ? send(descriptor, expected + offset, wanted, MSG_NOSIGNAL)
                               : read(descriptor, received, wanted);
    if (size <= 0) return 0;
    if (!sends && memcmp(received, expected + offset, (size_t)size) != 0) return 1;
    offset = (offset + (size_t)size) % block_size;
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* call = argv[1];
  const time_t end = time(NULL) + atoi(argv[2]);
  for (size_t index = 0; index < block_size; ++index) expected[index] = (char)(index % 251);
  int ends[2];
  if (strncmp(call, "write", 5) == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 2;
  if (fork() == 0)
    return close(ends[1]), serve_as_peer(ends[0], strcmp(call, "recv") == 0, atoi(argv[2]) == 0);
  close(ends[0]);

  ssize_t size = 0;
  do {
    for (volatile int turn = 0; turn < 5000000; turn = turn + 1) continue;
    size = transfer_block(call, ends[1]);
  } while (size == block_size && time(NULL) < end);
  printf("transferred %zd\n", size), fflush(stdout);
  close(ends[1]);
  int peer_status = 0;
  wait(&peer_status);
  return size != block_size || peer_status != 0;
}
