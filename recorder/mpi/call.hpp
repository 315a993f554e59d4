#pragma once

#include "recorder/mpi/mpi_library.hpp"

namespace hangtrap::mpi {

/// Every intercepted function takes only integers and pointers, so on x86-64 this one type can forward all of
/// them without mpi.h. A function ignores the surplus arguments.
using Target = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

/// An intercepted call.
struct Call {
  /// The last element is the value of `no_argument`.
  Word arguments[max_argument_count + 1];
  FunctionId id;
  int32_t thread;
  Target* target;

  const Function& get_function() const { return functions[static_cast<size_t>(id)]; }
  int32_t get_integer(uint8_t index) const { return static_cast<int32_t>(arguments[index]); }
  const int* get_output(uint8_t index) const { return reinterpret_cast<const int*>(arguments[index]); }

  [[gnu::always_inline]] int forward_to_target() const {
    return target(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5],
                  arguments[6], arguments[7], arguments[8], arguments[9], arguments[10], arguments[11]);
  }
};

/// Forwards `call` with unchanged arguments, updates the state, and returns the call's status.
int record_call(const Call& call);
/// The same for a call that waits for, tests, starts, cancels or frees requests.
int record_request_call(const Call& call);

}  // namespace hangtrap::mpi
