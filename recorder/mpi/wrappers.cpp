// The exported functions. Each is defined as MPI_X and as PMPI_X, because Fortran bindings and other
// profiling tools call the latter. Only the outermost call of a thread is recorded.
//
// MPI_Init and queries such as MPI_Initialized are not defined, since programs test for MPI with weak
// references to them. The symbols have a hidden version, which satisfies an unversioned reference but not
// dlsym.
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/mpi/forwarding.hpp"

namespace hangtrap::mpi {
namespace {

/// MPI_ERR_OTHER in MPICH. Any nonzero status is an error in every ABI.
constexpr int missing_function_status = 15;

[[gnu::tls_model("initial-exec")]] __thread bool is_in_call = false;
[[gnu::tls_model("initial-exec")]] __thread int32_t thread_id = 0;

/// A program that has weak references to the large-count functions finds these wrappers even if its MPI lacks
/// the functions. It would otherwise have called the ordinary ones.
Binding find_small_count_binding(Call& call, EntryPoint entry_point, void* caller) {
  const Function& function = call.get_function();
  const auto is_small = [&](uint8_t index) {
    return static_cast<int64_t>(call.arguments[index]) == call.get_integer(index);
  };
  if (!function.has_large_counts || !is_small(function.first.count) || !is_small(function.second.count))
    return {};
  call.id = static_cast<FunctionId>(static_cast<size_t>(call.id) - 1);
  return find_binding(call.id, entry_point, caller);
}

[[gnu::noinline]] int intercept_call(Call& call, EntryPoint entry_point, void* caller) {
  Binding binding = find_binding(call.id, entry_point, caller);
  if (binding.target == nullptr) binding = find_small_count_binding(call, entry_point, caller);
  if (binding.target == nullptr) return missing_function_status;
  call.target = binding.target;
  if (!binding.is_recorded || is_in_call) return call.forward_to_target();
  is_in_call = true;
  if (thread_id == 0) thread_id = static_cast<int32_t>(syscall(SYS_gettid));
  call.thread = thread_id;
  const int status = start_recording() ? record_call(call) : call.forward_to_target();
  is_in_call = false;
  return status;
}

}  // namespace

#define DEFINE_WRAPPER(symbol, name, entry_point)                                                           \
  extern "C" __attribute__((visibility("default"))) int symbol(Word a0, Word a1, Word a2, Word a3, Word a4, \
                                                               Word a5, Word a6, Word a7, Word a8, Word a9, \
                                                               Word a10, Word a11) {                        \
    Call call{{a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, 0}, FunctionId::name, 0, nullptr};         \
    return intercept_call(call, EntryPoint::entry_point, __builtin_return_address(0));                      \
  }                                                                                                         \
  __asm__(".symver " #symbol ", " #symbol "@HANGTRAP_MPI");

#define MPI_FUNCTION(name, kind, arguments) \
  DEFINE_WRAPPER(MPI_##name, name, standard) DEFINE_WRAPPER(PMPI_##name, name, profiling)
#include "recorder/mpi/functions.def"
#undef MPI_FUNCTION

}  // namespace hangtrap::mpi
