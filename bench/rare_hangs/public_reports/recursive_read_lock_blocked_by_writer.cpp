// A catalog that acquires a writer-preferring reader-writer lock recursively.
// Modelled on https://github.com/arangodb/arangodb/pull/14130
#include <pthread.h>

#include <chrono>
#include <map>
#include <string>
#include <thread>

class Catalog {
 public:
  void add_collection(const std::string& name, int document_count) {
    pthread_rwlock_wrlock(&lock_);
    document_counts_[name] = document_count;
    pthread_rwlock_unlock(&lock_);
  }
  bool has_collection(const std::string& name) {
    pthread_rwlock_rdlock(&lock_);
    const bool found = document_counts_.contains(name);
    pthread_rwlock_unlock(&lock_);
    return found;
  }
  int get_document_count(const std::string& name) {
    pthread_rwlock_rdlock(&lock_);
    const int document_count = has_collection(name) ? document_counts_.at(name) : 0;
    pthread_rwlock_unlock(&lock_);
    return document_count;
  }

 private:
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  std::map<std::string, int> document_counts_;
};

int main() {
  constexpr int query_count = 8;
  constexpr int user_count = 25;
  Catalog catalog;
  catalog.add_collection("users", user_count);
  std::thread importer([&catalog] {
    for (const char* name : {"orders", "invoices"}) {
      std::this_thread::sleep_for(std::chrono::microseconds(2700));  // Simulated disk latency.
      catalog.add_collection(name, 100);
    }
  });
  int total = 0;
  for (int index = 0; index < query_count; ++index) {
    total += catalog.get_document_count("users");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // Interval between client requests.
  }
  importer.join();
  return total == query_count * user_count && catalog.has_collection("invoices") ? 0 : 1;
}
