// A connection pool. Workers lock a connection and then the pool to return it; the statistics thread, which
// runs once, locks the pool and then a connection.
#include <array>
#include <mutex>
#include <thread>
#include <vector>

namespace {

struct Connection {
  std::mutex mutex;
  long request_count = 0;
};

std::mutex pool_mutex;
std::array<Connection, 4> connections;
long returned_count = 0;

void send_requests(Connection& connection) {
  for (int request = 0; request < 200; ++request) {
    const std::lock_guard connection_lock(connection.mutex);
    ++connection.request_count;
  }
  const std::lock_guard connection_lock(connection.mutex);
  const std::lock_guard pool_lock(pool_mutex);
  ++returned_count;
}

void sum_requests(long& total) {
  // The reporting interval.
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  const std::lock_guard pool_lock(pool_mutex);
  for (Connection& connection : connections) {
    const std::lock_guard connection_lock(connection.mutex);
    total += connection.request_count;
  }
}

}  // namespace

int main() {
  long total = 0;
  std::vector<std::jthread> threads;
  for (Connection& connection : connections) threads.emplace_back(send_requests, std::ref(connection));
  threads.emplace_back(sum_requests, std::ref(total));
}
