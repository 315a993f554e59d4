#pragma once

#include "analysis/diagnosis/thread_history.hpp"

// A signature is the same for the same bug and differs between bugs. docs/diagnosis.md lists its inputs.
namespace hangtrap::analysis {

/// Returns the stable description of a hung or crashed thread that is hashed. If `is_spinning`, it contains
/// functions but no offsets within them.
std::string build_stack_key(const ThreadHistory& history, const Stack& stack, bool is_spinning);

/// Like build_stack_key, for the runtime's frames only. Empty if the thread is in the program's own code.
std::string build_runtime_stack_key(const ThreadHistory& history, const Stack& stack, bool is_spinning);

/// The order of `stack_keys` and duplicates among them do not affect the result.
std::string compute_stack_signature(std::string_view kind, std::vector<std::string> stack_keys);
std::string compute_runtime_signature(std::string_view kind, const std::string& runtime_stack_key);

/// The kernel is a separate part of a signature, because only some snapshots of one hang can name it.
std::string append_kernel_suffix(std::string_view signature, const std::string& kernel);

/// Ignores the version of the method, since a later version gives the same hash if it selects the same
/// frames, and a kernel suffix that only one of them has.
bool is_same_signature(std::string_view first, std::string_view second);

/// For a run that ended without a stack. Numbers and temporary paths in `message` do not affect the result.
std::string compute_message_signature(std::string_view exit_description, std::string_view message);

}  // namespace hangtrap::analysis
