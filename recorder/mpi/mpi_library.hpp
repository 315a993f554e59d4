#pragma once

#include <pthread.h>

#include "recorder/mpi/rank_state.hpp"

extern "C" __attribute__((visibility("default"))) hangtrap::mpi::RankState hangtrap_mpi_state;

// The MPI library of this process, and the differences between the ABIs of Open MPI and MPICH.
namespace hangtrap::mpi {

/// An integer, pointer or handle argument. The upper half of a 32-bit argument is undefined.
using Word = uint64_t;

struct MpiLibrary {
  /// Open MPI's handles are pointers, and MPICH's are 32-bit integers.
  bool has_pointer_handles;
  bool is_multithreaded;
  int32_t any_source;
  Word world, self, null_communicator, null_request, empty_request;

  int (*comm_group)(Word communicator, Word* group);
  int (*comm_remote_group)(Word communicator, Word* group);
  int (*comm_test_inter)(Word communicator, int* is_intercommunicator);
  int (*group_size)(Word group, int* size);
  int (*group_translate_ranks)(Word group, int count, const int* ranks, Word other, int* other_ranks);
  int (*group_free)(Word* group);

  Word to_handle(Word argument) const {
    return has_pointer_handles ? argument : static_cast<uint32_t>(argument);
  }
  Word read_handle(Word array, size_t index = 0) const {
    return has_pointer_handles ? reinterpret_cast<const Word*>(array)[index]
                               : reinterpret_cast<const uint32_t*>(array)[index];
  }
  /// Both libraries return a shared, predefined request for an operation that completed at once.
  bool is_completed_request(Word request) const {
    return has_pointer_handles ? request == empty_request : request >> 30 == 1;
  }
};

inline MpiLibrary library;
inline StateHeader& header = hangtrap_mpi_state.header;

/// Selects the MPI library that dlsym finds in `scope`, unless one is already selected. Returns whether
/// `scope` has the selected library and its ABI is known.
bool select_library(void* scope);

/// Starts to record if the selected library has been initialized. Returns whether calls are recorded.
bool start_recording();

/// Guards the state under MPI_THREAD_MULTIPLE. Never held during a call into MPI.
class StateLock {
 public:
  StateLock() {
    if (library.is_multithreaded) pthread_mutex_lock(&mutex_);
  }
  StateLock(const StateLock&) = delete;
  ~StateLock() {
    if (library.is_multithreaded) pthread_mutex_unlock(&mutex_);
  }

 private:
  static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace hangtrap::mpi
