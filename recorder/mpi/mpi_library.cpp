#include "recorder/mpi/mpi_library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "recorder/mpi/communicators.hpp"

hangtrap::mpi::RankState hangtrap_mpi_state;

namespace hangtrap::mpi {
namespace {

constexpr int thread_multiple = 3;

/// The functions that only `start_recording` calls.
struct {
  int (*initialized)(int* flag);
  int (*finalized)(int* flag);
  int (*query_thread)(int* level);
  int (*comm_rank)(Word communicator, int* rank);
  int (*comm_size)(Word communicator, int* size);
  int (*comm_get_parent)(Word* parent);
} queries;

template <class Pointer>
bool load_function(void* scope, const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(scope, name));
  return function != nullptr;
}

/// The executable's copy relocation, if it has one, is the instance in use.
Word find_object(void* scope, const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  return reinterpret_cast<Word>(address != nullptr ? address : dlsym(scope, name));
}

/// Both implementations can also be built for the standard ABI of MPI 5, which has other handles.
bool has_standard_abi(void* scope, const char* path) {
  int (*get_version)(int*, int*) = nullptr;
  int major = 0;
  int minor = 0;
  if (load_function(scope, "PMPI_Abi_get_version", get_version)) get_version(&major, &minor);
  return major > 0 || std::strstr(path, "mpi_abi") != nullptr;
}

bool load_open_mpi_constants(void* scope) {
  if (dlsym(scope, "ompi_mpi_comm_world") == nullptr) return false;
  library.has_pointer_handles = true;
  library.any_source = -1;
  library.world = find_object(scope, "ompi_mpi_comm_world");
  library.self = find_object(scope, "ompi_mpi_comm_self");
  library.null_communicator = find_object(scope, "ompi_mpi_comm_null");
  library.null_request = find_object(scope, "ompi_request_null");
  library.empty_request = find_object(scope, "ompi_request_empty");
  for (size_t index = 0; index < std::size(data_types); ++index)
    header.data_type_handles[index] = find_object(scope, data_types[index].open_mpi_symbol);
  return true;
}

bool load_mpich_constants(void* scope) {
  // MPI_MAX_LIBRARY_VERSION_STRING
  char version[8192] = "";
  int (*get_version)(char*, int*) = nullptr;
  int length = 0;
  // MPIR_Dup_fn is part of MPICH's ABI, so a layer that translates another ABI to it lacks the symbol.
  if (dlsym(scope, "MPIR_Dup_fn") == nullptr ||
      !load_function(scope, "PMPI_Get_library_version", get_version) || get_version(version, &length) != 0)
    return false;
  if (std::strstr(version, "MPICH") == nullptr && std::strstr(version, "MVAPICH") == nullptr &&
      std::strstr(version, "Intel(R) MPI") == nullptr)
    return false;
  library.any_source = -2;
  library.world = 0x44000000;
  library.self = 0x44000001;
  library.null_communicator = 0x04000000;
  library.null_request = 0x2c000000;
  for (size_t index = 0; index < std::size(data_types); ++index)
    header.data_type_handles[index] = data_types[index].mpich_handle;
  return true;
}

bool load_library(void* scope, void* known_function) {
  Dl_info file{};
  return dladdr(known_function, &file) != 0 && !has_standard_abi(scope, file.dli_fname) &&
         (load_open_mpi_constants(scope) || load_mpich_constants(scope)) &&
         load_function(scope, "PMPI_Initialized", queries.initialized) &&
         load_function(scope, "PMPI_Finalized", queries.finalized) &&
         load_function(scope, "PMPI_Query_thread", queries.query_thread) &&
         load_function(scope, "PMPI_Comm_rank", queries.comm_rank) &&
         load_function(scope, "PMPI_Comm_size", queries.comm_size) &&
         load_function(scope, "PMPI_Comm_get_parent", queries.comm_get_parent) &&
         load_function(scope, "PMPI_Comm_group", library.comm_group) &&
         load_function(scope, "PMPI_Comm_remote_group", library.comm_remote_group) &&
         load_function(scope, "PMPI_Comm_test_inter", library.comm_test_inter) &&
         load_function(scope, "PMPI_Group_size", library.group_size) &&
         load_function(scope, "PMPI_Group_translate_ranks", library.group_translate_ranks) &&
         load_function(scope, "PMPI_Group_free", library.group_free);
}

RecorderStatus initialize_state() {
  int is_initialized = 0;
  int is_finalized = 0;
  queries.initialized(&is_initialized);
  queries.finalized(&is_finalized);
  if (is_initialized == 0 || is_finalized != 0) return RecorderStatus::unused;
  // A spawned job has its own MPI_COMM_WORLD, whose ranks would be confused with the parent's.
  Word parent = 0;
  queries.comm_get_parent(&parent);
  if (parent != library.null_communicator) return RecorderStatus::spawned;

  int thread_level = 0;
  int rank = 0;
  int rank_count = 0;
  queries.query_thread(&thread_level);
  queries.comm_rank(library.world, &rank);
  queries.comm_size(library.world, &rank_count);
  library.is_multithreaded = thread_level == thread_multiple;
  header.pid = getpid();
  header.rank = static_cast<uint32_t>(rank);
  header.rank_count = static_cast<uint32_t>(rank_count);
  header.peers = reinterpret_cast<Word>(std::calloc(header.rank_count, sizeof(Peer)));
  header.peer_times = reinterpret_cast<Word>(std::calloc(header.rank_count, sizeof(uint64_t)));
  if (header.peers == 0 || header.peer_times == 0) return RecorderStatus::out_of_memory;
  add_predefined_communicators();
  pthread_atfork(nullptr, nullptr, [] { header.status = RecorderStatus::forked; });
  return RecorderStatus::recording;
}

}  // namespace

bool select_library(void* scope) {
  static std::atomic<void*> selected_function;
  void* function = dlsym(scope, "PMPI_Comm_rank");
  // Serial stubs of MPI have no profiling interface.
  if (function == nullptr) return false;
  if (void* selected = nullptr;
      !selected_function.compare_exchange_strong(selected, function) && selected != function)
    return false;
  // Threads that race here store the same values. A lock could deadlock with the dynamic loader's.
  if (header.state_size == 0) {
    if (!load_library(scope, function)) header.status = RecorderStatus::unknown_abi;
    __atomic_store_n(&header.state_size, sizeof(RankState), __ATOMIC_RELEASE);
  }
  return header.status != RecorderStatus::unknown_abi;
}

bool start_recording() {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  RecorderStatus status{};
  __atomic_load(&header.status, &status, __ATOMIC_ACQUIRE);
  if (status != RecorderStatus::unused) return status == RecorderStatus::recording;
  pthread_mutex_lock(&mutex);
  status = header.status == RecorderStatus::unused ? initialize_state() : header.status;
  __atomic_store(&header.status, &status, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&mutex);
  return status == RecorderStatus::recording;
}

}  // namespace hangtrap::mpi
