#pragma once

#include <map>

#include "capture/process/threads/raw_process.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::capture {

/// What a core's notes need of a live process beyond its RawProcess.
struct CoreNoteInputs {
  std::string auxiliary_vector;
  /// By thread id. A debugger needs them for thread-local variables and pthread_t values.
  std::map<pid_t, uint64_t> thread_pointers;
};

/// Stops no thread. Blocks while the process's mmap lock is held.
CoreNoteInputs read_core_note_inputs(const CapturedProcess& captured);

/// Returns the content of a core's note segment, for the threads of `raw` that have a program counter. The
/// ids are those of the process's own PID namespace, which its memory also has.
std::string build_core_notes(const RawProcess& raw, const CoreNoteInputs& inputs,
                             const std::optional<Crash>& crash);

}  // namespace hangtrap::capture
