#include "symbolizer/python/python_futures.hpp"

#include <set>

namespace hangtrap::symbolizer {

PythonFutureIndex::PythonFutureIndex(PythonFrameReader& frames, const std::vector<PythonThread>& threads)
    : frames_(frames), objects_(frames.get_objects()) {
  for (const PythonThread& thread : threads) {
    for (const PythonFrame& frame : thread.frames) add_frame(frame, thread.tid);
  }
}

/// `queue` is a _queue.SimpleQueue, which has a list before 3.13 and a ring buffer since.
std::vector<PythonObject> PythonFutureIndex::read_queue_items(PythonObject queue) {
  if (objects_.read_type_name(queue) != "_queue.SimpleQueue") return {};
  if (objects_.get_layout().minor < 13) return objects_.read_items(objects_.read_field(queue, 16));
  return objects_.read_words(objects_.read_field(queue, 24),
                             std::min(objects_.read_field(queue, 32), PythonObjectReader::max_item_count));
}

void PythonFutureIndex::add_frame(const PythonFrame& frame, pid_t tid) {
  if (frame.is_in("/concurrent/futures/thread.py", "run")) {
    running_workers_[objects_.find_attribute(frames_.find_local(frame, "self"), "future")] = tid;
  } else if (frame.is_in("/concurrent/futures/thread.py", "_worker")) {
    const PythonObject queue = frames_.find_local(frame, "work_queue");
    if (queue == 0) return;
    queue_workers_[queue].push_back(tid);
    if (queue_workers_[queue].size() > 1) return;
    for (const PythonObject item : read_queue_items(queue))
      work_queues_[objects_.find_attribute(item, "future")] = queue;
  } else if (frame.is_in("/concurrent/futures/process.py", "run")) {
    const PythonObject items =
        objects_.find_attribute(frames_.find_local(frame, "self"), "pending_work_items");
    for (const auto& item : objects_.read_dict(items))
      work_queues_[objects_.find_attribute(item.second, "future")] = 0;
  }
}

std::optional<LockWait> PythonFutureIndex::describe_wait(const PythonFrame& frame) {
  std::vector<PythonObject> futures;
  bool needs_all_futures = false;
  if (frame.function == "result" || frame.function == "exception") {
    futures = {frames_.find_local(frame, "self")};
  } else if (frame.function == "wait") {
    futures = objects_.read_items(frames_.find_local(frame, "not_done"));
    needs_all_futures = objects_.read_string(frames_.find_local(frame, "return_when")) == "ALL_COMPLETED";
  } else if (frame.function == "as_completed") {
    futures = objects_.read_items(frames_.find_local(frame, "pending"));
  }
  std::erase_if(futures, [&](PythonObject future) {
    const std::string& state = objects_.read_string(objects_.find_attribute(future, "_state"));
    return state != "PENDING" && state != "RUNNING";
  });
  if (futures.empty()) return std::nullopt;

  LockWait wait{.kind = WaitKind::future, .address = Address{futures.front()}};
  std::set<pid_t> workers;
  bool are_all_workers_known = true;
  for (const PythonObject future : futures) {
    if (const auto worker = running_workers_.find(future); worker != running_workers_.end()) {
      if (needs_all_futures) return LockWait{WaitKind::future, Address{future}, worker->second};
      workers.insert(worker->second);
    } else if (const auto queue = work_queues_.find(future);
               queue != work_queues_.end() && queue->second != 0) {
      workers.insert(queue_workers_[queue->second].begin(), queue_workers_[queue->second].end());
    } else {
      are_all_workers_known = false;
      wait.shared = wait.shared || queue != work_queues_.end();
    }
  }
  if (are_all_workers_known && workers.size() == 1) {
    wait.owner = *workers.begin();
  } else {
    wait.referring_threads.assign(workers.begin(), workers.end());
  }
  return wait;
}

}  // namespace hangtrap::symbolizer
