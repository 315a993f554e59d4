#include "os/files/bounded_write.hpp"

#include <pthread.h>

#include <atomic>

#include "os/files/file_io.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {

TEST_CASE("bounded write: a write to a full pipe times out, even if no thread can be created") {
  const bool can_create_threads = GENERATE(true, false);
  pthread_attr_t original_attributes;
  pthread_attr_t attributes;
  ::pthread_getattr_default_np(&original_attributes);
  ::pthread_getattr_default_np(&attributes);
  // No stack of this size can be mapped.
  if (!can_create_threads) ::pthread_attr_setstacksize(&attributes, size_t{1} << 60);
  ::pthread_setattr_default_np(&attributes);
  const auto pipe = std::make_shared<os::Pipe>(os::make_pipe());
  const auto writer_thread = std::make_shared<std::atomic<pthread_t>>();
  const bool is_written = os::write_with_timeout(1s, [pipe, writer_thread] {
    *writer_thread = ::pthread_self();
    os::write_all(pipe->writer.get(), std::string(os::MiB, 'x'), "the pipe");
  });
  ::pthread_setattr_default_np(&original_attributes);
  ::pthread_attr_destroy(&attributes);
  ::pthread_attr_destroy(&original_attributes);
  CHECK(!is_written);
  CHECK((*writer_thread != ::pthread_self()) == can_create_threads);
}

}  // namespace hangtrap::test
