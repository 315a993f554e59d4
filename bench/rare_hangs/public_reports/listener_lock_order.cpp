// Lock-order inversion: the receiver calls a listener under reader_mutex; the executor reads status under
// event_mutex. https://github.com/ros2/rmw_fastrtps/pull/890
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

static std::mutex reader_mutex, event_mutex, queue_mutex;
static std::condition_variable queue_changed;
static int lost_count = 0, reported_count = 0, pending_count = 0;
static bool status_changed = false, receiver_finished = false;
static std::vector<std::string> history;

static int get_lost_count() {
  std::lock_guard lock(reader_mutex);
  return lost_count;
}

static void notify_sample_lost() {
  std::lock_guard event_lock(event_mutex);
  status_changed = true;
  std::lock_guard queue_lock(queue_mutex);
  ++pending_count;
  queue_changed.notify_one();
}

static void take_event() {
  std::lock_guard lock(event_mutex);
  reported_count = get_lost_count();
  status_changed = false;
}

static void receive_samples() {
  int expected_sequence = 0;
  for (int sequence = 0; sequence < 6000; ++sequence) {
    if (sequence % 2000 == 1000) continue;  // The transport drops these sequence numbers.
    std::string payload;
    for (int field = 0; field < 8; ++field) payload += std::to_string(sequence * 0.25 + field) + ',';
    std::lock_guard lock(reader_mutex);
    history.push_back(std::move(payload));
    if (sequence != expected_sequence) {
      lost_count += sequence - expected_sequence;
      notify_sample_lost();
    }
    expected_sequence = sequence + 1;
  }
  std::lock_guard lock(queue_mutex);
  receiver_finished = true;
  queue_changed.notify_one();
}

int main() {
  std::jthread receiver(receive_samples);
  for (;;) {
    std::unique_lock lock(queue_mutex);
    queue_changed.wait(lock, [] { return pending_count > 0 || receiver_finished; });
    if (pending_count == 0) break;
    --pending_count;
    lock.unlock();
    take_event();
  }
  return reported_count == 3 && !status_changed ? 0 : 1;
}
